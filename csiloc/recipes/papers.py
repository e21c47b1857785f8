"""The two papers' recipes, and plain nearest neighbours."""

from collections import Counter

from xxhash import xxh32_intdigest

from csiloc.estimators.neighbours.knn import NearestNeighbours
from csiloc.estimators.neural.mlp import MLP
from csiloc.features.base import Feature
from csiloc.features.sweeps import hybrids
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.recipe import Recipe, stages
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import Rehearsal
from csiloc.settings import MemberSettings

ENOUGH_UNITS = 500
ROUTER_COMPONENTS = 96
"""Naming the environment needs few axes, and its time per sample grows with them."""


def knn_spec(
    name: str, site: str | None, features: tuple[Feature, ...], neighbours: tuple[int, ...], data: Dataset
) -> MemberSpec:
    """A kNN whose k is chosen out of fold, on as many folds as it takes to see enough units."""
    rehearsal = Rehearsal.covering(ENOUGH_UNITS, data, site)
    learner = NearestNeighbours(components=ROUTER_COMPONENTS if site is None else None)
    return MemberSpec(name, site, features, learner, rehearsal, takes_back=True, neighbours=tuple(sorted(neighbours)))


class Knn(Recipe):
    """Nearest neighbours on slopes."""

    def members(self, data: Dataset) -> list[MemberSpec]:
        features = (self.slopes(data.layout),)
        return [knn_spec("knn slopes", site, features, self.settings.knn.neighbours, data) for site in stages(data)]


class SlopeEnsemble(Recipe):
    """Sobehy, Renault and Mühlethaler's MLPs on slopes. With several environments, a kNN first names one."""

    def members(self, data: Dataset) -> list[MemberSpec]:
        router = [spec for spec in Knn(self.settings).members(data) if spec.site is None]
        specs, repeats = [], Counter[MemberSettings]()
        for member in self.settings.slope_ensemble.members:
            repeats[member] += 1
            specs += [self._mlp(member, repeats[member], site, data) for site in data.sites]
        return router + specs

    def _mlp(self, member: MemberSettings, repeat: int, site: str, data: Dataset) -> MemberSpec:
        options = self.settings.slope_ensemble
        # Name and seed come from the member's own settings, so adding another changes neither.
        name = f"mlp {member.layers}x{member.width} lr {member.learning_rate:g} aug {member.augmentation:g}"
        marks = {"fold": member.fold, "seed": member.seed, "copy": repeat if repeat > 1 else None}
        name += "".join(f" {mark} {value}" for mark, value in marks.items() if value)
        seed = xxh32_intdigest(f"{name} {self.settings.seed}".encode())
        return MemberSpec(
            name,
            site,
            (self.slopes(data.layout),),
            MLP(member.layers, member.width, member.learning_rate, options.epochs, options.batch_sizes, seed),
            Rehearsal(without=member.fold),
            augmentation=member.augmentation,
            label_noise=options.label_noise,
            seed=seed,
        )


class Cascade(Recipe):
    """AlHajri, Ali and Shubair's kNNs: each stage keeps the feature combination that validates best."""

    def members(self, data: Dataset) -> list[MemberSpec]:
        options = self.settings.cascade
        return [
            knn_spec(f"knn {name}", site, features, options.neighbours, data)
            for site in stages(data)
            for name, features in hybrids(options.scalars).items()
        ]

    def keep(self, candidates: list[Fitted], data: Dataset) -> list[Fitted]:
        return [min(candidates, key=lambda fitted: fitted.score)]
