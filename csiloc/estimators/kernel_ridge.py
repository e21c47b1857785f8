"""Kernel ridge regression, for surveys with too few places to train a network on."""

from dataclasses import field
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.projection import Projection
from csiloc.places import means

SHARPNESSES = (0.1, 0.3, 1.0)
RIDGES = (1e-3, 1e-2, 1e-1, 1.0)


def _squared_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Per axis, and halved, so that unrelated samples lie about 1 apart."""
    squares = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T
    return np.asarray(squares.clip(0) / (2 * first.shape[1]))


class KernelRidge(Estimator):
    """A Gaussian kernel, its width and ridge chosen by leaving out one place at a time.

    The left-out errors have a closed form (Rasmussen and Williams, Gaussian Processes for Machine Learning, 5.4.2).

    With `classes`, targets are one-hot rows; otherwise repeats of a position are averaged first.
    """

    components: int = 96
    centres: int = 1000
    classes: bool = False
    projection_: Projection = field(init=False)
    centres_: np.ndarray = field(init=False)
    mean_: np.ndarray = field(init=False)
    sharpness_: float = field(init=False)
    loadings_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        self.projection_ = Projection(self.components).fit(blocks)
        vectors = self.projection_.transform(blocks)
        if not self.classes:
            cell = floor.cells(targets) if context is None else np.unique(context.place, return_inverse=True)[1]
            vectors, targets = means(vectors, cell), means(targets, cell)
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

    def predict(self, blocks: Blocks) -> Prediction:
        gaps = _squared_gaps(self.projection_.transform(blocks), self.centres_)
        prediction = Prediction.at(np.exp(-self.sharpness_ * gaps) @ self.loadings_ + self.mean_)
        prediction.uncertainty = gaps.min(1) + 1e-3
        return prediction
