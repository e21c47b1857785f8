"""Explaining a phase-coherent survey as a sum of spherical waves, by matching pursuit (Mallat and Zhang, 1993)."""

from dataclasses import dataclass

import numpy as np

from csiloc.features.legendre import phasors

NEW_PER_ROUND = 6
CURVATURES = 5
SIGNIFICANCE = 10.0
"""A wave must beat the mean power at its delay by this factor; the best of many random ones reaches about that."""


def _extra_distance(places: np.ndarray, fronts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much further each place is from each source than the origin is, and the ratio of the two distances.

    A front is the source's direction cosines (2), its inverse distance, and its delay in metres.
    """
    curvature, along = fronts[:, 2], places @ fronts[:, :2].T
    bend = curvature * np.square(places).sum(1)[:, None] - 2 * along
    ratio = np.sqrt((1 + curvature * bend).clip(1e-4))
    return bend / (1 + ratio), ratio


def wave(places: np.ndarray, front: np.ndarray, wavenumbers: np.ndarray) -> np.ndarray:
    """(places, wavenumbers), of amplitude 1 at the origin."""
    extra, ratio = _extra_distance(places, front[None])
    return phasors(-(extra * wavenumbers + front[3] * (wavenumbers - wavenumbers.mean()))) / ratio.astype(np.float32)


@dataclass(eq=False)
class Wave:
    front: np.ndarray
    amplitude: np.complex64
    shape: np.ndarray
    energy: float


class Pursuit:
    """Fits (places, wavenumbers) channels, measured at `places` on a plane and centred on the origin."""

    def __init__(self, places: np.ndarray, wavenumbers: np.ndarray) -> None:
        self.places, self.wavenumbers = places, wavenumbers
        self.offsets = wavenumbers - wavenumbers.mean()
        wavelength = 2 * np.pi / wavenumbers.mean()
        self.aperture = max(np.ptp(places, axis=0).max(), 2 * wavelength)
        cosines = np.arange(-1, 1.001, wavelength / self.aperture / 2)
        directions = np.stack(np.meshgrid(cosines, cosines), -1).reshape(-1, 2)
        directions = directions[np.square(directions).sum(1) <= 1.02]
        curvatures = np.minimum(np.arange(0.5, CURVATURES) * 2.2 * wavelength / self.aperture**2, 1 / self.aperture)
        self.fronts = np.concatenate([np.insert(directions, 2, value, 1) for value in np.unique(curvatures)])
        extra = _extra_distance(places.astype(np.float32), self.fronts.astype(np.float32))[0]
        self.steering = phasors(extra.T * np.float32(wavenumbers.mean())) / np.float32(np.sqrt(len(places)))
        bins = len(wavenumbers)
        self.delays = np.arange(-bins, bins) * np.pi / (bins * np.diff(wavenumbers).mean())
        self.to_delays = phasors(np.outer(self.offsets, self.delays)) * np.hanning(bins + 2)[1:-1, None].astype("f4")

    def fit(self, channels: np.ndarray, most: int) -> tuple[list[Wave], np.ndarray]:
        """Up to about `most` waves, and what they leave unexplained."""
        waves: list[Wave] = []
        residual = channels.copy()
        while len(waves) < most and (starts := self._peaks(residual)):
            for aliases in starts:
                waves.append(max((self._polish(front, residual, 3) for front in aliases), key=lambda fit: fit.energy))
                residual -= waves[-1].amplitude * waves[-1].shape
            for number, old in enumerate(waves):
                residual += old.amplitude * old.shape
                waves[number] = new = self._polish(old.front, residual, 1)
                residual -= new.amplitude * new.shape
        return waves, residual

    def _peaks(self, residual: np.ndarray) -> list[list[np.ndarray]]:
        """The strongest front at each of a few delays, with the aliases that a regular grid cannot tell from it."""
        response = residual @ self.to_delays
        power = np.square(np.abs(response)).mean(0)
        live = np.flatnonzero(power > max(3 * np.quantile(power, 0.1), 1e-3 * power.max()))
        gain = np.square(np.abs(self.steering @ response[:, live])).T / power[live, None]
        top = gain.max(1)
        peaks: dict[int, list[np.ndarray]] = {}
        for row in np.argsort(-top * power[live] ** 0.3):
            if top[row] < SIGNIFICANCE or len(peaks) == NEW_PER_ROUND or any(abs(live[row] - d) < 3 for d in peaks):
                continue
            strong = np.flatnonzero(gain[row] > top[row] / 2)
            aliases: list[np.ndarray] = []
            for front in self.fronts[strong[np.argsort(-gain[row, strong])[:60]]]:
                if len(aliases) < 4 and all(np.hypot(*(front[:2] - other[:2])) > 0.3 for other in aliases):
                    aliases.append(np.append(front, self.delays[live[row]]))
            peaks[live[row]] = aliases
        return list(peaks.values())

    def _project(self, front: np.ndarray, target: np.ndarray) -> Wave:
        shape = wave(self.places, front, self.wavenumbers)
        norm = np.vdot(shape, shape).real
        amplitude = np.vdot(shape, target) / norm
        return Wave(front, amplitude, shape, float(abs(amplitude) ** 2 * norm))

    def _polish(self, front: np.ndarray, target: np.ndarray, steps: int) -> Wave:
        """Gauss-Newton on the wave's phase."""
        best = self._project(front, target)
        for _ in range(steps):
            extra, ratio = _extra_distance(self.places, best.front[None])
            slopes = np.hstack([-self.places, (np.square(self.places).sum(1)[:, None] - extra**2) / 2]) / ratio
            model = best.amplitude * best.shape
            misfit, weight = (model.conj() * target).imag, np.square(np.abs(model[:, :1])) + 1e-20
            slopes -= (weight * slopes).sum(0) / weight.sum()
            stiffness = (slopes * weight).T @ slopes * (self.wavenumbers @ self.wavenumbers)
            move = np.linalg.lstsq(stiffness, slopes.T @ (misfit @ self.wavenumbers), rcond=1e-9)[0]
            delay = (misfit @ self.offsets).sum() / (weight.sum() * (self.offsets @ self.offsets))
            moved = best.front - np.append(move, delay)
            moved[2] = np.clip(moved[2], 0, 1.5 / self.aperture)
            if (better := self._project(moved, target)).energy < best.energy:
                break
            best = better
        return best
