"""The first paper's feature, and its augmentation."""

from functools import cached_property

import numpy as np

from csiloc.features.base import Feature, along_subcarriers, magnitude
from csiloc.features.polynomial import SectionedFit
from csiloc.survey import content_ids


def scatter_width(spectra: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The standard deviation of the augmentation's noise: twice that of the absolute residual."""
    width: np.ndarray = 2 * np.abs(spectra - line).std(-1, keepdims=True)
    return width


class Slopes(Feature):
    """Differences between evenly spaced points of the line fitted to each antenna's magnitudes.

    With `differences` false, the points themselves (NDR). With `augmented`, a seed, the same for a
    spectrum that was scattered about its line and fitted again.
    """

    gain_exponent = 1

    grid: np.ndarray
    degree: int | tuple[int, int] | None = None
    sections: int | None = None
    points: int = 66
    differences: bool = True
    augmented: int | None = None

    @cached_property
    def polynomial(self) -> SectionedFit:
        return SectionedFit(self.grid, self.degree, self.sections)

    @cached_property
    def _readout(self) -> np.ndarray:
        count = min(self.points, len(self.grid))
        points = self.polynomial.synthesis[:, np.arange(count) * len(self.grid) // count]
        return np.diff(points) if self.differences and count > 1 else points

    def extract(self, channels: np.ndarray) -> np.ndarray:
        if self.augmented is None:
            coefficients, kept = self.polynomial.coefficients(channels)
        else:
            coefficients, kept = self.polynomial.coefficients(spectra := magnitude(channels))
            coefficients = self._scattered(spectra, coefficients * kept)
        return along_subcarriers(coefficients if kept is True else coefficients * kept, self._readout)

    def _scattered(self, spectra: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Fitting is linear, so the noise is drawn on the few coefficients, not on every subcarrier."""
        analysis = self.polynomial.analysis
        line = along_subcarriers(coefficients, self.polynomial.synthesis)
        variance, axes = np.linalg.eigh(analysis.T @ analysis)
        # Seeded by each sample's content, so that neither the order nor the chunking matters.
        generators = (np.random.default_rng([self.augmented or 0, key]) for key in content_ids(spectra).tolist())
        noise = np.stack([rng.standard_normal(coefficients.shape[1:], np.float32) for rng in generators])
        noise = along_subcarriers(noise, (axes * np.sqrt(variance.clip(0))).T)
        return along_subcarriers(line, analysis) + scatter_width(spectra, line) * noise
