"""The second paper's features: signal strength, transfer function and frequency coherence."""

from itertools import combinations
from math import ceil, prod

import numpy as np

from csiloc.features.base import Feature, parts, turned

MOST_VALUES = 2048
"""Complex values kept of a sample. Past this, whole sweeps are thinned evenly, or they would rival the survey."""
MOST_MAGNITUDES = 512


def _thinned(sweeps: np.ndarray) -> np.ndarray:
    return parts(sweeps[..., :: ceil(prod(sweeps.shape[1:]) / MOST_VALUES)])


class RSS(Feature):
    """Each antenna's mean power over the band, in decibels."""

    def extract(self, channels: np.ndarray) -> np.ndarray:
        power = np.vecdot(channels, channels).real / channels.shape[-1]
        return 10 * np.log10(np.where(power > 0, power, 1))

    def amplified(self, values: np.ndarray, decibels: np.ndarray) -> np.ndarray:
        return np.asarray(values + (values != 0) * decibels[:, None], np.float32)


class Magnitudes(Feature):
    """|H(f)| as measured, thinned like a sweep."""

    gain_exponent = 1

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return np.abs(channels[..., :: ceil(prod(channels.shape[1:]) / MOST_MAGNITUDES)])


class CTF(Feature):
    """H(f), as real and imaginary parts; with `scalar`, at the centre of the band only."""

    gain_exponent = 1

    scalar: bool = False

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return parts(channels[..., [channels.shape[-1] // 2]]) if self.scalar else _thinned(channels)

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return turned(values, turn)


class FCF(Feature):
    """R(m), the sum of H(f) conj(H(f + m)), for every shift m; with `scalar`, for one step only."""

    gain_exponent = 2

    scalar: bool = False

    def extract(self, channels: np.ndarray) -> np.ndarray:
        from scipy import fft

        size = channels.shape[-1]
        power = np.square(np.abs(fft.fft(channels, fft.next_fast_len(2 * size, real=True))))
        coherence = fft.rfft(power, norm="forward")[..., :size]
        if not np.iscomplexobj(channels):
            coherence = coherence.real
        return parts(coherence[..., [min(1, size - 1)]]) if self.scalar else _thinned(coherence)


def hybrids(scalars: bool = False) -> dict[str, tuple[Feature, ...]]:
    """The seven combinations, by names such as 'CTF+FCF'."""
    primary = RSS(), CTF(scalars), FCF(scalars)
    chosen = (features for count in (1, 2, 3) for features in combinations(primary, count))
    return {"+".join(type(feature).__name__ for feature in features): features for features in chosen}
