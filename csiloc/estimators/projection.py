"""Scaling and compression of features, learned from training rows."""

from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks
from csiloc.persistence.storage import Stored

MOST_ROWS = 4096
"""Rows that the principal axes are estimated from."""


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` axes of centred rows, (values, axes), and the variance along each."""
    scores, basis = rows, None
    if rows.shape[1] > 3 * count:
        # Two rounds of subspace iteration: far cheaper than an exact decomposition, and close enough.
        basis = np.random.default_rng(0).standard_normal((rows.shape[1], min(count + 16, len(rows))), np.float32)
        for _ in range(2):
            basis = np.linalg.qr(rows.T @ (rows @ basis)).Q
        scores = rows @ basis
    variance, rotation = np.linalg.eigh((scores.T @ scores).astype(float) / len(rows))
    kept = np.argsort(-variance)[: np.clip((variance > 1e-6 * variance.max()).sum(), 1, count)]
    axes = rotation[:, kept] if basis is None else basis @ rotation[:, kept]
    return axes.astype(np.float32), variance[kept].clip(1e-12)


class Projection(Stored):
    """Centres the blocks, gives each the same total variance so that none drowns the others, and joins them.

    With `components`, keeps that many principal axes, each divided by its deviation to the power `whitening`.
    The result has a mean square of 1 per value.
    """

    def __init__(self, components: int | None = None, whitening: float = 0.0) -> None:
        self.components = components
        self.whitening = whitening

    def fit(self, blocks: Blocks) -> Self:
        rows = np.random.default_rng(0).permutation(len(blocks[0]))[:MOST_ROWS]
        sample = [block[np.sort(rows)] for block in blocks]
        self.means_ = [block.mean(0, dtype=float).astype(np.float32) for block in sample]
        spreads = [np.sqrt(block.var(0, dtype=float).sum()) or 1.0 for block in sample]
        width = sum(len(mean) for mean in self.means_)
        self.gains_ = [float(np.sqrt(width / len(blocks)) / spread) for spread in spreads]
        self.axes_: np.ndarray | None = None
        if self.components is not None and (self.components < width or self.whitening):
            axes, variance = principal_axes(self.transform(sample), self.components)
            gains = variance ** (-self.whitening / 2)
            self.axes_ = (axes * gains / np.sqrt((variance * gains**2).mean())).astype(np.float32)
        return self

    def transform(self, blocks: Blocks) -> np.ndarray:
        scaled = [(block - mean) * gain for block, mean, gain in zip(blocks, self.means_, self.gains_, strict=True)]
        joined = scaled[0] if len(scaled) == 1 else np.hstack(scaled)
        return joined if self.axes_ is None else joined @ self.axes_
