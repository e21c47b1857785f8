"""Matching against a model of the room's paths, for instruments whose phase is coherent, such as a VNA."""

from dataclasses import field
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neighbours.knn import Index
from csiloc.estimators.physical.wavefronts import Pursuit, Wave, wave
from csiloc.estimators.snapshots import as_snapshots
from csiloc.features.base import parts
from csiloc.places import means

SPEED_OF_LIGHT = 299_792_458.0
MOST_PLACES = 400
MOST_WAVELENGTHS = 30
"""The widest floor that is searched."""
POINTS_PER_WAVELENGTH = 9
"""A query is then at most 20 degrees of phase from a lattice point, along each axis."""
KEPT = 24
"""Candidates in a prediction."""
DYNAMIC_RANGE = 3e-3
"""Whitening lifts no direction from further below the strongest noise."""
SHARPNESS = 16
"""A candidate's weight falls with this power of its distance: one that is 15% further gets a ninth of the weight."""


class MultipathModel(Estimator):
    """Takes `Coherent`. Fits waves to each antenna, then matches against the channels they give on a fine lattice.

    Waves carry across gaps of a wavelength or more, where no interpolation does.
    frequency: (antennas, bins), with the antennas of all arrays in turn.
    """

    frequency: np.ndarray
    waves: int = 80
    centre_: np.ndarray = field(init=False)
    gain_: float = field(init=False)
    unexplained_: float = field(init=False)
    whitening_: np.ndarray = field(init=False)
    index_: Index = field(init=False)
    places_: np.ndarray = field(init=False)

    @property
    def is_slow(self) -> bool:
        return True

    def covers(self, targets: np.ndarray) -> bool:
        """Whether the positions lie on one level, and few enough wavelengths apart."""
        wavelength = SPEED_OF_LIGHT / self.frequency.max()
        level = targets.shape[1] == 2 or targets[:, 2].std() < wavelength / 10
        return bool(level and np.ptp(targets[:, :2], axis=0).max() <= MOST_WAVELENGTHS * wavelength)

    def explain(self, blocks: Blocks, targets: np.ndarray) -> list[tuple[np.ndarray, list[Wave], np.ndarray]]:
        """Each antenna's wavenumbers, waves and residual. Sets `unexplained_`, the share of power left."""
        cell = floor.cells(targets)
        kept = np.random.default_rng(0).permutation(cell.max() + 1)[:MOST_PLACES]
        self.centre_, self.gain_ = targets.mean(0), float(1 / (np.sqrt(np.square(blocks[0], dtype=float).mean()) or 1))
        places = (means(targets, cell)[kept] - self.centre_)[:, :2]
        channels = as_snapshots(means(blocks[0] * self.gain_, cell)[kept], len(self.frequency))
        fits = []
        for wavenumbers, measured in zip(2 * np.pi * self.frequency / SPEED_OF_LIGHT, channels, strict=True):
            waves, residual = Pursuit(places, wavenumbers).fit(measured, self.waves)
            fits.append((wavenumbers, waves, residual))
        left = sum(np.square(np.abs(residual)).sum() for _, _, residual in fits)
        self.unexplained_ = float(left / (np.square(np.abs(channels)).sum() or 1))
        return fits

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        fits = self.explain(blocks, targets)
        step = SPEED_OF_LIGHT / self.frequency.max() / POINTS_PER_WAVELENGTH
        corners = zip(*(bound(targets - self.centre_, axis=0)[:2] for bound in (np.min, np.max)), strict=True)
        lattice = np.stack(np.meshgrid(*(np.arange(low - step, high + 2 * step, step) for low, high in corners)), -1)
        places = lattice.reshape(-1, 2)
        whitenings, vectors = [], []
        for wavenumbers, waves, residual in fits:
            channel = np.zeros((len(places), len(wavenumbers)), np.complex64)
            for each in waves:
                channel += each.amplitude * wave(places, each.front, wavenumbers)
            # A query falls between lattice points, so that mismatch is noise too.
            on_lattice = channel.reshape(*lattice.shape[:2], -1)
            between = np.vstack([np.diff(on_lattice, axis=axis).reshape(-1, len(wavenumbers)) for axis in (0, 1)])
            power, axes = np.linalg.eigh(_covariance(residual) + _covariance(between) / 6)
            whitenings.append(
                (axes / np.sqrt(power.clip(0) + DYNAMIC_RANGE * power.max() + 1e-12)).astype(np.complex64)
            )
            vectors.append(channel @ whitenings[-1])
        self.whitening_ = np.stack(whitenings)
        self.index_ = Index(parts(np.hstack(vectors)))
        self.places_ = np.pad(places, ((0, 0), (0, targets.shape[1] - 2))) + self.centre_
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        whitened = as_snapshots(blocks[0] * self.gain_, len(self.frequency)) @ self.whitening_
        rows, gaps = self.index_.search(parts(np.hstack(list(whitened))), KEPT)
        return Prediction.among(self.places_[rows], (gaps[:, :1] / gaps) ** SHARPNESS, gaps[:, 0])


def _covariance(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows.conj().T @ rows / len(rows), complex)
