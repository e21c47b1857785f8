"""All that a model makes of some samples. Tables, bursts, tracks and reports start from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from csiloc.estimators.base import pad_candidates


@dataclass(eq=False)
class Posterior:
    """A row for each sample. An unusable one has NaN for its position and radius, and zeros for its probabilities.

    estimate: (samples, axes), the position to report. A model of zones alone has no axes.
    points, weights: (samples, count, axes) and (samples, count), the candidate positions. Weights sum to 1.
    scale: the predicted size of the error; calibration turns it into `radius`, which holds the truth 90% of the time.
    novelty: above 1 for a sample that is unlike any surveyed.
    reliable: whether the answer is worth much more than a guess.
    environment, zone: (samples, classes) probabilities, in the order of the model's names.
    """

    estimate: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    scale: np.ndarray
    radius: np.ndarray
    novelty: np.ndarray
    reliable: np.ndarray
    usable: np.ndarray
    environment: np.ndarray
    zone: np.ndarray

    @classmethod
    def unusable(cls, samples: int, axes: int, environments: int, zones: int) -> "Posterior":
        def unknown(*shape: int) -> np.ndarray:
            return np.full((samples, *shape), np.nan)

        return cls(
            unknown(axes), unknown(1, axes), np.ones((samples, 1)), unknown(), unknown(), unknown(),
            np.zeros(samples, bool), np.zeros(samples, bool),
            np.zeros((samples, environments)), np.zeros((samples, zones)),
        )  # fmt: skip

    @classmethod
    def joined(cls, parts: Sequence["Posterior"], rows: Sequence[np.ndarray] | None = None) -> "Posterior":
        """One after another or, given each part's row numbers, in the order of those."""
        if len(parts) == 1:
            return parts[0]
        count = max(part.weights.shape[1] for part in parts)
        padded = [vars(part._with_candidates(*pad_candidates(part.points, part.weights, count))) for part in parts]
        whole = cls(**{name: np.concatenate([part[name] for part in padded]) for name in padded[0]})
        return whole if rows is None else whole[np.argsort(np.concatenate(rows))]

    def __len__(self) -> int:
        return len(self.usable)

    def __getitem__(self, rows: np.ndarray | slice) -> "Posterior":
        return Posterior(**{name: values[rows] for name, values in vars(self).items()})

    def top(self, count: int) -> "Posterior":
        """With each sample's likeliest `count` candidates alone."""
        if count >= self.weights.shape[1]:
            return self
        best = np.argpartition(-self.weights, count, axis=1)[:, :count]
        weights = np.take_along_axis(self.weights, best, 1)
        points = np.take_along_axis(self.points, best[..., None], 1)
        return self._with_candidates(points, weights / weights.sum(1, keepdims=True))

    def _with_candidates(self, points: np.ndarray, weights: np.ndarray) -> "Posterior":
        return replace(self, points=points, weights=weights)
