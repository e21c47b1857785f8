"""What the estimators of places share: arrays that go unheard, and the way from likelihoods to candidates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.candidates import fewer, geometric_median
from csiloc.estimators.sampling import place_numbers, visits
from csiloc.places import means

LEAST_HEARING, LEAST_SILENCE = 1e-4, 0.5
"""Added to the chance that a place hears an array, or does not. A link may fail anywhere, so silence says little."""
HEARING_NEIGHBOURS, HEARING_PRIOR = 5, 2.0
"""What a place's neighbours heard counts as much as two samples of its own."""
LEAST_VARIANCE = 1e-10
"""As a share of the mean square. Values that vary less than this differ by rounding alone."""


def by_array(block: np.ndarray, arrays: int) -> np.ndarray:
    """(samples, arrays, values); one array if the block cannot be divided among them."""
    return block.reshape(len(block), 1 if block.shape[1] % arrays else arrays, -1)


def squared_distances(queries: np.ndarray, vectors: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(queries, vectors), given the vectors' squared lengths."""
    gaps = (-2 * queries) @ vectors.T
    gaps += squares
    gaps += np.vecdot(queries, queries)[:, None]
    return np.asarray(np.maximum(gaps, 1e-6, out=gaps))


@dataclass(eq=False)
class Scaler:
    """Gives each block an equal share of a total variance of 1. What an array did not hear is taken to be the mean."""

    means: list[np.ndarray]
    gains: np.ndarray

    @classmethod
    def fit(cls, blocks: Blocks, arrays: int) -> "Scaler":
        centres, variances = [], []
        for block in (by_array(block, arrays) for block in blocks):
            heard = block.any(2, keepdims=True)
            centres.append((block.sum(0, dtype=float) / heard.sum(0).clip(1)).astype(np.float32))
            variance = np.square((block - centres[-1]) * heard).sum(dtype=float) / len(block)
            variances.append(variance if variance > LEAST_VARIANCE * np.square(centres[-1]).sum() else np.inf)
        return cls(centres, (np.array(variances) * max(np.isfinite(variances).sum(), 1)) ** -0.5)

    def transform(self, blocks: Blocks) -> np.ndarray:
        parts = []
        for block, mean, gain in zip(blocks, self.means, self.gains, strict=True):
            values = block.reshape(len(block), *mean.shape)
            parts.append(((values - mean) * (values.any(2, keepdims=True) * np.float32(gain))).reshape(len(block), -1))
        return np.hstack(parts)


class PlaceEstimator(Estimator):
    """Multiplies a subclass's likelihood of each place by the chance that the same arrays are heard there.

    The first block must be zero exactly where an array heard nothing. With `classes`, the places are the classes.
    hearing_: (places, arrays), the chance of being heard.
    """

    arrays: int = 1
    classes: bool = False
    places_: np.ndarray = field(init=False)
    hearing_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        place = place_numbers(targets, context, self.classes)
        if not self.classes:
            # In order along the floor, so that `fewer` draws evenly over it.
            place = np.argsort(np.lexsort(means(targets, place).T))[place]
        self.places_, count = means(targets, place).astype(np.float32), np.bincount(place)[:, None]
        rate = means(self._heard(blocks), place)
        around = rate.mean(0)
        if not self.classes:
            near = floor.tree(self.places_).query(self.places_, range(1, min(HEARING_NEIGHBOURS, len(rate)) + 1))[1]
            around = rate[near].mean(1)
        self.hearing_ = (count * rate + HEARING_PRIOR * around) / (count + HEARING_PRIOR)
        self.learn(blocks, place, visits(place, context))
        return self

    def learn(self, blocks: Blocks, place: np.ndarray, visit: np.ndarray) -> None:
        """From each row's index into `places_`, and the number of its visit to that place."""
        raise NotImplementedError

    def log_likelihood(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """(samples, places), up to a constant for each sample; and each sample's uncertainty."""
        raise NotImplementedError

    def _heard(self, blocks: Blocks) -> np.ndarray:
        return np.asarray(by_array(blocks[0], self.arrays).any(2), np.float32)

    @cached_property
    def _log_hearing(self) -> tuple[np.ndarray, np.ndarray]:
        silence = np.log(1 - self.hearing_ + LEAST_SILENCE)
        return (np.log(self.hearing_ + LEAST_HEARING) - silence).T.astype("f4"), silence.sum(1).astype("f4")

    def predict(self, blocks: Blocks) -> Prediction:
        logits, uncertainty = self.log_likelihood(blocks)
        logits += self._heard(blocks) @ self._log_hearing[0] + self._log_hearing[1]
        weights = np.exp(logits - logits.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        if self.classes:
            return Prediction.at(weights @ self.places_, uncertainty)
        columns, weights = fewer(weights)
        points = self.places_[columns]
        return Prediction(geometric_median(points, weights), points, weights, uncertainty)
