"""Thinning rows that would cost time and add nothing."""

import numpy as np


def subsample(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` row numbers: drawn at random, ascending, and the same each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
