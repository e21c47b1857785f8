"""Weighted candidate positions: their best single point, and fewer of them that stand for all."""

import numpy as np

from csiloc.estimators.neighbours.search import pick

MEDIAN_STEPS, OVERRELAXATION = 6, 1.5
"""Weiszfeld's steps are short. They converge when lengthened by any factor below 2 (Ostresh, 1978)."""
MEDIAN_GRAIN = 0.02
"""As a share of the candidates' spread. Closer than this, Weiszfeld's weights stop growing, so they stay finite."""
CANDIDATES, LIKELIEST = 24, 12


def geometric_median(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(samples, axes), the point with the least expected error, from (samples, count, axes) candidates."""
    weights = weights.astype(np.float32, copy=False)
    likeliest = points[np.arange(len(points)), weights.argmax(1)]
    # With the axes first, every step runs over contiguous rows.
    offsets = np.ascontiguousarray(points.transpose(2, 0, 1) - likeliest.T[..., None], np.float32)

    def gaps(around: np.ndarray) -> np.ndarray:
        moved = offsets - around[..., None]
        return np.asarray(np.sqrt(np.einsum("anc,anc->nc", moved, moved)))

    estimate = np.vecdot(offsets, weights)
    away = gaps(estimate)
    grain = MEDIAN_GRAIN * np.vecdot(away, weights)[:, None] + np.float32(1e-9)
    for _ in range(MEDIAN_STEPS):
        pull = weights / (away + grain)
        estimate += OVERRELAXATION * (np.vecdot(offsets, pull) / pull.sum(1) - estimate)
        away = gaps(estimate)
    # The steps only creep towards a median that is itself a candidate.
    better = np.vecdot(away, weights) < np.vecdot(gaps(np.zeros_like(estimate)), weights)
    return np.asarray(likeliest + (estimate * better).T)


def draws(weights: np.ndarray, count: int, start: float | np.ndarray = 0.5) -> np.ndarray:
    """(samples, count) columns, at even steps through each row's weight: systematic resampling (Kitagawa, 1996)."""
    total, row = weights.cumsum(1, dtype=float), np.arange(len(weights))[:, None]
    total /= np.maximum(total[:, -1:], 1e-300)
    found = (total + row).ravel().searchsorted((np.arange(count) + start) / count + row) - row * weights.shape[1]
    return np.asarray(np.minimum(np.maximum(found, 0), weights.shape[1] - 1))


def fewer(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`CANDIDATES` columns of each row, and their weights; or all columns, if there are not many more.

    Draws stand for all but the likeliest, since dropping the rest would make a vague posterior look sure.
    """
    rows, width = weights.shape
    if width <= 2 * CANDIDATES:
        return np.arange(width)[None].repeat(rows, 0), weights
    best, rest, count = weights.argpartition(-LIKELIEST, 1)[:, -LIKELIEST:], weights.copy(), CANDIDATES - LIKELIEST
    rest[np.arange(rows)[:, None], best] = 0
    shares = np.concatenate([pick(weights, best), (rest.sum(1, keepdims=True) / count).repeat(count, 1)], 1)
    return np.concatenate([best, draws(rest, count)], 1), shares
