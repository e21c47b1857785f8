"""What every learner takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from csiloc.persistence.storage import Stored

Blocks = Sequence[np.ndarray]
"""A (samples, features) array for each of a member's features."""


@dataclass(eq=False)
class Belief(Stored):
    """Where a learner thinks that samples are.

    estimate: (samples, axes).
    points, weights: (samples, count, axes) and (samples, count), the places it holds possible, likeliest first.
    doubt: (samples,), positive, larger for input that is far from what it learned.
    """

    estimate: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    doubt: np.ndarray

    @classmethod
    def at(cls, estimate: np.ndarray) -> "Belief":
        """The belief of a plain regressor."""
        ones = np.ones(len(estimate), np.float32)
        return cls(estimate, estimate[:, None], ones[:, None], ones)

    @classmethod
    def among(cls, points: np.ndarray, weights: np.ndarray, doubt: np.ndarray) -> "Belief":
        """A belief whose estimate is the weighted mean of its points."""
        weights = weights / weights.sum(1, keepdims=True)
        return cls((weights[:, None] @ points)[:, 0], points, weights, doubt)

    @classmethod
    def joined(cls, beliefs: Sequence["Belief"]) -> "Belief":
        if len(beliefs) == 1:
            return beliefs[0]
        count = min(belief.weights.shape[1] for belief in beliefs)
        return cls(
            np.concatenate([belief.estimate for belief in beliefs]),
            np.concatenate([belief.points[:, :count] for belief in beliefs]),
            np.concatenate([belief.weights[:, :count] for belief in beliefs]),
            np.concatenate([belief.doubt for belief in beliefs]),
        )

    def __getitem__(self, rows: np.ndarray) -> "Belief":
        return Belief(self.estimate[rows], self.points[rows], self.weights[rows], self.doubt[rows])

    def top(self, count: int) -> "Belief":
        """The belief in its likeliest `count` points alone."""
        return Belief.among(self.points[:, :count], self.weights[:, :count], self.doubt)


class Learner(Stored, BaseEstimator):
    """Maps features to targets: positions, or one-hot rows when it names the environment."""

    uses_torch: ClassVar[bool] = False

    def fit(self, blocks: Blocks, targets: np.ndarray, validation: tuple[Blocks, np.ndarray] | None = None) -> Self:
        """`validation` only draws the learning curve."""
        raise NotImplementedError

    def believe(self, blocks: Blocks) -> Belief:
        raise NotImplementedError

    @property
    def curves(self) -> dict[str, list[float]]:
        """Figures by epoch."""
        return getattr(self, "curves_", {})


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Euclidean, over the last axis."""
    difference = first - second
    result: np.ndarray = np.sqrt(np.einsum("...i,...i->...", difference, difference))
    return result
