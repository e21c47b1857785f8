"""The multilayer perceptron of Sobehy, Renault and Mühlethaler (2019)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.projection import Projection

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


class MLP(Estimator):
    """Regresses the position, minimising the mean distance.

    The epochs are shared equally between the `batch_sizes`. The learning rate falls to zero over the last third.
    """

    uses_torch = True

    layers: int = 5
    width: int = 512
    learning_rate: float = 5e-4
    epochs: int = 100
    batch_sizes: tuple[int, ...] = (128, 256, 512, 1024, 2048)
    seed: int = 0
    projection_: Projection = field(init=False)
    centre_: np.ndarray = field(init=False)
    scale_: float = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from csiloc.estimators.neural import descent

        self.projection_ = Projection().fit(blocks)
        self.centre_ = targets.mean(0)
        self.scale_ = float(np.sqrt(targets.var(0).mean())) or 1.0
        inputs = descent.network_inputs(self.projection_.transform(blocks))
        scaled = descent.tensor((targets - self.centre_) / self.scale_)
        rng = np.random.default_rng(self.seed)
        layers = descent.dense_layers([inputs.shape[1], *[self.width] * self.layers, targets.shape[1]], rng)
        epochs = descent.descend(
            layers,
            lambda rows: descent.mean_distance(descent.forward(layers, inputs.index_select(0, rows)), scaled[rows]),
            len(inputs),
            [self.batch_sizes[epoch * len(self.batch_sizes) // self.epochs] for epoch in range(self.epochs)],
            lambda done: self.learning_rate * min(1, 3 * (1 - done)),
            rng,
        )

        def keep() -> None:
            self.weights_ = descent.arrays(layers)

        self.curves_ = learning_curves(self, (loss * self.scale_ for loss in epochs), keep, context)
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        return Prediction.at(forward(self.weights_, self.projection_.transform(blocks)) * self.scale_ + self.centre_)
