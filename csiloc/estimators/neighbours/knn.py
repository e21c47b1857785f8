"""Weighted nearest neighbours."""

from dataclasses import field
from functools import cached_property
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.projection import Projection
from csiloc.parameters import Parametrized

SCORES_AT_ONCE = 2**22
BUNDLE = 32


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """(rows, count) columns of each row's largest scores, largest first."""
    rows, width = scores.shape
    if count == 1:
        return scores.argmax(1)[:, None]
    each = np.arange(rows)[:, None]
    columns = None
    if width >= 4 * BUNDLE * count:
        # The winners lie in the `count` bundles with the highest maxima, so only those are partitioned.
        stride = width // BUNDLE
        best = largest(scores[:, : stride * BUNDLE].reshape(rows, BUNDLE, stride).max(1), count)
        columns = (best[..., None] + stride * np.arange(BUNDLE)).reshape(rows, -1)
        columns = np.hstack([columns, np.tile(np.arange(stride * BUNDLE, width), (rows, 1))])
        scores = scores[each, columns]
    top = np.argpartition(scores, -count, axis=1)[:, -count:]
    top = top[each, np.argsort(-scores[each, top], axis=1)]
    return top if columns is None else columns[each, top]


def most_similar(
    queries: np.ndarray, vectors: np.ndarray, count: int, handicap: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `vectors` with the largest dot product less `handicap`, and those scores; each (queries, count)."""
    count = min(count, len(vectors))
    rows, best = np.empty((len(queries), count), np.intp), np.empty((len(queries), count), np.float32)
    step = max(64, SCORES_AT_ONCE // len(vectors))
    for start in range(0, len(queries), step):
        batch = slice(start, start + step)
        scores = queries[batch] @ vectors.T
        if handicap is not None:
            scores -= handicap
        rows[batch] = largest(scores, count)
        best[batch] = np.take_along_axis(scores, rows[batch], 1)
    return rows, best


class Index(Parametrized):
    """Exact Euclidean search, as float32 matrix products."""

    vectors: np.ndarray

    @cached_property
    def _half_norms(self) -> np.ndarray:
        halves: np.ndarray = np.einsum("ij,ij->i", self.vectors, self.vectors) / 2
        return halves

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the nearest vectors and their distances, each (queries, count), nearest first."""
        rows, closeness = most_similar(queries, self.vectors, count, self._half_norms)
        norms = np.einsum("ij,ij->i", queries, queries)[:, None]
        # Below this floor a distance is rounding error.
        return rows, np.sqrt(np.maximum(norms - 2 * closeness, 1e-6 * norms + 1e-12))


class NearestNeighbours(Estimator):
    """The mean target of the `k` nearest training samples, weighted by inverse squared distance."""

    k: int = 1
    components: int | None = None
    whitening: float = 0.0
    projection_: Projection = field(init=False)
    index_: Index = field(init=False)
    targets_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        self.projection_ = Projection(self.components, self.whitening).fit(blocks)
        self.index_ = Index(self.projection_.transform(blocks))
        self.targets_ = targets
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        rows, distances = self.index_.search(self.projection_.transform(blocks), self.k)
        return Prediction.among(self.targets_[rows], np.square(distances[:, :1] / distances), distances[:, 0])
