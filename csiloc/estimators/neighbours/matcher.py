"""Fingerprint matching that survives a changed link or a disturbed phase."""

from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Belief, Blocks, Learner
from csiloc.estimators.neighbours.knn import most_similar
from csiloc.estimators.neighbours.metric import Metric
from csiloc.features.legendre import unit_norm

MOST_PAIRS = 6000
SHORTLIST = 32
KEPT = 8
PATCH = 16
QUERIES_AT_ONCE = 512


class Matcher(Learner):
    """A kNN in which each feature of each array is a witness with its own learned metric.

    Witnesses' distances multiply, so one that disagrees with everything cannot outvote the rest.
    The query is then rebuilt from the samples around its best match, and so is its position.
    With `classes`, targets are one-hot rows, and the metric separates those.
    """

    def __init__(self, arrays: int = 1, components: int = 128, classes: bool = False) -> None:
        self.arrays = arrays
        self.components = components
        self.classes = classes

    def _witnesses(self, blocks: Blocks) -> list[np.ndarray]:
        return [
            part for block in blocks for part in np.split(block, 1 if block.shape[1] % self.arrays else self.arrays, 1)
        ]

    def fit(self, blocks: Blocks, targets: np.ndarray, validation: object = None) -> Self:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(targets))[:MOST_PAIRS])
        partners = _classmates(targets, rows, rng) if self.classes else floor.close_pairs(targets, rows, rng)
        witnesses = self._witnesses(blocks)
        share = max(self.components // len(witnesses), 8)
        self.metrics_ = [Metric(witness[rows], witness[partners], share) for witness in witnesses]
        if self.classes:
            blocks, targets = [block[rows] for block in blocks], targets[rows]
        self.vectors_, self.targets_ = self._embed(blocks), targets
        if not self.classes:
            self._fit_patches()
        return self

    def _fit_patches(self) -> None:
        """For each sample, one sample from each of the nearest places."""
        _, first = np.unique(floor.cells(self.targets_), return_index=True)
        near = floor.tree(self.targets_[first]).query(self.targets_, range(1, min(PATCH, len(first)) + 1))[1]
        self.patches_ = first[near].astype(np.int32)
        self.patches_[:, 0] = np.arange(len(near))

    def _embed(self, blocks: Blocks) -> np.ndarray:
        return np.hstack(
            [metric.transform(part) for metric, part in zip(self.metrics_, self._witnesses(blocks), strict=True)]
        )

    @cached_property
    def _edges(self) -> list[int]:
        return np.cumsum([0, *(metric.axes.shape[1] for metric in self.metrics_)]).tolist()

    @cached_property
    def _membership(self) -> np.ndarray:
        """(axes, witnesses), to average squares within each witness."""
        widths = np.diff(self._edges)
        return np.repeat(np.eye(len(widths)) / widths, widths, 0).astype(np.float32)

    def _directions(self, vectors: np.ndarray) -> np.ndarray:
        """Cosines are bounded, so their sum is a robust first pass that is still one matrix product."""
        return np.hstack([unit_norm(vectors[:, start:stop]) for start, stop in pairwise(self._edges)])

    @cached_property
    def _known_directions(self) -> np.ndarray:
        return self._directions(self.vectors_)

    def believe(self, blocks: Blocks) -> Belief:
        queries = self._embed(blocks)
        starts = range(0, len(queries), QUERIES_AT_ONCE)
        return Belief.joined([self._match(queries[start : start + QUERIES_AT_ONCE]) for start in starts])

    def _match(self, queries: np.ndarray) -> Belief:
        rows = most_similar(self._directions(queries), self._known_directions, SHORTLIST)[0]
        gaps = self.vectors_[rows]
        gaps -= queries[:, None]
        squares = (np.square(gaps, out=gaps).reshape(-1, gaps.shape[-1]) @ self._membership).reshape(*rows.shape, -1)
        heard = (np.abs(queries) @ self._membership > 0).astype(np.float32)
        voices = heard.sum(1, keepdims=True).clip(1)
        cost = (np.log(squares + 0.2) @ heard[..., None])[..., 0] / voices
        order = np.argsort(cost, axis=1)[:, :KEPT]
        rows, cost = np.take_along_axis(rows, order, 1), np.take_along_axis(cost, order, 1)
        belief = Belief.among(
            self.targets_[rows], np.exp(-4 * np.sqrt(voices) * (cost - cost[:, :1])), np.exp(cost[:, 0])
        )
        if not self.classes:
            belief.estimate = self._rebuilt(queries, self.patches_[rows[:, 0]])
        return belief

    def _rebuilt(self, queries: np.ndarray, patch: np.ndarray) -> np.ndarray:
        gaps = self.vectors_[patch] - queries[:, None]
        gram = (gaps @ gaps.swapaxes(1, 2)).astype(float)
        gram += (0.01 * np.einsum("nii->n", gram) / patch.shape[1] + 1e-9)[:, None, None] * np.eye(patch.shape[1])
        weights = np.linalg.solve(gram, np.ones((*patch.shape, 1)))
        return np.asarray((weights * self.targets_[patch]).sum(1) / weights.sum(1))


def _classmates(one_hot: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    label, partners = one_hot.argmax(1), np.empty_like(rows)
    for number in np.unique(label[rows]):
        here = label[rows] == number
        partners[here] = rng.choice(np.flatnonzero(label == number), here.sum())
    return partners
