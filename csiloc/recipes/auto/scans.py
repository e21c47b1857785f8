"""`auto` on signal strength alone."""

from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.neighbours.knn import NearestNeighbours
from csiloc.features.levels import Levels
from csiloc.recipes.auto.common import Members, own_members, pool, specs
from csiloc.recipes.stage import Stage, Workspace
from csiloc.selection.dataset import Task


def stage(work: Workspace, task: Task) -> Stage:
    levels = (Levels(),)
    members: Members = {
        "knn levels": (levels, NearestNeighbours(8)),
        "kernel levels": (levels, KernelRidge(classes=task.classifies)),
    }
    return Stage(task, specs(work, task, members | own_members(work, levels)), combine=pool)
