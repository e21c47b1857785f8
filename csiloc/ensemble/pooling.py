"""One weight for each member, for surveys with too few places to learn more: a linear opinion pool (Stone, 1961)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from csiloc.ensemble.combiner import Combined, Combiner, stacked
from csiloc.estimators.base import Prediction, distance

SHARPNESS = 6
"""A member's weight falls with this power of its error: one that is 12% worse gets half the weight."""


@dataclass(eq=False)
class Pool(Combiner):
    """grain: metres; a spread finer than this means nothing."""

    weights: np.ndarray
    grain: float

    @classmethod
    def fit(cls, predictions: Sequence[Prediction], true: np.ndarray, importance: np.ndarray) -> "Pool":
        errors = importance @ distance(stacked(predictions), true[:, None]) / importance.sum() + 1e-9
        weights = (errors.min() / errors) ** SHARPNESS
        return cls(weights / weights.sum(), float(0.05 * errors.min()))

    def combine(self, predictions: Sequence[Prediction]) -> Combined:
        estimate = self.weights @ stacked(predictions)
        spread = self.weights @ [prediction.spread(estimate) for prediction in predictions]
        uncertainty = self.weights @ np.log([prediction.uncertainty for prediction in predictions])
        weights = np.broadcast_to(self.weights, (len(estimate), len(self.weights)))
        return Combined(estimate, weights, np.column_stack([np.log(spread + self.grain), uncertainty]))
