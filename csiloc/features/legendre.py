"""A channel as a few smooth basis functions of frequency, and the features that follow from those."""

from functools import cached_property

import numpy as np

from csiloc.features.base import Feature, parts, turned

MOST_TAPS = 1024
"""Values kept of one array."""
MOST_PRODUCTS = 512
"""Products of antenna pairs kept of one array."""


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


class Taps(Feature):
    """Each antenna's spectrum in `terms` basis functions, once its array's timing offset is removed."""

    def __init__(self, grid: np.ndarray, terms: int, arrays: int, antennas: int, is_complex: bool) -> None:
        self.grid = grid
        self.terms = terms
        self.arrays = arrays
        self.antennas = antennas
        self.is_complex = is_complex

    @classmethod
    def suited_to(cls, channels: np.ndarray, grid: np.ndarray) -> "Taps":
        """As many terms as stand above the noise in these samples."""
        _, arrays, antennas, subcarriers = channels.shape
        widest = cls(grid, min(subcarriers, 256), arrays, antennas, np.iscomplexobj(channels))
        taps = widest.coefficients(channels)
        power = np.square(np.abs(unit_norm(taps.reshape(len(taps), arrays, -1)))).reshape(-1, widest.terms).mean(0)
        excess = (power - 1.5 * np.quantile(power, 0.25)).clip(0)
        needed = 1 + int(np.searchsorted(excess.cumsum(), 0.9997 * excess.sum()))
        terms = min(max(needed, 8), max(MOST_TAPS // antennas, 4), subcarriers, 128)
        return cls(grid, terms, arrays, antennas, widest.is_complex)

    @property
    def name(self) -> str:
        return f"taps({self.terms})"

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


class TapFeature(Feature):
    """Computed from taps, so that any number of these cost one pass over the raw channels."""

    source: Taps

    def __init__(self, source: Taps) -> None:
        self.source = source

    @property
    def name(self) -> str:
        return f"{type(self).__name__.lower()}({self.source.terms})"

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self.derive(self.source.transform(channels))

    def derive(self, flat: np.ndarray) -> np.ndarray:
        taps = flat.view(np.complex64) if self.source.is_complex else flat
        values = self.from_taps(taps.reshape(len(flat), self.source.arrays, self.source.antennas, -1))
        return np.ascontiguousarray(values, np.float32).reshape(len(flat), -1)

    def from_taps(self, taps: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def spectrum(self, taps: np.ndarray, points: int) -> np.ndarray:
        """The smoothed spectrum at the centres of so many equal parts of the band."""
        size = len(self.source.grid)
        points = min(points, size)
        readout = self.source.basis[((np.arange(points) + 0.5) * size / points).astype(int)].T
        return np.asarray(taps.reshape(-1, len(readout)) @ readout).reshape(*taps.shape[:3], points)


class Envelope(TapFeature):
    """The root of the smoothed magnitudes, which tames strong antennas without amplifying the noise in fades."""

    def from_taps(self, taps: np.ndarray) -> np.ndarray:
        spectrum = self.spectrum(taps, self.source.terms * 3 // 2)
        root = np.sqrt(np.abs(spectrum))
        return root if self.source.is_complex else np.copysign(root, spectrum)


class Covariance(TapFeature):
    """Products of antenna pairs across the band: they keep phase differences, and cancel each packet's offsets."""

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, int]:
        first, second = np.triu_indices(self.source.antennas, 1)
        points = int(np.clip(MOST_PRODUCTS // len(first), 4, max(self.source.terms, 4)))
        nearest = np.argsort(second - first, kind="stable")[: MOST_PRODUCTS // points]
        return first[nearest], second[nearest], points

    def from_taps(self, taps: np.ndarray) -> np.ndarray:
        first, second, points = self._pairs
        spectrum = self.spectrum(unit_norm(taps), points)
        return parts(spectrum[:, :, first] * spectrum[:, :, second].conj())

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        first, second, _ = self._pairs
        return turned(values, turn[..., first] * turn[..., second].conj())


class Shape(TapFeature):
    """Each antenna's complex spectrum without its gain, phase and timing, so antennas need no phase lock."""

    def from_taps(self, taps: np.ndarray) -> np.ndarray:
        taps = unit_norm(taps)
        return parts(taps * taps[..., :1].conj())
