"""A channel as a few Legendre coefficients over frequency, and the features that follow from those."""

from functools import cached_property

import numpy as np

from csiloc.features.base import Feature, flat, parts, turned
from csiloc.features.cache import FeatureCache

MOST_COEFFICIENTS = 1024
"""Values kept of one array."""
MOST_PRODUCTS = 512
"""Products of antenna pairs kept of one array."""
FEWEST_TERMS, MOST_TERMS = 8, 128
"""Of one antenna. The upper limit follows a delay spread of 40 / bandwidth, more than a room has."""
NOISE_MARGIN = 1.5
"""A term counts as signal by what it has over this multiple of the noise, which the weakest quarter of terms gives."""
KEPT_POWER = 0.9997
"""The share of the signal that the kept terms hold. What is cut lies 35 dB down, below most receivers' noise."""


def smooth_basis(grid: np.ndarray, terms: int) -> np.ndarray:
    """(subcarriers, terms) orthonormal polynomials. Unlike a Fourier basis, they do not ring at the band's edges."""
    return np.linalg.qr(np.polynomial.legendre.legvander(2 * grid, terms - 1)).Q.astype(np.float32)


def phasors(phase: np.ndarray) -> np.ndarray:
    """exp(j phase) in complex64, several times faster than `np.exp`."""
    phase = phase.astype(np.float32, copy=False)
    result = np.empty(phase.shape, np.complex64)
    np.cos(phase, out=result.real)
    np.sin(phase, out=result.imag)
    return result


def unit_norm(values: np.ndarray) -> np.ndarray:
    """Scaled to length 1 along the last axis; zeros stay zeros."""
    norm = np.sqrt(np.vecdot(values, values).real)[..., None]
    return np.asarray(values * (1 / np.where(norm > 0, norm, 1)))


def phase_slope(channels: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(samples, arrays) radians across the band: each packet's timing offset plus its mean delay."""
    slope = np.zeros(channels.shape[:2])
    # The short lag has no ambiguity, and the long one little noise.
    for lag in sorted({1, len(grid) // 32} - {0, len(grid)}):
        gap = (grid[lag:] - grid[:-lag]).mean()
        product = np.vecdot(channels[..., :-lag], channels[..., lag:]).sum(-1)
        slope += np.angle(product * np.exp(-1j * slope * gap)) / gap
    return slope


class Legendre(Feature):
    """Each antenna's spectrum in `terms` Legendre polynomials, once its array's timing offset is removed."""

    gain_exponent = 1

    grid: np.ndarray
    terms: int
    arrays: int
    antennas: int
    is_complex: bool

    @classmethod
    def suited_to(cls, channels: np.ndarray, grid: np.ndarray) -> "Legendre":
        """As many terms as stand above the noise in these samples."""
        _, arrays, antennas, subcarriers = channels.shape
        widest = cls(grid, min(subcarriers, 2 * MOST_TERMS), arrays, antennas, np.iscomplexobj(channels))
        coefficients = widest.coefficients(channels)
        power = (
            np.square(np.abs(unit_norm(coefficients.reshape(len(coefficients), arrays, -1))))
            .reshape(-1, widest.terms)
            .mean(0)
        )
        excess = (power - NOISE_MARGIN * np.quantile(power, 0.25)).clip(0)
        needed = 1 + int(np.searchsorted(excess.cumsum(), KEPT_POWER * excess.sum()))
        terms = min(max(needed, FEWEST_TERMS), max(MOST_COEFFICIENTS // antennas, 4), subcarriers, MOST_TERMS)
        return cls(grid, terms, arrays, antennas, widest.is_complex)

    @cached_property
    def basis(self) -> np.ndarray:
        return smooth_basis(self.grid, self.terms)

    def coefficients(self, channels: np.ndarray) -> np.ndarray:
        if not self.is_complex:
            return channels @ self.basis
        channels = np.ascontiguousarray(channels)
        ramp = phasors(-phase_slope(channels, self.grid).astype(np.float32)[..., None] * self.grid.astype(np.float32))
        aligned = channels * ramp[:, :, None]
        return np.asarray(aligned.reshape(-1, len(self.grid)) @ self.basis).reshape(*channels.shape[:3], -1)

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return parts(self.coefficients(channels))

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return turned(values, turn)


class LegendreFeature(Feature):
    """Computed from coefficients, so that any number of these cost one pass over the raw channels."""

    source: Legendre

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self.derive(self.source.transform(channels))

    def compute(self, cache: FeatureCache) -> np.ndarray:
        return self.derive(cache[self.source])

    def derive(self, values: np.ndarray) -> np.ndarray:
        coefficients = values.view(np.complex64) if self.source.is_complex else values
        return flat(
            self.from_coefficients(coefficients.reshape(len(values), self.source.arrays, self.source.antennas, -1))
        )

    def from_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def spectrum(self, coefficients: np.ndarray, points: int) -> np.ndarray:
        """The smoothed spectrum at the centres of so many equal parts of the band."""
        size = len(self.source.grid)
        points = min(points, size)
        readout = self.source.basis[((np.arange(points) + 0.5) * size / points).astype(int)].T
        return np.asarray(coefficients.reshape(-1, len(readout)) @ readout).reshape(*coefficients.shape[:3], points)


class Envelope(LegendreFeature):
    """The root of the smoothed magnitudes, which tames strong antennas without amplifying the noise in fades."""

    gain_exponent = 0.5

    def from_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        spectrum = self.spectrum(coefficients, self.source.terms * 3 // 2)
        root = np.sqrt(np.abs(spectrum))
        return root if self.source.is_complex else np.copysign(root, spectrum)


class Covariance(LegendreFeature):
    """Products of antenna pairs across the band: they keep phase differences, and cancel each packet's offsets."""

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, int]:
        first, second = np.triu_indices(self.source.antennas, 1)
        points = int(np.clip(MOST_PRODUCTS // len(first), 4, max(self.source.terms, 4)))
        nearest = np.argsort(second - first, kind="stable")[: MOST_PRODUCTS // points]
        return first[nearest], second[nearest], points

    def from_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        first, second, points = self._pairs
        spectrum = self.spectrum(unit_norm(coefficients), points)
        return parts(spectrum[:, :, first] * spectrum[:, :, second].conj())

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        first, second, _ = self._pairs
        return turned(values, turn[..., first] * turn[..., second].conj())


class Shape(LegendreFeature):
    """Each antenna's complex spectrum without its gain, phase and timing, so antennas need no phase lock."""

    def from_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        coefficients = unit_norm(coefficients)
        return parts(coefficients * coefficients[..., :1].conj())


class Normalized(Feature):
    """Another feature with each array's values scaled to length 1, which takes the receiver's gain out of it.

    With `arrays` 1, all arrays are scaled together.
    """

    source: Feature
    arrays: int

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self._scaled(self.source.transform(channels))

    def compute(self, cache: FeatureCache) -> np.ndarray:
        return self._scaled(cache[self.source])

    def without(self, values: np.ndarray, lost: np.ndarray) -> np.ndarray:
        return self._scaled(super().without(values, lost))

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return flat(unit_norm(values.reshape(len(values), self.arrays, -1)))
