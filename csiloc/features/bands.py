"""Features of the magnitudes, in a few bands of subcarriers or over all of them."""

from functools import cache

import numpy as np

from csiloc.features.base import Feature, along_subcarriers, flat, magnitude
from csiloc.features.cache import FeatureCache
from csiloc.features.legendre import unit_norm

LEVEL_OFFSET = 400.0
"""Decibels added to every level, so that 0 is left to mean that it is unknown."""
LEAST_SHARE = 1e-4
"""Of the power. Anything weaker is noise or a dead antenna, and its logarithm would say nothing."""
RIPPLES = (1, 2, 3, 5, 8, 13, 21)
"""The edges of the groups of cosines, in half periods across the band. Each is a range of differences in delay."""


@cache
def averaging(subcarriers: int, bands: int, dtype: type = np.float32) -> np.ndarray:
    """(subcarriers, bands), or fewer bands if there are fewer subcarriers."""
    bands = min(bands, subcarriers)
    member = np.eye(bands)[np.arange(subcarriers) * bands // subcarriers]
    return np.asarray(member / member.sum(0), dtype)


@cache
def _cosines(subcarriers: int) -> np.ndarray:
    angles = np.outer(np.arange(subcarriers) + 0.5, np.arange(min(RIPPLES[-1], subcarriers))) * np.pi / subcarriers
    return np.asarray(np.cos(angles) * np.sqrt(2 / subcarriers), np.float32)


class Bands(Feature):
    """The magnitudes without the gain: each antenna's at length 1, or else the roots of each array's at length 1."""

    bands: int
    each_antenna: bool = False

    def extract(self, channels: np.ndarray) -> np.ndarray:
        power = along_subcarriers(np.square(magnitude(channels)), averaging(channels.shape[-1], self.bands))
        if self.each_antenna:
            return unit_norm(np.sqrt(power))
        return unit_norm(np.sqrt(np.sqrt(power)).reshape(*power.shape[:2], -1))


class AntennaLevels(Feature):
    """Each antenna's power in decibels.

    With `logged`, the array's level is its logged signal strength: gain control takes it out of an ESP32's channel.
    """

    logged: bool = False

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self._levels(channels, np.full(channels.shape[:2], np.nan))

    def compute(self, cache: FeatureCache) -> np.ndarray:
        return flat(self._levels(cache.channels, cache.levels))

    def _levels(self, channels: np.ndarray, rssi: np.ndarray) -> np.ndarray:
        power = np.vecdot(channels, channels).real
        total = power.sum(2, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            level = rssi[..., None] if self.logged else 10 * np.log10(total)
            levels = level + 10 * np.log10(power / total + LEAST_SHARE) + LEVEL_OFFSET
        return np.where(np.isfinite(levels), levels, 0)

    def amplified(self, values: np.ndarray, decibels: np.ndarray) -> np.ndarray:
        return flat(np.where(values == 0, 0, values + decibels[:, None]))


class Selectivity(Feature):
    """How deep and how quick each antenna's fades are, and how noisy it is, but not where in the band the fades lie.

    That follows the delay spread and the Rician factor, which change far more slowly over the floor than the fades do.
    """

    def extract(self, channels: np.ndarray) -> np.ndarray:
        shape, size = unit_norm(magnitude(channels)), channels.shape[-1]
        power = np.square(along_subcarriers(shape, _cosines(size)))
        edges = [edge for edge in RIPPLES[:-1] if edge < size]
        ripples = np.log(np.add.reduceat(power, edges or [0], -1) + LEAST_SHARE)
        flatness = np.log(size * np.square(shape) + 10 * LEAST_SHARE).mean(-1, keepdims=True)
        # Third differences leave the noise alone, and their median is deaf to a notch or a pilot.
        rough = np.abs(np.diff(shape, min(3, size - 1)))
        noise = np.partition(rough, middle := rough.shape[-1] // 2)[..., [middle]]
        values = np.concatenate([ripples, flatness, np.log(noise + LEAST_SHARE)], -1)
        return np.asarray(values * shape.any((2, 3), keepdims=True))
