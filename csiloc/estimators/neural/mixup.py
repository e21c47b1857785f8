"""Networks that learn what changes slowly over the floor, and so reach into holes in the survey.

Each is trained on blends of samples from some way apart. Blending scrambles the fading, which varies within a
wavelength and would otherwise be memorised, but keeps the paths' angles, delays and strengths.
"""

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Belief, Blocks, Learner
from csiloc.estimators.neural.mlp import forward, learning_curves
from csiloc.estimators.projection import Projection
from csiloc.estimators.snapshots import Whitener

if TYPE_CHECKING:
    from torch import Generator, Tensor

BATCH = 128
PARTNERS = 24


class _BlendedNetwork(Learner):
    """`reach` is how far apart blended samples lie, as a share of the floor's size."""

    uses_torch = True

    def __init__(
        self, arrays: int = 1, width: int = 256, steps: int = 1500, reach: float = 0.06, seed: int = 0
    ) -> None:
        self.arrays = arrays
        self.width = width
        self.steps = steps
        self.reach = reach
        self.seed = seed

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        """The dense layers' input width, the parameters before them, and the blend.

        The blend takes (batch, 2) rows, and gives the dense layers' input and each row's (batch, 2) share.
        """
        raise NotImplementedError

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        raise NotImplementedError

    def fit(self, blocks: Blocks, targets: np.ndarray, validation: tuple[Blocks, np.ndarray] | None = None) -> Self:
        import torch

        from csiloc.estimators.neural import descent

        rng, generator = np.random.default_rng(self.seed), descent.generator(self.seed)
        self.centre_, self.scale_ = targets.mean(0), floor.floor_size(targets) / 3
        scaled = descent.tensor((targets - self.centre_) / self.scale_)
        nearby = floor.scattered(targets, self.reach * floor.floor_size(targets), PARTNERS, rng)
        partners = descent.tensor(floor.tree(targets + 1e-5 * rng.standard_normal(targets.shape)).query(nearby)[1])
        inputs, front, blend = self._prepare(blocks, rng, generator)
        layers = descent.dense_layers([inputs, self.width, self.width, targets.shape[1]], rng)

        def loss(rows: "Tensor") -> "Tensor":
            pick = torch.randint(PARTNERS, rows.shape, generator=generator, device=rows.device)
            pairs = torch.stack([rows, partners[rows, pick]], 1)
            blended, shares = blend(pairs)
            return descent.mean_distance(descent.forward(layers, blended), (scaled[pairs] * shares[..., None]).sum(1))

        def keep() -> None:
            self.front_, self.weights_ = descent.arrays(front), descent.arrays(layers)

        epochs = max(ceil(self.steps / ceil(len(targets) / BATCH)), 3)
        losses = descent.descend(
            front + layers,
            loss,
            len(targets),
            [BATCH] * epochs,
            lambda done: 4e-3 * min(10 * done, 1 - done),
            rng,
            0.05,
        )
        self.curves_ = learning_curves(self, (loss * self.scale_ for loss in losses), keep, validation)
        return self

    def believe(self, blocks: Blocks) -> Belief:
        return Belief.at(forward(self.weights_, self._inputs(blocks)) * self.scale_ + self.centre_)


class BeamMLP(_BlendedNetwork):
    """Takes `Taps`. Its first layer is the magnitude of learned beams in angle and delay, whatever the phase."""

    def _snapshots(self, blocks: Blocks) -> np.ndarray:
        return self.whitener_.transform(blocks[0])

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        import torch

        from csiloc.estimators.neural import descent

        self.whitener_ = Whitener(blocks[0], self.arrays, max(96 // self.arrays, 16), 0.5)
        snapshots = descent.tensor(self._snapshots(blocks))
        size, count = snapshots.shape[-1], max(3 * self.width // (2 * self.arrays), 16)
        beams = descent.tensor(rng.normal(0, (2 * size) ** -0.5, (2, self.arrays, size, count))).requires_grad_()

        def blend(pairs: "Tensor") -> "tuple[Tensor, Tensor]":
            gains = torch.randn(pairs.shape, dtype=torch.cfloat, generator=generator, device=pairs.device)
            mixed = torch.view_as_real((snapshots[:, pairs] * gains[..., None]).sum(2))
            mixed = torch.cat([mixed[..., 0], mixed[..., 1]], -1)
            mixed = mixed * (size**0.5 / (mixed.norm(dim=-1, keepdim=True) + 1e-9))
            if self.arrays > 1:
                mixed = mixed * (torch.rand((*mixed.shape[:2], 1), generator=generator, device=pairs.device) > 0.1)
            matrix = torch.cat([torch.cat([beams[0], beams[1]], -1), torch.cat([-beams[1], beams[0]], -1)], -2)
            real, imaginary = (mixed @ matrix).square().chunk(2, -1)
            power = gains.abs().square()
            return ((real + imaginary + 1e-3).sqrt() - 0.9).transpose(0, 1).flatten(1), power / power.sum(
                1, keepdim=True
            )

        return self.arrays * count, [beams], blend

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        snapshots, (real, imaginary) = self._snapshots(blocks), self.front_[0]
        power = np.square(np.abs(snapshots @ (real + 1j * imaginary))) * snapshots.shape[-1]
        return np.asarray(np.sqrt(power + 1e-3) - 0.9).swapaxes(0, 1).reshape(len(blocks[0]), -1)


class BlendMLP(_BlendedNetwork):
    """Takes any real features."""

    def _prepare(
        self, blocks: Blocks, rng: np.random.Generator, generator: "Generator"
    ) -> "tuple[int, list[Tensor], Callable[[Tensor], tuple[Tensor, Tensor]]]":
        import torch

        from csiloc.estimators.neural import descent

        self.projection_ = Projection(self.width, 0.5).fit(blocks)
        vectors = descent.tensor(self._inputs(blocks))

        def blend(pairs: "Tensor") -> "tuple[Tensor, Tensor]":
            share = torch.rand(len(pairs), generator=generator, device=pairs.device).square() / 2
            shares = torch.stack([1 - share, share], 1)
            mixed = (vectors[pairs] * shares[..., None]).sum(1)
            return mixed + 0.2 * torch.randn(mixed.shape, generator=generator, device=pairs.device), shares

        return vectors.shape[1], [], blend

    def _inputs(self, blocks: Blocks) -> np.ndarray:
        return self.projection_.transform(blocks)
