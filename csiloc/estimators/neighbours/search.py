"""Finding the surveyed samples that are most like a query: among all of them, or on the likeliest pages of an index.

The index is an inverted file (Sivic and Zisserman, 2003) with lists of one size. An estimator keeps its samples in an
order in which each page of consecutive ones is alike, and reads only the pages whose means are most like the query.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, isqrt

import numpy as np

SCORES_AT_ONCE = 2**20
FEW_SCORES = 2**14
"""So many are partitioned in less time than it takes to prune them."""
FEWEST_READ, LEAST_SAVING = 1024, 5
"""An index reads at least so many samples, and is used only if the survey has so many times what it reads."""
RECALL = 0.99
"""The share of the true neighbours that must lie on the pages that are read."""
TRIAL_QUERIES = 256
SPLITTING_ROWS, SPLITTING_STEPS = 1000, 3
FEW_QUERIES = 8
"""Up to this many, each query fetches its pages. More take turns at each page."""


def pick(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`np.take_along_axis(values, columns, 1)` for a matrix, in a third of the time."""
    return values.take(columns + values.shape[1] * np.arange(len(values))[:, None])


def among_largest(scores: np.ndarray, count: int) -> np.ndarray:
    """(rows, count) columns of each row's largest scores, in no order."""
    rows, width = scores.shape
    # Partitioning costs a quarter as much per score as fetching one does.
    if (bundle := isqrt(width // (4 * count))) < 3 or scores.size <= FEW_SCORES:
        return scores.argpartition(-count, 1)[:, -count:]
    # The winners lie in the `count` bundles with the highest maxima, so only those are partitioned.
    stride = width // bundle
    best = among_largest(scores[:, : stride * bundle].reshape(rows, bundle, stride).max(1), count)
    columns = np.empty((rows, count * bundle + width % bundle), np.intp)
    columns[:, : count * bundle] = (stride * np.arange(bundle)[:, None] + best[:, None]).reshape(rows, -1)
    columns[:, count * bundle :] = np.arange(stride * bundle, width)
    return pick(columns, pick(scores, columns).argpartition(-count, 1)[:, -count:])


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """(rows, count) columns of each row's largest scores, largest first."""
    if count == 1:
        return scores.argmax(1)[:, None]
    top = among_largest(scores, count)
    return pick(top, (-pick(scores, top)).argsort(1))


def dot_products(queries: np.ndarray, vectors: np.ndarray) -> Iterator[np.ndarray]:
    """(some queries, vectors), for as many queries at a time as the processor's cache holds."""
    step = max(64, SCORES_AT_ONCE // len(vectors))
    return (queries[start : start + step] @ vectors.T for start in range(0, len(queries), step))


def page_size(samples: int) -> int:
    """Choosing pages and reading them then cost about the same. Stored models are in pages of this size."""
    return 16 * max(round(samples**0.5 / 64), 1)


def worth_an_index(samples: int, read: int = FEWEST_READ) -> bool:
    return samples >= LEAST_SAVING * read


def page_order(vectors: np.ndarray, size: int | None = None) -> np.ndarray:
    """Row numbers in which each page is alike, by bisecting k-means (Steinbach et al., 2000)."""
    size, rng = size or page_size(len(vectors)), np.random.default_rng(0)
    pending, pages = [np.arange(len(vectors))], []
    while pending:
        if len(rows := pending.pop()) <= size:
            pages.append(rows)
            continue
        some = vectors[rows[:: 1 + len(rows) // SPLITTING_ROWS]]
        some = some - some.mean(0)
        axis = some[rng.integers(len(some))]
        # Power iterations find the main axis, and steps of 2-means then turn it to a gap between clusters.
        for step in range(2 * SPLITTING_STEPS):
            along = some @ axis
            axis = (along if step < SPLITTING_STEPS else along > 0) @ some
            axis /= np.linalg.norm(axis) or 1
        order = np.argsort(along := vectors[rows] @ axis)
        # A cut in the outer eighths could make the tree as deep as it has pages.
        count = ceil(len(rows) / size)
        cuts = size * np.arange(1 + count // 8, count - count // 8)
        between = np.square((along[order] - along.mean()).cumsum(dtype=float)[cuts - 1]) / (cuts * (len(rows) - cuts))
        pending += np.split(rows[order], [cuts[between.argmax()]])[::-1]
    return np.concatenate(pages)


def page_means(vectors: np.ndarray) -> np.ndarray:
    starts = np.arange(0, len(vectors), page_size(len(vectors)))
    sums = np.add.reduceat(vectors, starts, dtype=np.float32)
    return np.asarray(sums / np.diff(starts, append=len(vectors))[:, None], np.float32)


def trial_rows(samples: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(samples)[:TRIAL_QUERIES]


def pages_to_read(scores: np.ndarray, page_scores: np.ndarray, count: int) -> int:
    """How many pages hold `RECALL` of the `count` best matches; 0 if it is as quick to read them all.

    The scores are of the `trial_rows` against every sample, and against every page's mean. Matches on a query's own
    page do not count, since a new sample has no page that was made for it.
    """
    size, samples = page_size(scores.shape[1]), scores.shape[1]
    page = np.arange(samples) // size
    found = page[among_largest(np.where(page == page[trial_rows(samples), None], -np.inf, scores), count)]
    needed = np.quantile(pick((-page_scores).argsort(1).argsort(1), found), RECALL) + 1
    pages = ceil(max(needed, FEWEST_READ / size))
    return pages if worth_an_index(samples, pages * size) else 0


class DotIndex:
    """Finds the largest dot products with vectors that are in `page_order`, by reading so many `pages`, or all."""

    def __init__(self, vectors: np.ndarray, pages: int) -> None:
        self._vectors, self._pages, self._size = vectors, pages, page_size(len(vectors))

        if pages:
            # The last page may be short, so every query reads it.
            self._whole = vectors[: len(vectors) // self._size * self._size].reshape(-1, self._size, vectors.shape[1])
            self._means = self._whole.mean(1)
            self._halved_squares = np.vecdot(self._means, self._means) / 2

    @classmethod
    def pages_to_read(cls, vectors: np.ndarray, count: int) -> int:
        queries, means = vectors[trial_rows(len(vectors))], page_means(vectors)
        return pages_to_read(queries @ vectors.T, queries @ means.T - np.vecdot(means, means) / 2, count)

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        """(queries, count) rows, in no order."""
        if not self._pages:
            count = min(count, len(self._vectors))
            return np.concatenate([among_largest(scores, count) for scores in dot_products(queries, self._vectors)])
        closeness = (scores - self._halved_squares for scores in dot_products(queries, self._means))
        pages = np.concatenate([among_largest(scores, self._pages) for scores in closeness])
        rest = len(self._whole) * self._size
        scores = np.concatenate([self._read(queries, pages), queries @ self._vectors[rest:].T], 1)
        slot, row = np.divmod(among_largest(scores, count), self._size)
        return np.asarray(pick(np.c_[pages, np.full(len(pages), len(self._whole))], slot) * self._size + row)

    def _read(self, queries: np.ndarray, pages: np.ndarray) -> np.ndarray:
        """(queries, pages x size) dot products."""
        if len(queries) <= FEW_QUERIES:
            return np.asarray(self._whole[pages].reshape(len(queries), -1, queries.shape[1]) @ queries[..., None])[
                ..., 0
            ]
        scores, order = np.empty((pages.size, self._size), np.float32), pages.argsort(None)
        asking, edges = order // self._pages, np.searchsorted(pages.take(order), np.arange(len(self._whole) + 1))
        for page, (start, stop) in zip(self._whole, pairwise(edges.tolist()), strict=True):
            if start < stop:
                scores[order[start:stop]] = queries.take(asking[start:stop], 0) @ page.T
        return scores.reshape(len(queries), -1)
