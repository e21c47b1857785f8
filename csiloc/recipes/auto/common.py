"""What `auto` does for every kind of survey."""

from dataclasses import dataclass

import numpy as np

from csiloc.ensemble.pooling import Pool
from csiloc.estimators.base import Estimator
from csiloc.estimators.custom import CustomEstimator
from csiloc.estimators.floor import tree
from csiloc.features.base import Feature
from csiloc.recipes.members import MemberSpec
from csiloc.recipes.stage import OutOfFold, Workspace
from csiloc.selection.dataset import Dataset, Task, locating
from csiloc.selection.folds import CrossValidation
from csiloc.settings import FOLDS

Members = dict[str, tuple[tuple[Feature, ...], Estimator]]
"""Features and an estimator, by the member's name."""


@dataclass(frozen=True)
class Budget:
    """Most folds of a member on a large survey, a network's width and passes over the data, and waves per antenna."""

    folds: int
    width: int
    epochs: int
    waves: int


BUDGETS = {"low": Budget(2, 128, 6, 30), "medium": Budget(4, 256, 14, 72), "high": Budget(FOLDS, 384, 50, 150)}
ENOUGH_UNITS = 400
"""Held-out units that give a member's mean error to within about 5%."""
ZONE_AGREEMENT = 0.8
"""Positions tell the zone if this share of the samples is in the zone of the nearest other sample."""


def budget(work: Workspace) -> Budget:
    return BUDGETS[work.settings.auto.effort]


def specs(work: Workspace, task: Task, members: Members, most_folds: int = FOLDS) -> list[MemberSpec]:
    """Members that are cross-validated, under perturbations too, and then refitted on all available rows."""
    validation = CrossValidation.covering(ENOUGH_UNITS, work.data, task, most_folds, perturbed=True)
    return [MemberSpec(name, task, *member, validation, refit=True) for name, member in members.items()]


def own_members(work: Workspace, features: tuple[Feature, ...]) -> Members:
    """The user's regressors, and transformers of features."""
    return {
        f"{each.path.rpartition('.')[2]} {number}": (
            features,
            CustomEstimator(each.path, each.params, work.settings.seed),
        )
        for number, each in enumerate(work.settings.auto.candidates, 1)
        if each.input == "features"
    }


def pool(held: OutOfFold) -> Pool:
    return Pool.fit(held.predictions, held.true, held.importance, held.units)


def zones_follow_position(data: Dataset) -> bool:
    """False where there are no positions, or where zones lie over each other, as floors do with positions in 2-D."""
    agrees = []
    for task in map(locating, data.sites):
        rows = data.rows(task)
        rows = rows[np.unique(np.column_stack([data.split.place[rows], data.zone[rows]]), axis=0, return_index=True)[1]]
        position, zone = data.targets(task, rows), data.zone[rows]
        if len(np.unique(zone)) == len(rows) == data.places(task):
            agrees.append(np.ones(len(rows), bool))
        else:
            agrees.append((zone[tree(position).query(position, 2)[1]] == zone[:, None]).all(1))
    return bool(agrees) and np.concatenate(agrees).mean() >= ZONE_AGREEMENT


def levels_are_logged(work: Workspace) -> bool:
    """Whether most of the training channels came with a signal strength."""
    if work.survey.rssi is None:
        return False
    rows, valid = work.data.split.available, work.survey.valid
    logged = np.isfinite(work.survey.rssi[rows])
    return bool((logged if valid is None else logged[valid[rows]]).mean() > 0.5)
