"""Networks that learn what changes slowly over the floor, and so reach into regions that the survey left out.

Each is trained with mixup (Zhang et al., 2018) of samples from some way apart. Mixing scrambles the fading, which
varies within a wavelength and would otherwise be memorised, but keeps the paths' angles, delays and strengths.
"""

from collections.abc import Callable
from dataclasses import field
from math import ceil
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neural.mlp import forward, learning_curves
from csiloc.estimators.projection import Projection
from csiloc.estimators.snapshots import Whitener

if TYPE_CHECKING:
    from torch import Generator, Tensor

BATCH = 128
PARTNERS = 24
"""Samples that each one may be mixed with. They are drawn once, since a search for every batch would be slow."""
PEAK_RATE, WEIGHT_DECAY = 4e-3, 0.05
"""The learning rate rises over the first tenth of the steps, and then falls to zero."""
LOST_ARRAYS = 0.1
"""The chance that an array is dropped from a training sample, so that the network leans on none."""
MEAN_BEAM = 0.9
"""The mean magnitude of a unit complex Gaussian. Taking it off centres the dense layers' input."""
FEATURE_NOISE = 0.2
"""Added to features of unit variance, so that the network cannot tell samples apart by their own noise."""


class _MixupNetwork(Estimator):
    """`reach` is how far apart mixed samples lie, as a share of the floor's size."""

    uses_torch = True

    arrays: int = 1
    width: int = 256
    steps: int = 1500
    reach: float = 0.06
    seed: int = 0
    centre_: np.ndarray = field(init=False)
    scale_: float = field(init=False)
    front_: list[np.ndarray] = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        """The dense layers' input width, the parameters before them, and the mixup.

        The mixup takes (batch, 2) rows, and gives the dense layers' input and each row's (batch, 2) share.
        """
        raise NotImplementedError

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        raise NotImplementedError

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        import torch

        from csiloc.estimators.neural import descent

        rng, generator = np.random.default_rng(self.seed), descent.generator(self.seed)
        self.centre_, self.scale_ = targets.mean(0), floor.floor_size(targets) / 3
        scaled = descent.tensor((targets - self.centre_) / self.scale_)
        nearby = floor.scattered(targets, self.reach * floor.floor_size(targets), PARTNERS, rng)
        partners = descent.tensor(floor.tree(targets + 1e-5 * rng.standard_normal(targets.shape)).query(nearby)[1])
        inputs, front, mixup = self._prepare(blocks, rng, generator)
        layers = descent.dense_layers([inputs, self.width, self.width, targets.shape[1]], rng)

        def loss(rows: "Tensor") -> "Tensor":
            pick = torch.randint(PARTNERS, rows.shape, generator=generator, device=rows.device)
            pairs = torch.stack([rows, partners[rows, pick]], 1)
            mixed, shares = mixup(pairs)
            return descent.mean_distance(descent.forward(layers, mixed), (scaled[pairs] * shares[..., None]).sum(1))

        def keep() -> None:
            self.front_, self.weights_ = descent.arrays(front), descent.arrays(layers)

        epochs = max(ceil(self.steps / ceil(len(targets) / BATCH)), 3)
        losses = descent.descend(
            front + layers,
            loss,
            len(targets),
            [BATCH] * epochs,
            lambda done: PEAK_RATE * min(10 * done, 1 - done),
            rng,
            WEIGHT_DECAY,
        )
        self.curves_ = learning_curves(self, (loss * self.scale_ for loss in losses), keep, context)
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        return Prediction.at(forward(self.weights_, self._inputs(blocks)) * self.scale_ + self.centre_)


class BeamMLP(_MixupNetwork):
    """Takes `Legendre`. Its first layer is the magnitude of learned beams in angle and delay, whatever the phase."""

    whitener_: Whitener = field(init=False)

    def _snapshots(self, blocks: Blocks) -> np.ndarray:
        return self.whitener_.transform(blocks[0])

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        import torch

        from csiloc.estimators.neural import descent

        self.whitener_ = Whitener.fit(blocks[0], self.arrays, max(96 // self.arrays, 16), 0.5)
        snapshots = descent.tensor(self._snapshots(blocks))
        size, count = snapshots.shape[-1], max(3 * self.width // (2 * self.arrays), 16)
        beams = descent.tensor(rng.normal(0, (2 * size) ** -0.5, (2, self.arrays, size, count))).requires_grad_()

        def mixup(pairs: "Tensor") -> "tuple[Tensor, Tensor]":
            gains = torch.randn(pairs.shape, dtype=torch.cfloat, generator=generator, device=pairs.device)
            mixed = torch.view_as_real((snapshots[:, pairs] * gains[..., None]).sum(2))
            mixed = torch.cat([mixed[..., 0], mixed[..., 1]], -1)
            mixed = mixed * (size**0.5 / (mixed.norm(dim=-1, keepdim=True) + 1e-9))
            if self.arrays > 1:
                mixed = mixed * (
                    torch.rand((*mixed.shape[:2], 1), generator=generator, device=pairs.device) > LOST_ARRAYS
                )
            matrix = torch.cat([torch.cat([beams[0], beams[1]], -1), torch.cat([-beams[1], beams[0]], -1)], -2)
            real, imaginary = (mixed @ matrix).square().chunk(2, -1)
            power = gains.abs().square()
            return ((real + imaginary + 1e-3).sqrt() - MEAN_BEAM).transpose(0, 1).flatten(1), power / power.sum(
                1, keepdim=True
            )

        return self.arrays * count, [beams], mixup

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        snapshots, (real, imaginary) = self._snapshots(blocks), self.front_[0]
        power = np.square(np.abs(snapshots @ (real + 1j * imaginary))) * snapshots.shape[-1]
        return np.asarray(np.sqrt(power + 1e-3) - MEAN_BEAM).swapaxes(0, 1).reshape(len(blocks[0]), -1)


class MixupMLP(_MixupNetwork):
    """Takes any real features."""

    projection_: Projection = field(init=False)

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        import torch

        from csiloc.estimators.neural import descent

        self.projection_ = Projection(self.width, 0.5).fit(blocks)
        vectors = descent.tensor(self._inputs(blocks))

        def mixup(pairs: "Tensor") -> "tuple[Tensor, Tensor]":
            share = torch.rand(len(pairs), generator=generator, device=pairs.device).square() / 2
            shares = torch.stack([1 - share, share], 1)
            mixed = (vectors[pairs] * shares[..., None]).sum(1)
            return mixed + FEATURE_NOISE * torch.randn(mixed.shape, generator=generator, device=pairs.device), shares

        return vectors.shape[1], [], mixup

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        return self.projection_.transform(blocks)
