"""A network that learns from endless variations of the surveyed scans, and so copes with other phones and days."""

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neural.mlp import forward, learning_curves
from csiloc.estimators.scans.radio_map import RadioMap
from csiloc.estimators.scans.readings import Reception, perturbed

if TYPE_CHECKING:
    from torch import Tensor

BATCH, STEPS_PER_EPOCH = 128, 100
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.05
MOST_ACCESS_POINTS = 1000
TYPICAL_DB = 30
"""A strong reading's height above the sensitivity."""
MOST_CELLS, PARTNERS = 1500, 12
"""A scan is mixed with one from any of so many nearest cells, its own included."""
MAP_SHARE = 0.5
"""Of each batch, drawn from the radio map, which fills the floor between the surveyed places."""
ERROR_WEIGHT = 0.02
"""Of the loss on the predicted error: small, so that the position gets the network's capacity."""
ANGLES = np.arange(6) * np.pi / 3
RING = np.vstack([np.zeros(3), 1.3 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])], dtype=np.float32)
RING_WEIGHTS = np.array([0.25, *[0.125] * 6], np.float32)
"""Candidates around the estimate, in predicted errors. Their mean distance from it is about one."""

Draw = Callable[[], tuple[np.ndarray, np.ndarray]]


def _inputs(strengths: np.ndarray) -> np.ndarray:
    """Squares, since strong readings tell most, at a common length, which takes out much of a phone's own gain.

    The last value is the logarithm of their own length: with a few beacons, that is needed too.
    """
    squares = np.square(strengths / TYPICAL_DB)
    length = np.sqrt(np.vecdot(squares, squares))[:, None] + 0.1
    return np.hstack([squares * (3 / length), np.log(length) - 0.5])


class ScanNetwork(Estimator):
    """Regresses the position and the size of its error or, with `classes`, gives each class a probability."""

    uses_torch = True

    width: int = 192
    steps: int = 2000
    classes: bool = False
    seed: int = 0
    reception_: Reception = field(init=False)
    centre_: np.ndarray = field(init=False)
    scale_: float = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from torch.nn.functional import cross_entropy

        from csiloc.estimators.neural import descent

        rng = np.random.default_rng(self.seed)
        self.reception_ = Reception.of(blocks[0], MOST_ACCESS_POINTS)
        self.centre_, self.scale_ = targets.mean(0), float(targets.std(0).max()) or 1.0
        draw = (self._labelled_scans if self.classes else self._mixed_scans)(blocks[0], targets, context, rng)
        sizes = [len(self.reception_.columns) + 1, self.width, self.width, targets.shape[1] + (not self.classes)]
        layers = descent.dense_layers(sizes, rng)

        def loss(_: "Tensor") -> "Tensor":
            scans, true = draw()
            # Mild changes too, or classes that differ by a few decibels would blur into one.
            severity = rng.random(BATCH) if self.classes else 1.0
            output = descent.forward(layers, descent.tensor(_inputs(perturbed(scans, rng, severity))))
            if self.classes:
                return cross_entropy(output, descent.tensor(true))
            offset = output[:, :-1] - descent.tensor((true - self.centre_) / self.scale_)
            error = offset.square().sum(1).add(1e-8).sqrt()
            return (error + ERROR_WEIGHT * (output[:, -1] - error.detach().log()).abs()).mean()

        def rate(done: float) -> float:
            return LEARNING_RATE * min(10 * done, 1 - done)

        def keep() -> None:
            self.weights_ = descent.arrays(layers)

        epochs = [BATCH] * max(self.steps // STEPS_PER_EPOCH, 1)
        losses = descent.descend(layers, loss, BATCH * STEPS_PER_EPOCH, epochs, rate, rng, WEIGHT_DECAY)
        self.curves_ = learning_curves(self, losses, keep, context)
        # The loss is on made-up scans, and is not in metres.
        del self.curves_["train_error_m"]
        return self

    def _labelled_scans(
        self, levels: np.ndarray, targets: np.ndarray, context: Context | None, rng: np.random.Generator
    ) -> Draw:
        strengths = self.reception_.strengths(levels)

        def draw() -> tuple[np.ndarray, np.ndarray]:
            rows = rng.integers(len(targets), size=BATCH)
            return strengths[rows], targets[rows]

        return draw

    def _mixed_scans(
        self, levels: np.ndarray, targets: np.ndarray, context: Context | None, rng: np.random.Generator
    ) -> Draw:
        """Scans from the radio map, and mixups (Zhang et al., 2018) that take each reading from one of two scans."""
        from csiloc.estimators.scans.storeys import Cells

        radio_map = RadioMap(self.seed).fit([levels.take(self.reception_.columns, axis=1)], targets, context)
        self.reception_.sensitivity = radio_map.reception_.sensitivity
        strengths, cells = self.reception_.strengths(levels), Cells.of(targets, context, MOST_CELLS)
        near, sizes = cells.neighbours(PARTNERS), np.bincount(cells.number)
        by_cell, starts = np.argsort(cells.number, kind="stable"), sizes.cumsum() - sizes
        # Standing long at a place makes it likelier, but not in proportion.
        popularity, mixed = np.sqrt(sizes).cumsum(), round(BATCH * (1 - MAP_SHARE))

        def draw() -> tuple[np.ndarray, np.ndarray]:
            cell = np.searchsorted(popularity, rng.uniform(0, popularity[-1], mixed))
            pair = np.stack([cell, near[cell, rng.integers(near.shape[1], size=mixed)]])
            first, second = by_cell[starts[pair] + rng.integers(sizes[pair])]
            share = rng.integers(128, size=(mixed, 1), dtype=np.uint8)
            swapped = rng.integers(256, size=(mixed, strengths.shape[1]), dtype=np.uint8) < share
            scans, positions = radio_map.draw(BATCH - mixed, rng)
            return (
                np.vstack([np.where(swapped, strengths[second], strengths[first]), scans]),
                np.vstack([targets[first] + share / 256 * (targets[second] - targets[first]), positions]),
            )

        return draw

    def predict(self, blocks: Blocks) -> Prediction:
        output = forward(self.weights_, _inputs(self.reception_.strengths(blocks[0])))
        if self.classes:
            odds = np.exp(output - output.max(1, keepdims=True))
            return Prediction.at(odds / odds.sum(1, keepdims=True))
        estimate, error = output[:, :-1] * self.scale_ + self.centre_, self.scale_ * np.exp(output[:, -1].clip(-20, 3))
        points = estimate[:, None] + error[:, None, None] * RING[:, : estimate.shape[1]]
        return Prediction(estimate, points, np.tile(RING_WEIGHTS, (len(error), 1)), error)
