"""Choosing among the training rows, where a place's packets are too alike to be worth learning from them all."""

import numpy as np

from csiloc.estimators.base import Context
from csiloc.places import repeats_of


def place_numbers(targets: np.ndarray, context: Context | None, classes: bool = False) -> np.ndarray:
    """(samples,) numbers from 0, of the places or, for one-hot targets, of the classes."""
    keys = targets.argmax(1) if classes else repeats_of(targets) if context is None else context.place
    return np.unique(keys, return_inverse=True)[1]


def visits(place: np.ndarray, context: Context | None) -> np.ndarray:
    """(samples,) equal for the rows of one place within one unit, such as a day."""
    return place if context is None else place + (place.max() + 1) * context.unit.astype(np.int64)


def spread_over(visit: np.ndarray, each: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `each` random rows of every visit and `most` in all. No visit gives a second before all gave one."""
    order = rng.permutation(len(visit))
    order = order[np.argsort(visit[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(visit[order], visit[order])
    chosen = np.argsort(rank + rng.random(len(rank)))[: min(most, np.count_nonzero(rank < each))]
    return np.sort(order[chosen])
