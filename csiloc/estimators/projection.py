"""Scaling and compression of features, learned from training rows."""

from dataclasses import field
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks
from csiloc.parameters import Parametrized

MOST_ROWS = 4096
"""Rows that the principal axes are estimated from."""
ROUNDING = 1e-6
"""An axis with less than this share of the largest variance holds only float32's rounding error."""


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` axes of centred rows, (values, axes), and the variance along each."""
    if rows.shape[1] > 3 * count:
        from sklearn.utils.extmath import randomized_svd

        # Two power iterations are far cheaper than an exact decomposition, and close enough (Halko et al., 2011).
        _, singular, transposed = randomized_svd(rows, count, n_oversamples=16, n_iter=2, random_state=0)
        variance, axes = np.square(singular, dtype=float) / len(rows), transposed.T
    else:
        variance, axes = np.linalg.eigh((rows.T @ rows).astype(float) / len(rows))
    kept = np.argsort(-variance)[: np.clip((variance > ROUNDING * variance.max()).sum(), 1, count)]
    return axes[:, kept].astype(np.float32), variance[kept].clip(1e-12)


class Projection(Parametrized):
    """Centres the blocks, gives each the same total variance so that none drowns the others, and joins them.

    With `components`, keeps that many principal axes, each divided by its deviation to the power `whitening`.
    The result has a mean square of 1 per value.
    """

    components: int | None = None
    whitening: float = 0.0
    means_: list[np.ndarray] = field(init=False)
    gains_: list[float] = field(init=False)
    axes_: np.ndarray | None = field(init=False)

    def fit(self, blocks: Blocks) -> Self:
        rows = np.random.default_rng(0).permutation(len(blocks[0]))[:MOST_ROWS]
        sample = [block[np.sort(rows)] for block in blocks]
        self.means_ = [block.mean(0, dtype=float).astype(np.float32) for block in sample]
        spreads = [np.sqrt(block.var(0, dtype=float).sum()) or 1.0 for block in sample]
        width = sum(len(mean) for mean in self.means_)
        self.gains_ = [float(np.sqrt(width / len(blocks)) / spread) for spread in spreads]
        self.axes_ = None
        if self.components is not None and (self.components < width or self.whitening):
            axes, variance = principal_axes(self.transform(sample), self.components)
            gains = variance ** (-self.whitening / 2)
            self.axes_ = (axes * gains / np.sqrt((variance * gains**2).mean())).astype(np.float32)
        return self

    def transform(self, blocks: Blocks) -> np.ndarray:
        scaled = [(block - mean) * gain for block, mean, gain in zip(blocks, self.means_, self.gains_, strict=True)]
        joined = scaled[0] if len(scaled) == 1 else np.hstack(scaled)
        return joined if self.axes_ is None else joined @ self.axes_
