"""Complex channel vectors that are known only up to each array's phase and gain."""

import numpy as np

from csiloc.estimators.projection import MOST_ROWS
from csiloc.features.legendre import unit_norm
from csiloc.persistence.storage import Stored


def as_snapshots(taps: np.ndarray, arrays: int) -> np.ndarray:
    """(arrays, samples, values) complex, from the feature `Taps`."""
    return np.ascontiguousarray(taps).view(np.complex64).reshape(len(taps), arrays, -1).swapaxes(0, 1)


class Whitener(Stored):
    """Lifts the weak paths, which tell places apart, towards the strong ones, which barely change."""

    def __init__(self, taps: np.ndarray, arrays: int, components: int, whitening: float) -> None:
        snapshots = unit_norm(as_snapshots(taps[:: 1 + len(taps) // MOST_ROWS], arrays))
        power, axes = np.linalg.eigh((snapshots.conj().swapaxes(1, 2) @ snapshots).astype(complex))
        power, axes = power[:, ::-1].clip(0), axes[..., ::-1]
        # The weakest axes hold noise alone, which must not be lifted.
        noise = 3 * np.quantile(power, 0.1, axis=1, keepdims=True) + 1e-4 * power[:, :1] + 1e-12
        gains = (power + noise) ** (-whitening / 2)
        self.matrix = np.ascontiguousarray((axes * gains[:, None])[..., :components], np.complex64)

    def transform(self, taps: np.ndarray) -> np.ndarray:
        """(arrays, samples, components), each of length 1, or 0 where an array heard nothing."""
        return unit_norm(as_snapshots(taps, len(self.matrix)) @ self.matrix)
