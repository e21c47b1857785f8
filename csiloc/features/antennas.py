"""Features for comparing antenna counts: a part of the array, and the raw input of a CNN."""

from functools import cached_property
from math import ceil

import numpy as np

from csiloc.features.base import Feature, parts

MOST_BINS = 128


class FirstAntennas(Feature):
    """Another feature, of the first `antennas` of the first `arrays` only. `augmented` is passed on to it."""

    feature: Feature
    arrays: int
    antennas: int
    augmented: int | None = None

    @cached_property
    def _inner(self) -> Feature:
        return self.feature if self.augmented is None else self.feature.clone(augmented=self.augmented)

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self._inner.extract(channels[:, : self.arrays, : self.antennas])


class RealImaginary(Feature):
    """Each antenna's real and imaginary parts, neighbouring subcarriers averaged until `MOST_BINS` are left."""

    def extract(self, channels: np.ndarray) -> np.ndarray:
        size = channels.shape[-1]
        starts = np.arange(0, size, ceil(size / MOST_BINS))
        return parts(np.add.reduceat(channels, starts, -1) / np.diff(starts, append=size).astype(np.float32))
