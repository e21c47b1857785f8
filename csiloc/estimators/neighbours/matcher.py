"""Fingerprint matching that survives a changed link or a disturbed phase."""

from dataclasses import field
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neighbours.discriminant import Discriminant
from csiloc.estimators.neighbours.knn import most_similar
from csiloc.features.legendre import unit_norm

MOST_PAIRS = 6000
"""Pairs of neighbours that each metric is learned from."""
SHORTLIST = 32
"""Samples that pass the quick first search, and are ranked exactly."""
KEPT = 8
"""Candidates in a prediction."""
PATCH = 16
"""Places around the best match: two rings of neighbours on a floor."""
MATCH_FLOOR = 0.2
"""Added to a view's mean squared gap, which is 2 between neighbours, so that one perfect match cannot decide alone."""
SHARPNESS = 4
"""A candidate's weight falls with this power of its cost, times the root of the number of views that agree."""
PATCH_RIDGE = 0.01
"""As a share of the mean squared gap. A patch has more samples than the floor has axes, so its weights need one."""
QUERIES_AT_ONCE = 512


class Matcher(Estimator):
    """A kNN in which each feature of each array is a view with its own learned metric.

    The views' distances multiply, so one that disagrees with everything cannot outvote the rest.
    The locally linear weights (Roweis and Saul, 2000) that give the query from the samples around its best match
    then give its position from theirs.
    With `classes`, targets are one-hot rows, and the metric separates those.
    """

    arrays: int = 1
    components: int = 128
    classes: bool = False
    metrics_: list[Discriminant] = field(init=False)
    vectors_: np.ndarray = field(init=False)
    targets_: np.ndarray = field(init=False)
    patches_: np.ndarray | None = field(init=False)

    def _views(self, blocks: Blocks) -> list[np.ndarray]:
        return [
            part for block in blocks for part in np.split(block, 1 if block.shape[1] % self.arrays else self.arrays, 1)
        ]

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(targets))[:MOST_PAIRS])
        partners = _classmates(targets, rows, rng) if self.classes else floor.close_pairs(targets, rows, rng)
        views = self._views(blocks)
        share = max(self.components // len(views), 8)
        self.metrics_ = [Discriminant.fit(view[rows], view[partners], share) for view in views]
        if self.classes:
            blocks, targets = [block[rows] for block in blocks], targets[rows]
        self.vectors_, self.targets_ = self._embed(blocks), targets
        self.patches_ = None if self.classes else self._patches()
        return self

    def _patches(self) -> np.ndarray:
        """For each sample, one sample from each of the nearest places."""
        _, first = np.unique(floor.cells(self.targets_), return_index=True)
        near = floor.tree(self.targets_[first]).query(self.targets_, range(1, min(PATCH, len(first)) + 1))[1]
        patches = first[near].astype(np.int32)
        patches[:, 0] = np.arange(len(near))
        return patches

    def _embed(self, blocks: Blocks) -> np.ndarray:
        return np.hstack(
            [metric.transform(part) for metric, part in zip(self.metrics_, self._views(blocks), strict=True)]
        )

    @cached_property
    def _edges(self) -> list[int]:
        return np.cumsum([0, *(metric.axes.shape[1] for metric in self.metrics_)]).tolist()

    @cached_property
    def _membership(self) -> np.ndarray:
        """(axes, views), to average squares within each view."""
        widths = np.diff(self._edges)
        return np.repeat(np.eye(len(widths)) / widths, widths, 0).astype(np.float32)

    def _directions(self, vectors: np.ndarray) -> np.ndarray:
        """Cosines are bounded, so their sum is a robust first pass that is still one matrix product."""
        return np.hstack([unit_norm(vectors[:, start:stop]) for start, stop in pairwise(self._edges)])

    @cached_property
    def _known_directions(self) -> np.ndarray:
        return self._directions(self.vectors_)

    def predict(self, blocks: Blocks) -> Prediction:
        queries = self._embed(blocks)
        starts = range(0, len(queries), QUERIES_AT_ONCE)
        return Prediction.joined([self._match(queries[start : start + QUERIES_AT_ONCE]) for start in starts])

    def _match(self, queries: np.ndarray) -> Prediction:
        rows = most_similar(self._directions(queries), self._known_directions, SHORTLIST)[0]
        gaps = self.vectors_[rows]
        gaps -= queries[:, None]
        squares = (np.square(gaps, out=gaps).reshape(-1, gaps.shape[-1]) @ self._membership).reshape(*rows.shape, -1)
        heard = (np.abs(queries) @ self._membership > 0).astype(np.float32)
        counts = heard.sum(1, keepdims=True).clip(1)
        cost = (np.log(squares + MATCH_FLOOR) @ heard[..., None])[..., 0] / counts
        order = np.argsort(cost, axis=1)[:, :KEPT]
        rows, cost = np.take_along_axis(rows, order, 1), np.take_along_axis(cost, order, 1)
        prediction = Prediction.among(
            self.targets_[rows], np.exp(-SHARPNESS * np.sqrt(counts) * (cost - cost[:, :1])), np.exp(cost[:, 0])
        )
        if self.patches_ is not None:
            prediction.estimate = self._locally_linear(queries, self.patches_[rows[:, 0]])
        return prediction

    def _locally_linear(self, queries: np.ndarray, patch: np.ndarray) -> np.ndarray:
        gaps = self.vectors_[patch] - queries[:, None]
        gram = (gaps @ gaps.swapaxes(1, 2)).astype(float)
        gram += (PATCH_RIDGE * np.einsum("nii->n", gram) / patch.shape[1] + 1e-9)[:, None, None] * np.eye(
            patch.shape[1]
        )
        weights = np.linalg.solve(gram, np.ones((*patch.shape, 1)))
        return np.asarray((weights * self.targets_[patch]).sum(1) / weights.sum(1))


def _classmates(one_hot: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    label, partners = one_hot.argmax(1), np.empty_like(rows)
    for number in np.unique(label[rows]):
        here = label[rows] == number
        partners[here] = rng.choice(np.flatnonzero(label == number), here.sum())
    return partners
