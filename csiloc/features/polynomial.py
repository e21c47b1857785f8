"""A line through a magnitude spectrum: a polynomial on each of a few overlapping sections."""

from itertools import pairwise

import numpy as np

from csiloc.features.base import along_subcarriers, magnitude

OVERLAP = 22 / 924
SUBCARRIERS_PER_SECTION = 48
STRIP_VALUES = 2**17
"""Half a megabyte of magnitudes, which a core's own cache holds."""


def section_bounds(subcarriers: int, sections: int) -> list[tuple[int, int]]:
    """Half-open index ranges: for 924 and 4, [0, 242), [220, 473), [451, 704) and [682, 924)."""
    reach = round(subcarriers * OVERLAP * 2 / sections)
    edges = np.linspace(0, subcarriers, sections + 1).round().astype(int).tolist()
    return [(max(start - reach, 0), min(stop + reach, subcarriers)) for start, stop in pairwise(edges)]


class SectionedFit:
    """Least squares in an orthonormal basis, where a fit is one product and a lower degree is a truncation.

    analysis: (subcarriers, coefficients), from a spectrum to the coefficients of all sections.
    synthesis: (coefficients, subcarriers), from those to the line, overlaps blended linearly.
    """

    def __init__(self, grid: np.ndarray, degree: int | tuple[int, int] | None, sections: int | None) -> None:
        size = len(grid)
        sections = min(sections or int(np.clip(size // SUBCARRIERS_PER_SECTION, 1, 4)), size)
        if degree is None:
            degree = 6 if sections > 2 else 9
        low, high = (degree, degree) if isinstance(degree, int) else degree
        self.bounds = section_bounds(size, sections)
        self.terms = min(high + 1, *(stop - start for start, stop in self.bounds))
        self.fewest_terms = min(low + 1, self.terms)
        basis, blend = np.zeros((size, sections, self.terms)), np.zeros((size, sections, 1))
        for section, (start, stop) in enumerate(self.bounds):
            x = np.interp(grid[start:stop], grid[[start, stop - 1]], (-1, 1))
            basis[start:stop, section] = np.linalg.qr(np.polynomial.legendre.legvander(x, self.terms - 1)).Q
            inside = np.arange(stop - start)
            blend[start:stop, section, 0] = np.minimum(inside, inside[::-1]) + 0.5
        blend /= blend.sum(1, keepdims=True)
        self.analysis = basis.reshape(size, -1).astype(np.float32)
        self.synthesis = (basis * blend).reshape(size, -1).T.astype(np.float32)

    def coefficients(self, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | bool]:
        """Those of the magnitudes, and a mask of the ones within each section's chosen degree."""
        if self.fewest_terms == self.terms:
            return self._project(channels), True
        coefficients = self._project(spectra := magnitude(channels))
        # The residual alone always favours the highest degree, so the Bayesian information criterion chooses.
        terms = np.arange(1, self.terms + 1)
        lengths = np.diff(self.bounds)
        energy = np.stack([np.square(spectra[..., a:b], dtype=float).sum(-1) for a, b in self.bounds], -1)[..., None]
        explained = np.square(coefficients.reshape(*energy.shape[:-1], -1), dtype=float).cumsum(-1)
        residual = np.maximum(energy - explained, 1e-6 * energy + 1e-300)
        criterion = np.where(terms < self.fewest_terms, np.inf, lengths * np.log(residual) + terms * np.log(lengths))
        return coefficients, (terms <= criterion.argmin(-1)[..., None] + 1).reshape(coefficients.shape)

    def _project(self, channels: np.ndarray) -> np.ndarray:
        """A large block with its samples on the fastest axis goes in strips of subcarriers, which stay in the cache."""
        if channels.size <= STRIP_VALUES or not channels.T.flags.c_contiguous:
            return along_subcarriers(magnitude(channels), self.analysis)
        rows = channels.T.reshape(len(self.analysis), -1)
        height = max(STRIP_VALUES // rows.shape[1], 2 * self.terms)
        basis = self.analysis.T.reshape(len(self.bounds), self.terms, -1)
        sums = np.zeros((*basis.shape[:2], rows.shape[1]), np.result_type(rows.real, basis))
        for section, (start, stop) in enumerate(self.bounds):
            for first in range(start, stop, height):
                strip = slice(first, min(first + height, stop))
                sums[section] += basis[section, :, strip] @ magnitude(rows[strip])
        return sums.reshape(-1, *channels.T.shape[1:]).T

    def line(self, spectra: np.ndarray) -> np.ndarray:
        """The fitted line at every subcarrier."""
        coefficients, kept = self.coefficients(spectra)
        return (coefficients * kept) @ self.synthesis
