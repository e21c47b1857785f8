"""Complex channel vectors that are known only up to each array's phase and gain."""

from dataclasses import dataclass

import numpy as np

from csiloc.estimators.projection import MOST_ROWS
from csiloc.features.legendre import unit_norm

NOISE_MARGIN = 3
"""Axes within this factor of the weakest tenth are taken for noise."""
DYNAMIC_RANGE = 1e-4
"""No axis is lifted from further below the strongest, even in data without noise."""


def as_snapshots(coefficients: np.ndarray, arrays: int) -> np.ndarray:
    """(arrays, samples, values) complex, from the feature `Legendre`."""
    return np.ascontiguousarray(coefficients).view(np.complex64).reshape(len(coefficients), arrays, -1).swapaxes(0, 1)


@dataclass(eq=False)
class Whitener:
    """Lifts the weak paths, which tell places apart, towards the strong ones, which barely change."""

    matrix: np.ndarray

    @classmethod
    def fit(cls, coefficients: np.ndarray, arrays: int, components: int, whitening: float) -> "Whitener":
        snapshots = unit_norm(as_snapshots(coefficients[:: 1 + len(coefficients) // MOST_ROWS], arrays))
        power, axes = np.linalg.eigh((snapshots.conj().swapaxes(1, 2) @ snapshots).astype(complex))
        power, axes = power[:, ::-1].clip(0), axes[..., ::-1]
        noise = NOISE_MARGIN * np.quantile(power, 0.1, axis=1, keepdims=True) + DYNAMIC_RANGE * power[:, :1] + 1e-12
        gains = (power + noise) ** (-whitening / 2)
        return cls(np.ascontiguousarray((axes * gains[:, None])[..., :components], np.complex64))

    def transform(self, coefficients: np.ndarray) -> np.ndarray:
        """(arrays, samples, components), each of length 1, or 0 where an array heard nothing."""
        return unit_norm(as_snapshots(coefficients, len(self.matrix)) @ self.matrix)
