"""What the estimators of places share: arrays that go unheard, and the way from likelihoods to candidates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.candidates import fewer
from csiloc.estimators.sampling import place_numbers, visits
from csiloc.places import means

LEAST_HEARING, LEAST_SILENCE = 1e-4, 0.5
"""Added to the chance that a place hears an array, or does not. A link may fail anywhere, so silence says little."""
HEARING_NEIGHBOURS, HEARING_PRIOR = 5, 2.0
"""What a place's neighbours heard counts as much as two samples of its own."""
LEAST_LOGIT = -40.0
AT_ONCE = 256
"""Samples whose distances stay in the processor's cache."""
LEAST_VARIANCE = 1e-10
"""As a share of the mean square. Values that vary less than this differ by rounding alone."""


def by_array(block: np.ndarray, arrays: int) -> np.ndarray:
    """(samples, arrays, values); one array if the block cannot be divided among them."""
    return block.reshape(len(block), 1 if block.shape[1] % arrays else arrays, -1)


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

    @cached_property
    def _flat(self) -> tuple[np.ndarray, ...]:
        """The mean of each value; and the start, width and gain of each array's part of each block."""
        widths = np.concatenate([[mean.shape[1]] * len(mean) for mean in self.means])
        gains = self.gains.repeat([len(mean) for mean in self.means]).astype(np.float32)
        return np.concatenate(self.means, None), widths.cumsum() - widths, widths, gains

    def transform(self, blocks: Blocks) -> np.ndarray:
        (mean, starts, widths, gains), values = self._flat, np.concatenate(blocks, 1)
        heard = np.logical_or.reduceat(values != 0, starts, 1)
        values -= mean
        values *= (heard * gains).repeat(widths, 1)
        return values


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

    @cached_property
    def _apart(self) -> np.ndarray:
        return distance(self.places_[:, None], self.places_)

    def predict(self, blocks: Blocks) -> Prediction:
        """Its estimate is the place with the least expected error."""
        starts = range(0, len(blocks[0]), AT_ONCE)
        return Prediction.joined([self._located([block[at : at + AT_ONCE] for block in blocks]) for at in starts])

    def _located(self, blocks: Blocks) -> Prediction:
        logits, uncertainty = self.log_likelihood(blocks)
        logits += self._heard(blocks) @ self._log_hearing[0] + self._log_hearing[1]
        # Smaller weights would be denormal, which the processor handles many times slower.
        weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), LEAST_LOGIT))
        weights /= weights.sum(1, keepdims=True)
        if self.classes:
            return Prediction.at(weights @ self.places_, uncertainty)
        estimate, (columns, weights) = self.places_[(weights @ self._apart).argmin(1)], fewer(weights)
        return Prediction(estimate, self.places_.take(columns, 0), weights, uncertainty)
