"""A learned metric: distance counts only the directions in which places differ more than neighbours do."""

from dataclasses import dataclass

import numpy as np

from csiloc.estimators.projection import principal_axes

MOST_AXES = 320
"""Principal axes that the analysis works in. Its time grows with their cube."""
RIDGE = 0.05
"""Shrinks the within-class covariance, so that an axis that was quiet by chance does not dominate."""


@dataclass(eq=False)
class Discriminant:
    """Linear discriminant analysis (Fisher, 1936) in which each sample and its partner form a class.

    In the embedding, partners differ by about 1 on each axis. An all-zero row is an array that heard nothing.
    """

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, partners: np.ndarray, components: int) -> "Discriminant":
        both = samples.any(1) & partners.any(1)
        if both.sum() > 1:
            samples, partners = samples[both], partners[both]
        mean = samples.mean(0, dtype=float).astype(np.float32)
        scale = np.float32(np.sqrt(samples.var(0, dtype=float).mean()) or 1)
        centred, differences = (samples - mean) / scale, (samples - partners) / scale
        most = int(np.clip(len(samples) // 4, 8, MOST_AXES))
        basis = principal_axes(centred, most)[0] if centred.shape[1] > most else np.eye(centred.shape[1], dtype="f4")
        centred, differences = centred @ basis, differences @ basis
        within = (differences.T @ differences).astype(float) / (2 * len(samples))
        ridge = (RIDGE + len(within) / len(samples)) * np.trace(within) / len(within) + 1e-6
        whitening = np.linalg.inv(np.linalg.cholesky(within + ridge * np.eye(len(within)))).T
        ratio, axes = np.linalg.eigh(whitening.T @ ((centred.T @ centred) / len(samples)) @ whitening)
        ratio, axes = ratio[::-1][:components], axes[:, ::-1][:, :components]
        # An axis that varies no more between places than between neighbours is noise.
        signal = np.sqrt((1 - 1 / ratio.clip(1)).clip(0.01))
        return cls(mean, (basis @ (whitening @ axes * signal) / scale).astype(np.float32))

    def transform(self, samples: np.ndarray) -> np.ndarray:
        return np.asarray((samples - self.mean) @ self.axes * samples.any(1, keepdims=True))
