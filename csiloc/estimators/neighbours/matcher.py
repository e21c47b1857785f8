"""Fingerprint matching that survives a changed link or a disturbed phase."""

from dataclasses import field
from functools import cached_property
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neighbours.discriminant import Discriminant
from csiloc.estimators.neighbours.search import DotIndex, page_order, pick, worth_an_index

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
SEARCHED_AT_ONCE, RANKED_AT_ONCE = 2048, 64


class Matcher(Estimator):
    """A kNN in which each feature of each array is a view with its own learned metric.

    The views' distances multiply, so one that disagrees with everything cannot outvote the rest.
    The locally linear weights (Roweis and Saul, 2000) that give the query from the samples around its best match
    then give its position from theirs.
    With `classes`, targets are one-hot rows, and the metric separates those.

    pages_: how many pages of `vectors_` a query reads; 0 for all.
    """

    arrays: int = 1
    components: int = 128
    classes: bool = False
    metrics_: list[Discriminant] = field(init=False)
    vectors_: np.ndarray = field(init=False)
    targets_: np.ndarray = field(init=False)
    patches_: np.ndarray | None = field(init=False)
    pages_: int = field(init=False)

    def _views(self, blocks: Blocks) -> list[np.ndarray]:
        divided = (
            block.reshape(len(block), 1 if block.shape[1] % self.arrays else self.arrays, -1) for block in blocks
        )
        return [view for block in divided for view in block.swapaxes(0, 1)]

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(targets))[:MOST_PAIRS])
        partners = _classmates(targets, rows, rng) if self.classes else floor.close_pairs(targets, rows, rng)
        views = self._views(blocks)
        share = max(self.components // len(views), 8)
        self.metrics_ = [Discriminant.fit(view[rows], view[partners], share) for view in views]
        if self.classes:
            blocks, targets = [block[rows] for block in blocks], targets[rows]
        self.vectors_, self.targets_, self.pages_ = self._embed(blocks), targets, 0
        if worth_an_index(len(targets)):
            order = page_order(directions := self._directions(self.vectors_))
            self.vectors_, self.targets_ = self.vectors_[order], targets[order]
            self.pages_ = DotIndex.pages_to_read(directions[order], KEPT)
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
        views = zip(self.metrics_, self._views(blocks), strict=True)
        return np.concatenate([metric.transform(view) for metric, view in views], 1)

    @cached_property
    def _widths(self) -> np.ndarray:
        return np.array([metric.axes.shape[1] for metric in self.metrics_])

    @cached_property
    def _membership(self) -> np.ndarray:
        """(axes, views), to average squares within each view."""
        return np.repeat(np.eye(len(self._widths)) / self._widths, self._widths, 0).astype(np.float32)

    def _directions(self, vectors: np.ndarray) -> np.ndarray:
        """Cosines are bounded, so their sum is a robust first pass that is still one matrix product."""
        lengths = np.sqrt(np.square(vectors) @ self._membership * self._widths, dtype=np.float32)
        return np.asarray(vectors * (1 / (lengths + np.float32(1e-20))).repeat(self._widths, 1))

    @cached_property
    def _index(self) -> DotIndex:
        return DotIndex(self._directions(self.vectors_), self.pages_)

    def predict(self, blocks: Blocks) -> Prediction:
        queries, parts = self._embed(blocks), []
        for start in range(0, len(queries), SEARCHED_AT_ONCE):
            some = queries[start : start + SEARCHED_AT_ONCE]
            rows = self._index.search(self._directions(some), SHORTLIST)
            batches = (slice(at, at + RANKED_AT_ONCE) for at in range(0, len(some), RANKED_AT_ONCE))
            parts += [self._ranked(some[batch], rows[batch]) for batch in batches]
        return Prediction.joined(parts)

    def _ranked(self, queries: np.ndarray, rows: np.ndarray) -> Prediction:
        gaps = self.vectors_.take(rows, 0)
        gaps -= queries[:, None]
        squares = (np.square(gaps, out=gaps).reshape(-1, gaps.shape[-1]) @ self._membership).reshape(*rows.shape, -1)
        heard = np.sign(np.abs(queries) @ self._membership)
        counts = np.maximum(heard.sum(1, keepdims=True), 1)
        cost = (np.log(squares + MATCH_FLOOR) @ heard[..., None])[..., 0] / counts
        order = cost.argsort(1)[:, :KEPT]
        rows, cost = pick(rows, order), pick(cost, order)
        prediction = Prediction.among(
            self.targets_.take(rows, 0), np.exp(-SHARPNESS * np.sqrt(counts) * (cost - cost[:, :1])), np.exp(cost[:, 0])
        )
        if self.patches_ is not None:
            prediction.estimate = self._locally_linear(queries, self.patches_[rows[:, 0]])
        return prediction

    def _locally_linear(self, queries: np.ndarray, patch: np.ndarray) -> np.ndarray:
        gaps = self.vectors_.take(patch, 0)
        gaps -= queries[:, None]
        gram, size = (gaps @ gaps.swapaxes(1, 2)).astype(float), patch.shape[1]
        diagonal = gram.reshape(len(gram), -1)[:, :: size + 1]
        diagonal += diagonal.sum(1, keepdims=True) * (PATCH_RIDGE / size) + 1e-9
        weights = np.linalg.solve(gram, np.ones(size))[:, None]
        return np.asarray((weights @ self.targets_.take(patch, 0))[:, 0] / weights.sum(2))


def _classmates(one_hot: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    label, partners = one_hot.argmax(1), np.empty_like(rows)
    for number in np.unique(label[rows]):
        here = label[rows] == number
        partners[here] = rng.choice(np.flatnonzero(label == number), here.sum())
    return partners
