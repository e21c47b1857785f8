"""Weighted nearest neighbours."""

from dataclasses import field
from functools import cached_property
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neighbours.search import dot_products, largest, pick
from csiloc.estimators.projection import Projection
from csiloc.parameters import Parametrized


class Index(Parametrized):
    """Exact Euclidean search, as float32 matrix products."""

    vectors: np.ndarray

    @cached_property
    def _half_norms(self) -> np.ndarray:
        halves: np.ndarray = np.einsum("ij,ij->i", self.vectors, self.vectors) / 2
        return halves

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the nearest vectors and their distances, each (queries, count), nearest first."""
        found = []
        for scores in dot_products(queries, self.vectors):
            scores -= self._half_norms
            found.append((best := largest(scores, min(count, len(self.vectors))), pick(scores, best)))
        rows, closeness = map(np.concatenate, zip(*found, strict=True))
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
