"""A convolutional network on real and imaginary parts: what the first paper compares itself with."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neural.mlp import forward, learning_curves

CONVOLUTIONS, FILTERS, KERNEL, STRIDE = 3, 64, 4, 2
ROWS_AT_ONCE = 1024


class CNN(Estimator):
    """Strided convolutions along the subcarriers of `RealImaginary`, then dense layers. It trains as `MLP` does."""

    uses_torch = True

    antennas: int
    layers: int = 5
    width: int = 512
    learning_rate: float = 5e-4
    epochs: int = 100
    batch_sizes: tuple[int, ...] = (128, 256, 512, 1024, 2048)
    seed: int = 0
    gain_: float = field(init=False)
    centre_: np.ndarray = field(init=False)
    scale_: float = field(init=False)
    filters_: list[np.ndarray] = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from csiloc.estimators.neural import descent

        self.gain_ = 1 / (float(blocks[0].std(dtype=float)) or 1.0)
        self.centre_ = targets.mean(0)
        self.scale_ = float(np.sqrt(targets.var(0).mean())) or 1.0
        inputs = descent.tensor(self._sequences(blocks[0]))
        scaled = descent.tensor((targets - self.centre_) / self.scale_)
        rng = np.random.default_rng(self.seed)
        filters, (_, length, depth) = [], inputs.shape
        for _ in range(CONVOLUTIONS):
            kernel = min(KERNEL, length)
            filters += descent.dense_layers([depth * kernel, FILTERS], rng)
            length, depth = (length - kernel) // STRIDE + 1, FILTERS
        dense = descent.dense_layers([length * depth, *[self.width] * self.layers, targets.shape[1]], rng)

        def batch_loss(rows: Any) -> Any:
            values = inputs[rows]
            for number in range(0, len(filters), 2):
                patches = values.unfold(1, min(KERNEL, values.shape[1]), STRIDE).flatten(2)
                values = descent.forward(filters[number : number + 2], patches).relu_()
            return descent.mean_distance(descent.forward(dense, values.flatten(1)), scaled[rows])

        epochs = descent.descend(
            filters + dense,
            batch_loss,
            len(inputs),
            [self.batch_sizes[epoch * len(self.batch_sizes) // self.epochs] for epoch in range(self.epochs)],
            lambda done: self.learning_rate * min(1, 3 * (1 - done)),
            rng,
        )

        def keep() -> None:
            self.filters_, self.weights_ = descent.arrays(filters), descent.arrays(dense)

        self.curves_ = learning_curves(self, (loss * self.scale_ for loss in epochs), keep, context)
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        batches = np.array_split(blocks[0], 1 + len(blocks[0]) // ROWS_AT_ONCE)
        return Prediction.at(np.concatenate([self._locate(batch) for batch in batches]))

    def _sequences(self, block: np.ndarray) -> np.ndarray:
        """(samples, subcarriers, 2 x antennas)."""
        values = block.reshape(len(block), self.antennas, -1, 2).swapaxes(1, 2)
        return values.reshape(*values.shape[:2], -1) * np.float32(self.gain_)

    def _locate(self, block: np.ndarray) -> np.ndarray:
        values = self._sequences(block)
        for number in range(0, len(self.filters_), 2):
            patches = sliding_window_view(values, min(KERNEL, values.shape[1]), axis=1)[:, ::STRIDE]
            flat = patches.reshape(len(values) * patches.shape[1], -1)
            values = forward(self.filters_[number : number + 2], flat).clip(0).reshape(len(values), -1, FILTERS)
        return np.asarray(forward(self.weights_, values.reshape(len(values), -1)) * self.scale_ + self.centre_)
