"""`auto` on channels from few places."""

from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.neighbours.matcher import Matcher
from csiloc.recipes.auto.common import Members, own_members, pool, specs
from csiloc.recipes.auto.dense import ChannelFeatures
from csiloc.recipes.stage import Stage, Workspace
from csiloc.selection.dataset import Task


def stage(work: Workspace, task: Task, offered: ChannelFeatures) -> Stage:
    features = tuple(family.feature for family in offered.families if not family.uses_level)
    members: Members = {
        "knn": (features, Matcher(work.data.layout.shape[0], 96, task.classifies)),
        "kernel": (features, KernelRidge(classes=task.classifies)),
    }
    return Stage(task, specs(work, task, members | own_members(work, features)), combine=pool, novelty=features[:1])
