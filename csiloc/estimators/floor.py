"""The geometry of surveyed positions. Only training uses this."""

from typing import Any

import numpy as np

from csiloc.places import REPEAT_DISTANCE, cell_numbers


def tree(position: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(position)


def floor_size(position: np.ndarray) -> float:
    """The side of a square as large as the floor; for a line, a fifth of its length."""
    narrow, wide = np.sqrt(12 * np.linalg.eigvalsh(np.cov(position[:, :2].T, bias=True)).clip(0))
    return float(max(np.sqrt(narrow * wide), wide / 5, REPEAT_DISTANCE))


def cells(position: np.ndarray, size: float = REPEAT_DISTANCE) -> np.ndarray:
    """The number, from 0, of the cube that each position lies in. At the default size, repeats share one."""
    return cell_numbers(position - np.median(position, axis=0), size)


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
