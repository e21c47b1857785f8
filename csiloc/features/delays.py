"""Features for instruments whose timing, and perhaps phase, is the same from sweep to sweep."""

from functools import cached_property

import numpy as np

from csiloc.features.bands import averaging
from csiloc.features.base import Feature, along_subcarriers, parts, turned
from csiloc.features.legendre import phase_slope, phasors

MOST_DELAYS = 512
"""Values kept of one array."""
FEWEST_DELAYS, MOST_DELAYS_PER_ANTENNA = 8, 128
BINS = 40
"""Enough to resolve 200 ns of delay spread in a sweep of 100 MHz, and few enough to average noise away."""
KAISER_BETA = 3
"""The window's shape: side lobes fall to about -24 dB, while the main lobe widens only by a quarter."""
DYNAMIC_RANGE = 1e-5
"""Power below this share of the peak is leakage, even in data without noise."""


def _delay_matrix(grid: np.ndarray, delays: np.ndarray) -> np.ndarray:
    window = np.i0(KAISER_BETA * np.sqrt((1 - np.square(2 * grid)).clip(0)))
    return phasors(2 * np.pi * (np.outer(grid, delays) % 1)) * (window / window.sum()).astype(np.float32)[:, None]


class Profile(Feature):
    """The root of the delay profile's magnitude, at `delays` in units of 1 / bandwidth."""

    gain_exponent = 0.5

    grid: np.ndarray
    delays: np.ndarray

    @classmethod
    def suited_to(cls, channels: np.ndarray, grid: np.ndarray) -> "Profile":
        """At the delays where these samples stand above the noise."""
        reach = min(len(grid), 1024)
        delays = np.arange(-reach if np.iscomplexobj(channels) else 0, reach) / 2
        power = np.square(np.abs(along_subcarriers(channels, _delay_matrix(grid, delays)))).mean((0, 1, 2))
        # The quietest quarter of the delays holds noise alone.
        floor = max(2 * np.quantile(power, 0.25), DYNAMIC_RANGE * power.max())
        most = np.clip(MOST_DELAYS // channels.shape[2], FEWEST_DELAYS, MOST_DELAYS_PER_ANTENNA)
        count = np.clip((power > floor).sum(), FEWEST_DELAYS, most)
        return cls(grid, np.sort(delays[np.argsort(-power)[:count]]))

    @cached_property
    def _matrix(self) -> np.ndarray:
        return _delay_matrix(self.grid, self.delays)

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(along_subcarriers(channels, self._matrix)))


class Coherent(Feature):
    """The complex spectrum as measured, averaged over a few bins.

    `slope`, radians across the band, is taken out first, or a long cable's delay would cancel within a bin.
    """

    gain_exponent = 1

    grid: np.ndarray
    slope: float

    @classmethod
    def suited_to(cls, channels: np.ndarray, grid: np.ndarray) -> "Coherent":
        return cls(grid, round(float(np.median(phase_slope(channels, grid))), 1))

    @cached_property
    def averaging(self) -> np.ndarray:
        """(subcarriers, bins)."""
        return averaging(len(self.grid), BINS, np.float64)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.averaging.astype(np.float32) * phasors(-self.slope * self.grid)[:, None]

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return parts(along_subcarriers(channels, self._matrix))

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return turned(values, turn)
