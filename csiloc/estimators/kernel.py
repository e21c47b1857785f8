"""Kernel ridge regression, for surveys with too few places to train a network on."""

from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Belief, Blocks, Learner
from csiloc.estimators.projection import Projection

SHARPNESSES = (0.1, 0.3, 1.0)
RIDGES = (1e-3, 1e-2, 1e-1, 1.0)


def _squared_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per axis, and halved, so that unrelated samples lie about 1 apart."""
    squares = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T
    return np.asarray(squares.clip(0) / (2 * first.shape[1]))


class KernelRidge(Learner):
    """A Gaussian kernel, its width and ridge chosen by leaving out one place at a time.

    With `classes`, targets are one-hot rows; otherwise repeats of a position are averaged first.
    """

    def __init__(self, components: int = 96, centres: int = 1000, classes: bool = False) -> None:
        self.components = components
        self.centres = centres
        self.classes = classes

    def fit(self, blocks: Blocks, targets: np.ndarray, validation: object = None) -> Self:
        self.projection_ = Projection(self.components).fit(blocks)
        vectors = self.projection_.transform(blocks)
        if not self.classes:
            cell = floor.cells(targets)
            vectors, targets = floor.cell_means(vectors, cell), floor.cell_means(targets, cell)
        kept = np.random.default_rng(0).permutation(len(targets))[: self.centres]
        self.centres_, self.mean_ = vectors[kept], targets[kept].mean(0)
        gaps, best = _squared_gaps(self.centres_, self.centres_).astype(float), np.inf
        for sharpness in SHARPNESSES[-1:] if self.classes else SHARPNESSES:
            power, axes = np.linalg.eigh(np.exp(-sharpness * gaps))
            rotated = axes.T @ (targets[kept] - self.mean_)
            for ridge in RIDGES:
                inverse = 1 / (power.clip(0) + ridge)
                loadings = axes @ (inverse[:, None] * rotated)
                if (error := np.square(loadings / (np.square(axes) @ inverse)[:, None]).mean()) < best:
                    best, self.sharpness_, self.loadings_ = error, sharpness, loadings.astype(np.float32)
        return self

    def believe(self, blocks: Blocks) -> Belief:
        gaps = _squared_gaps(self.projection_.transform(blocks), self.centres_)
        belief = Belief.at(np.exp(-self.sharpness_ * gaps) @ self.loadings_ + self.mean_)
        belief.doubt = gaps.min(1) + 1e-3
        return belief
