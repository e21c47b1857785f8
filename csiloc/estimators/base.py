"""What every estimator takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from csiloc.parameters import Parametrized

Blocks = Sequence[np.ndarray]
"""A (samples, features) array for each of a member's features."""
FEW_VALUES = 1024
"""Below this, NumPy takes longer to start a loop than to run it."""


@dataclass(eq=False)
class Prediction:
    """Where one estimator puts some samples.

    estimate: (samples, axes).
    points, weights: (samples, count, axes) and (samples, count), the candidate positions.
    uncertainty: (samples,), positive, larger for input that is far from what it learned.
    """

    estimate: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    uncertainty: np.ndarray

    @classmethod
    def at(cls, estimate: np.ndarray, uncertainty: np.ndarray | None = None) -> "Prediction":
        """The prediction of a plain regressor."""
        ones = np.ones(len(estimate), np.float32)
        return cls(estimate, estimate[:, None], ones[:, None], ones if uncertainty is None else uncertainty)

    @classmethod
    def among(cls, points: np.ndarray, weights: np.ndarray, uncertainty: np.ndarray) -> "Prediction":
        """A prediction whose estimate is the weighted mean of its points."""
        weights = weights / weights.sum(1, keepdims=True)
        return cls((weights[:, None] @ points)[:, 0], points, weights, uncertainty)

    @classmethod
    def joined(cls, predictions: Sequence["Prediction"]) -> "Prediction":
        if len(predictions) == 1:
            return predictions[0]
        count = max(prediction.weights.shape[1] for prediction in predictions)
        padded = [pad_candidates(prediction.points, prediction.weights, count) for prediction in predictions]
        return cls(
            np.concatenate([prediction.estimate for prediction in predictions]),
            np.concatenate([points for points, _ in padded]),
            np.concatenate([weights for _, weights in padded]),
            np.concatenate([prediction.uncertainty for prediction in predictions]),
        )

    def __getitem__(self, rows: np.ndarray | slice) -> "Prediction":
        return Prediction(self.estimate[rows], self.points[rows], self.weights[rows], self.uncertainty[rows])

    def top(self, count: int | np.ndarray) -> "Prediction":
        """From a kNN's first `count` points alone, which are the nearest. The count may differ between samples."""
        weights = self.weights[:, : np.max(count)]
        kept = np.arange(weights.shape[1]) < np.reshape(count, (-1, 1))
        return Prediction.among(self.points[:, : np.max(count)], weights * kept, self.uncertainty)

    def shifted(self, offset: np.ndarray) -> "Prediction":
        return Prediction(self.estimate + offset, self.points + offset, self.weights, self.uncertainty)

    def spread(self, around: np.ndarray) -> np.ndarray:
        """How far from `around` each sample is expected to be."""
        return np.asarray(np.vecdot(distance(self.points, around[:, None]), self.weights))


def pad_candidates(points: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` candidates for each sample. The added ones repeat the last, with no weight."""
    if (missing := count - weights.shape[1]) == 0:
        return points, weights
    return np.pad(points, ((0, 0), (0, missing), (0, 0)), "edge"), np.pad(weights, ((0, 0), (0, missing)))


@dataclass(frozen=True, eq=False)
class Context:
    """What else is known of the training rows. Each array has a value for each row.

    place: equal for repeats of one surveyed position, whatever their labels' jitter.
    unit: equal for rows that cross-validation keeps together, such as a day's or a walk's.
    zone: the zone's number.
    validation: held-out features and targets, only for drawing a learning curve.
    """

    place: np.ndarray
    unit: np.ndarray
    zone: np.ndarray | None = None
    time: np.ndarray | None = None
    validation: tuple[Blocks, np.ndarray] | None = None


class Estimator(Parametrized):
    """Maps features to targets: positions near the origin, or one-hot rows when it classifies."""

    uses_torch: ClassVar[bool] = False

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        raise NotImplementedError

    def predict(self, blocks: Blocks) -> Prediction:
        raise NotImplementedError

    @property
    def is_slow(self) -> bool:
        """Whether it takes much longer to fit than a kNN. Those are started first."""
        return self.uses_torch

    @property
    def curves(self) -> dict[str, list[float]]:
        """Figures by epoch, from the last `fit`. They are not saved with the model."""
        return getattr(self, "curves_", {})


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Euclidean, over the last axis."""
    if max(first.size, second.size) < FEW_VALUES or not 0 < first.shape[-1] <= 3:
        return np.sqrt(np.vecdot(difference := first - second, difference))
    # NumPy's loops are slow along so short an axis.
    squares = np.square(first[..., 0] - second[..., 0])
    for axis in range(1, first.shape[-1]):
        squares += np.square(first[..., axis] - second[..., axis])
    return np.asarray(np.sqrt(squares))
