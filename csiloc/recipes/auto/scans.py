"""`auto` on signal strength alone: three members that err in different ways, pooled."""

import numpy as np

from csiloc.ensemble.pooling import PRIOR_SLOPES, Pool, SoftPool
from csiloc.estimators.scans.matcher import ScanMatcher
from csiloc.estimators.scans.network import STEPS_PER_EPOCH, ScanNetwork
from csiloc.estimators.scans.radio_map import RadioMap
from csiloc.features.levels import Levels
from csiloc.recipes.auto.common import Members, budget, own_members, specs
from csiloc.recipes.stage import OutOfFold, Stage, Workspace
from csiloc.selection.dataset import ZONE, Task
from csiloc.selection.folds import Case
from csiloc.settings import FOLDS

LARGE_SURVEY = 400
"""From this many places, the network trains for all of the effort's epochs."""
EXAMPLES_PER_PLACE, EXAMPLES = 10, (500, 2500)
"""What the matcher learns from, and the range of it."""
SMALL_SURVEY = 200
"""Up to this many places, members are quick to fit and one fold says little, so twice as many folds are used."""
CHANGE_WEIGHT = 8
"""Multiplies the importance of another gain and of lost access points. For scans, other phones and days are usual."""
NETWORK_SHARE, LEARNED_SLOPES = 0.5, 0.5
"""Cross-validation hides a scan's nearest places, and perturbs it in the ways that the network was trained for. That
flatters the network, and says little about a scan beside a surveyed place. So its share is multiplied by the first,
and the slopes go only by the second from their prior. On new scans, this cut the error by 2%."""


def stage(work: Workspace, task: Task) -> Stage:
    data, levels, seed, places = work.data, (Levels(),), work.settings.seed, work.data.places(task)
    classes = len(data.zones if task == ZONE else data.environments) if task.classifies else 0
    # Classes are learned in a fraction of the steps that positions take.
    share = min(np.sqrt(places / LARGE_SURVEY), 1) / (3 if classes else 1)
    steps = max(int(share * STEPS_PER_EPOCH * budget(work).epochs), 2 * STEPS_PER_EPOCH)
    members: Members = {
        "knn levels": (levels, ScanMatcher(int(np.clip(EXAMPLES_PER_PLACE * places, *EXAMPLES)), classes, seed)),
        "mlp levels": (levels, ScanNetwork(3 * budget(work).width // 4, steps, bool(classes), seed)),
    }
    if not classes:
        members["radio map"] = levels, RadioMap(seed)
    folds = min(budget(work).folds * (2 if places <= SMALL_SURVEY else 1), FOLDS)
    return Stage(task, specs(work, task, members | own_members(work, levels), folds), combine=_pool)


def _pool(held: OutOfFold) -> Pool:
    importance = held.importance * np.where(np.isin(held.case, (Case.GAIN, Case.LOST_ARRAY)), CHANGE_WEIGHT, 1)
    pool = SoftPool.fit(held.predictions, held.true, importance, held.units)
    pool.slopes[:, :2] = LEARNED_SLOPES * pool.slopes[:, :2] + (1 - LEARNED_SLOPES) * np.array(PRIOR_SLOPES[:2])
    pool.slopes[[isinstance(each.spec.estimator, ScanNetwork) for each in held.members], 2] += np.log(NETWORK_SHARE)
    return pool
