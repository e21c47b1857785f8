"""The multilayer perceptron of Sobehy, Renault and Mühlethaler (2019)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.projection import Projection

if TYPE_CHECKING:
    from torch import Tensor

CURVE_ROWS = 256


def forward(layers: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """A trained ReLU network, in NumPy."""
    for number in range(0, len(layers), 2):
        if number:
            np.maximum(inputs, 0, out=inputs)
        inputs = inputs @ layers[number].T
        inputs += layers[number + 1]
    return inputs


def learning_curves(
    estimator: Estimator, epochs: Iterable[float], keep: Callable[[], None], context: Context | None
) -> dict[str, list[float]]:
    """Run the epochs, which yield their training errors. `keep` hands the weights so far to the estimator."""
    curves = defaultdict(list)
    for error in epochs:
        keep()
        curves["train_error_m"].append(error)
        if validation := context and context.validation:
            rows = slice(None, None, 1 + len(validation[1]) // CURVE_ROWS)
            estimate = estimator.predict([block[rows] for block in validation[0]]).estimate
            curves["validation_error_m"].append(float(distance(estimate, validation[1][rows]).mean()))
    return dict(curves)


class DenseRegressor(Estimator):
    """A network that ends in dense layers, and regresses the position by minimising the mean distance.

    The epochs are shared equally between the `batch_sizes`. The learning rate falls to zero over the last third.
    """

    uses_torch = True

    layers: int = 5
    width: int = 512
    learning_rate: float = 5e-4
    epochs: int = 100
    batch_sizes: tuple[int, ...] = (128, 256, 512, 1024, 2048)
    seed: int = 0
    centre_: np.ndarray = field(init=False)
    scale_: float = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def _descent(
        self,
        front: list["Tensor"],
        encode: Callable[["Tensor"], "Tensor"],
        width: int,
        targets: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[list["Tensor"], Iterable[float]]:
        """The dense layers, and the epochs that train them, each of which yields its mean error.

        `encode` gives the `width` inputs of those layers for some row numbers. Its own parameters are `front`.
        """
        from csiloc.estimators.neural import descent

        self.centre_ = targets.mean(0)
        self.scale_ = float(np.sqrt(targets.var(0).mean())) or 1.0
        scaled = descent.tensor((targets - self.centre_) / self.scale_)
        dense = descent.dense_layers([width, *[self.width] * self.layers, targets.shape[1]], rng)
        losses = descent.descend(
            front + dense,
            lambda rows: descent.mean_distance(descent.forward(dense, encode(rows)), scaled[rows]),
            len(targets),
            [self.batch_sizes[epoch * len(self.batch_sizes) // self.epochs] for epoch in range(self.epochs)],
            lambda done: self.learning_rate * min(1, 3 * (1 - done)),
            rng,
        )
        return dense, (loss * self.scale_ for loss in losses)

    def _position(self, encoded: np.ndarray) -> np.ndarray:
        return np.asarray(forward(self.weights_, encoded) * self.scale_ + self.centre_)


class MLP(DenseRegressor):
    projection_: Projection = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from csiloc.estimators.neural import descent

        self.projection_ = Projection().fit(blocks)
        inputs, rng = descent.network_inputs(self.projection_.transform(blocks)), np.random.default_rng(self.seed)
        dense, epochs = self._descent([], lambda rows: inputs.index_select(0, rows), inputs.shape[1], targets, rng)

        def keep() -> None:
            self.weights_ = descent.arrays(dense)

        self.curves_ = learning_curves(self, epochs, keep, context)
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        return Prediction.at(self._position(self.projection_.transform(blocks)))
