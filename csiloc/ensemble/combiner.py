"""What every way of combining members takes and gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csiloc.estimators.base import Prediction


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
    return np.stack([prediction.estimate for prediction in predictions], 1)
