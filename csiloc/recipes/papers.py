"""The two papers' recipes, and plain nearest neighbours."""

from collections import Counter
from functools import partial

from xxhash import xxh32_intdigest

from csiloc.ensemble.mixing import Mixer
from csiloc.estimators.neighbours.knn import NearestNeighbours
from csiloc.estimators.neural.mlp import MLP
from csiloc.features.base import Feature
from csiloc.features.levels import Levels
from csiloc.features.slopes import Slopes
from csiloc.features.sweeps import hybrids
from csiloc.layout import Layout
from csiloc.recipes.members import MemberSpec
from csiloc.recipes.stage import OutOfFold, Stage, Workspace, best_member
from csiloc.selection.dataset import Dataset, Task
from csiloc.selection.folds import CrossValidation
from csiloc.settings import MemberSettings, Settings

ENOUGH_UNITS = 500
"""Held-out units that choose k to within a few per cent of error."""
CLASSIFIER_COMPONENTS = 96
"""Classifying needs few axes, and its time per sample grows with them."""


def knn(work: Workspace) -> list[Stage]:
    """Nearest neighbours on slopes."""
    data, settings = work.data, work.settings
    return [mixed_stage(task, [_plain_knn(settings, data, task)], settings) for task in data.tasks]


def slope_ensemble(work: Workspace) -> list[Stage]:
    """Sobehy, Renault and Mühlethaler's MLPs on slopes (2019). kNNs classify the environment and the zone."""
    data, settings = work.data, work.settings
    return [
        mixed_stage(
            task, [_plain_knn(settings, data, task)] if task.classifies else networks(settings, data, task), settings
        )
        for task in data.tasks
    ]


def cascade(work: Workspace) -> list[Stage]:
    """AlHajri, Ali and Shubair's kNNs (2019): each stage keeps the feature combination that validates best."""
    return [
        Stage(
            task, list(hybrid_knns(work.settings, work.data, task).values()), best_member, partial(mixer, work.settings)
        )
        for task in work.data.tasks
    ]


def mixed_stage(task: Task, members: list[MemberSpec], settings: Settings) -> Stage:
    return Stage(task, members, combine=partial(mixer, settings))


def mixer(settings: Settings, held: OutOfFold) -> Mixer:
    options = settings.slope_ensemble
    return Mixer.fit(held.predictions, held.true, None if options.mixing == "best" else options.mixing, options.power)


def slopes(settings: Settings, layout: Layout) -> Slopes:
    return Slopes(layout.grid, **settings.slopes.model_dump())


def knn_spec(
    name: str, task: Task, features: tuple[Feature, ...], neighbours: tuple[int, ...], data: Dataset
) -> MemberSpec:
    """A kNN whose k is chosen out of fold, on as many folds as it takes to see enough units."""
    validation = CrossValidation.covering(ENOUGH_UNITS, data, task)
    estimator = NearestNeighbours(components=CLASSIFIER_COMPONENTS if task.classifies else None)
    return MemberSpec(name, task, features, estimator, validation, refit=True, neighbours=tuple(sorted(neighbours)))


def hybrid_knns(settings: Settings, data: Dataset, task: Task) -> dict[str, MemberSpec]:
    """The cascade's candidates, by feature combination. Signal strength alone is its RSS feature."""
    options = settings.cascade
    combinations = hybrids(options.scalars) if data.layout.has_channels else {"RSS": (Levels(),)}
    return {name: knn_spec(f"knn {name}", task, each, options.neighbours, data) for name, each in combinations.items()}


def networks(settings: Settings, data: Dataset, task: Task) -> list[MemberSpec]:
    """The slope ensemble's members."""
    options, specs, repeats = settings.slope_ensemble, [], Counter[MemberSettings]()
    for member in options.members:
        repeats[member] += 1
        # Name and seed come from the member's own settings, so adding another changes neither.
        name = f"mlp {member.layers}x{member.width} lr {member.learning_rate:g} aug {member.augmentation:g}"
        marks = {"fold": member.fold, "seed": member.seed, "copy": repeats[member] if repeats[member] > 1 else None}
        name += "".join(f" {mark} {value}" for mark, value in marks.items() if value)
        seed = xxh32_intdigest(f"{name} {settings.seed}".encode())
        specs.append(
            MemberSpec(
                name,
                task,
                (_plain_feature(settings, data.layout),),
                MLP(member.layers, member.width, member.learning_rate, options.epochs, options.batch_sizes, seed),
                CrossValidation(without=member.fold),
                # The paper's augmentation scatters a spectrum, which a scan does not have.
                augmentation=member.augmentation * data.layout.has_channels,
                label_noise=options.label_noise,
                seed=seed,
            )
        )
    return specs


def _plain_feature(settings: Settings, layout: Layout) -> Feature:
    return slopes(settings, layout) if layout.has_channels else Levels()


def _plain_knn(settings: Settings, data: Dataset, task: Task) -> MemberSpec:
    feature = _plain_feature(settings, data.layout)
    return knn_spec(f"knn {type(feature).__name__.lower()}", task, (feature,), settings.knn.neighbours, data)
