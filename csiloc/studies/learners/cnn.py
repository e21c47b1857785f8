"""A convolutional network on real and imaginary parts: what the first paper compares itself with."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from csiloc.estimators.base import Blocks, Context, Prediction
from csiloc.estimators.neural.mlp import DenseRegressor, forward, learning_curves

CONVOLUTIONS, FILTERS, KERNEL, STRIDE = 3, 64, 4, 2
ROWS_AT_ONCE = 1024


class CNN(DenseRegressor):
    """Strided convolutions along the subcarriers of `RealImaginary`, then dense layers."""

    antennas: int = field(kw_only=True)
    gain_: float = field(init=False)
    filters_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from csiloc.estimators.neural import descent

        self.gain_ = 1 / (float(blocks[0].std(dtype=float)) or 1.0)
        inputs = descent.tensor(self._sequences(blocks[0]))
        rng = np.random.default_rng(self.seed)
        filters, (_, length, depth) = [], inputs.shape
        for _ in range(CONVOLUTIONS):
            kernel = min(KERNEL, length)
            filters += descent.dense_layers([depth * kernel, FILTERS], rng)
            length, depth = (length - kernel) // STRIDE + 1, FILTERS

        def encode(rows: Any) -> Any:
            values = inputs[rows]
            for number in range(0, len(filters), 2):
                patches = values.unfold(1, min(KERNEL, values.shape[1]), STRIDE).flatten(2)
                values = descent.forward(filters[number : number + 2], patches).relu_()
            return values.flatten(1)

        dense, epochs = self._descent(filters, encode, length * depth, targets, rng)

        def keep() -> None:
            self.filters_, self.weights_ = descent.arrays(filters), descent.arrays(dense)

        self.curves_ = learning_curves(self, epochs, keep, context)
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
        return self._position(values.reshape(len(values), -1))
