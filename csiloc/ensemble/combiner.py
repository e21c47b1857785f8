"""What every way of combining members takes and gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csiloc.estimators.base import Prediction, distance


class Combined(NamedTuple):
    """estimate: (samples, axes).

    weights: (samples, members), each member's share of the posterior.
    scores: (samples, any), from which the size of the error is predicted.
    """

    estimate: np.ndarray
    weights: np.ndarray
    scores: np.ndarray


class Combiner:
    def combine(self, predictions: Sequence[Prediction]) -> Combined:
        raise NotImplementedError


def stacked(predictions: Sequence[Prediction]) -> np.ndarray:
    """(samples, members, axes) estimates."""
    return np.concatenate([prediction.estimate[:, None] for prediction in predictions], 1)


class Candidates:
    """Those of all members side by side, so that a step takes one call and not one for each member."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self.points = np.concatenate([each.points for each in predictions], 1)
        self.weights = np.concatenate([each.weights for each in predictions], 1)
        self._counts = np.array([each.weights.shape[1] for each in predictions])

    def shared(self, shares: np.ndarray) -> np.ndarray:
        """The weights, given each member's (samples, members) share."""
        return np.asarray(self.weights * shares.repeat(self._counts, 1))

    def spreads(self, around: np.ndarray) -> np.ndarray:
        """(samples, members) how far each member expects the sample to be from (samples, members or 1, axes)."""
        around = around if around.shape[1] == 1 else around.repeat(self._counts, 1)
        terms = distance(self.points, around) * self.weights
        return np.asarray(np.add.reduceat(terms, self._counts.cumsum() - self._counts, 1))


def uncertainties(predictions: Sequence[Prediction]) -> np.ndarray:
    """(samples, members)."""
    return np.array([each.uncertainty for each in predictions]).T


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))
