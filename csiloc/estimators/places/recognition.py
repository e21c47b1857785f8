"""Recognizing a surveyed place by its fingerprints."""

from dataclasses import field
from functools import cached_property

import numpy as np

from csiloc.estimators.base import Blocks
from csiloc.estimators.places.base import PlaceEstimator, Scaler
from csiloc.estimators.sampling import spread_over

MOST_FINGERPRINTS, REPEATS = 1500, 16
"""In all, and of one visit to a place. More packets of a visit add time, and little that is new."""
KERNEL_SHARPNESS = 0.5
"""Unrelated samples lie a squared distance of 2 apart. So wide a kernel can learn which differences to ignore."""
SCORE_TO_LOGIT = 12.0
"""A place scores about 1 for its own samples and below 0.3 for those of an unsurveyed one, which so stay vague."""


class Recognizer(PlaceEstimator):
    """Keeps some fingerprints of every visit, in the order of their places.

    They are kept whole: on 192 principal axes, queries took half the time, but later days were recognized less well.
    """

    scaler_: Scaler = field(init=False)
    fingerprints_: np.ndarray = field(init=False)
    counts_: np.ndarray = field(init=False)

    def learn(self, blocks: Blocks, place: np.ndarray, visit: np.ndarray) -> None:
        rows = spread_over(visit, REPEATS, MOST_FINGERPRINTS, np.random.default_rng(0))
        rows = np.union1d(rows, np.unique(place, return_index=True)[1])
        rows = rows[np.argsort(place[rows], kind="stable")]
        chosen = [block[rows] for block in blocks]
        self.scaler_, self.counts_ = Scaler.fit(chosen, self.arrays), np.bincount(place[rows])
        self.fingerprints_ = self.scaler_.transform(chosen)

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.asarray(np.vecdot(self.fingerprints_, self.fingerprints_))

    def _gaps(self, vectors: np.ndarray) -> np.ndarray:
        """(vectors, fingerprints) squared distances."""
        gaps = (-2 * vectors) @ self.fingerprints_.T
        gaps += self._squares
        gaps += np.vecdot(vectors, vectors)[:, None]
        return np.asarray(gaps.clip(1e-6, np.inf, out=gaps))


class NearestPlaces(Recognizer):
    """A place's likelihood falls with this `power` of the distance to its nearest fingerprint (Shepard, 1968)."""

    power: float = 8.0

    def log_likelihood(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        gaps = np.minimum.reduceat(self._gaps(self.scaler_.transform(blocks)), self.counts_.cumsum() - self.counts_, 1)
        return -self.power / 2 * np.log(gaps), gaps.min(1) * gaps.shape[1] / gaps.sum(1) + 1e-3


class KernelClassifier(Recognizer):
    """Regularized least-squares classification (Rifkin, Yeo and Poggio, 2003) with a Gaussian kernel."""

    ridge: float = 0.02
    loadings_: np.ndarray = field(init=False)

    def learn(self, blocks: Blocks, place: np.ndarray, visit: np.ndarray) -> None:
        from scipy.linalg import cho_factor, cho_solve

        super().learn(blocks, place, visit)
        kernel = np.exp(-KERNEL_SHARPNESS * self._gaps(self.fingerprints_))
        np.fill_diagonal(kernel, 1 + self.ridge)
        wanted = np.eye(len(self.counts_), dtype=np.float32).repeat(self.counts_, 0) - 1 / len(self.counts_)
        self.loadings_ = np.ascontiguousarray(cho_solve(cho_factor(kernel, overwrite_a=True), wanted))

    def log_likelihood(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        gaps = self._gaps(self.scaler_.transform(blocks))
        nearest = gaps.min(1) + 1e-3
        gaps *= -KERNEL_SHARPNESS
        return SCORE_TO_LOGIT * (np.exp(gaps, out=gaps) @ self.loadings_), nearest
