"""The geometry of surveyed positions. Only training uses this."""

from typing import Any

import numpy as np

REPEAT_GRAIN = 1e-3
_MIXERS = np.array([1, 2**31 + 11, 2**53 + 2**21 + 5])


def tree(position: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(position)


def floor_size(position: np.ndarray) -> float:
    """The side of a square as large as the floor; for a line, a fifth of its length."""
    narrow, wide = np.sqrt(12 * np.linalg.eigvalsh(np.cov(position[:, :2].T, bias=True)).clip(0))
    return float(max(np.sqrt(narrow * wide), wide / 5, REPEAT_GRAIN))


def cells(position: np.ndarray, size: float = REPEAT_GRAIN) -> np.ndarray:
    """The number, from 0, of the cube that each position lies in. At the default size, repeats share one."""
    index = np.round((position - np.median(position, axis=0)) / size).astype(np.int64)
    # One wrapping integer key sorts many times faster than rows do.
    return np.unique(index @ _MIXERS[: index.shape[1]], return_inverse=True)[1]


def cell_means(values: np.ndarray, cell: np.ndarray) -> np.ndarray:
    order = np.argsort(cell, kind="stable")
    counts = np.bincount(cell)
    sums = np.add.reduceat(values[order], counts.cumsum() - counts)
    return np.asarray(sums / counts.reshape(-1, *[1] * (values.ndim - 1)), values.dtype)


def scattered(position: np.ndarray, spread: float | np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    """(samples, copies, axes), moved over the floor by Gaussian noise."""
    moved = np.repeat(position[:, None], copies, 1)
    moved[..., :2] += np.reshape(spread, (-1, 1, 1)) * rng.standard_normal((len(position), copies, 2))
    return moved


def close_pairs(position: np.ndarray, rows: np.ndarray, rng: np.random.Generator, among: int = 12) -> np.ndarray:
    """For each of `rows`, a sample at one of the nearest other places.

    Repeats differ by noise alone, so they would not show what changes from one place to the next.
    """
    cell = cells(position)
    order = rng.permutation(len(position))
    sample_of = order[np.unique(cell[order], return_index=True)[1]]
    among = int(np.clip(len(sample_of) // 40, 3, among))
    near = tree(position[sample_of]).query(position[rows], range(2, among + 2))[1]
    return np.asarray(sample_of[near[np.arange(len(rows)), rng.integers(among, size=len(rows))] % len(sample_of)])
