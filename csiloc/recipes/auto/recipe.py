"""Which kind of survey each task has, and so which members it gets."""

from csiloc.estimators.custom import build
from csiloc.recipes.auto import coarse, dense, scans
from csiloc.recipes.auto.common import zones_follow_position
from csiloc.recipes.stage import Stage, Workspace
from csiloc.selection.dataset import ENVIRONMENT, ZONE

FEW_PLACES = 300
"""Up to this many places, screening would pick features by chance, and members are averaged instead."""
FEW_MODELLED_PLACES = 100
"""The same where a physical model explains the survey: its places are then close enough for matching to work."""


def auto(work: Workspace) -> list[Stage]:
    data = work.data
    for candidate in work.settings.auto.candidates:
        build(candidate.path, candidate.params)
    families = dense.ChannelFeatures.suited_to(work) if data.layout.has_channels else None
    stages = []
    for task in data.tasks:
        if task == ZONE and zones_follow_position(data):
            stages.append(Stage(task, []))
        elif families is None:
            stages.append(scans.stage(work, task))
        else:
            physical = {} if task.classifies else dense.physical_members(work, task, families)
            if task == ENVIRONMENT or data.places(task) > (FEW_MODELLED_PLACES if physical else FEW_PLACES):
                stages.append(dense.stage(work, task, families, physical))
            else:
                stages.append(coarse.stage(work, task, families, physical))
    return stages
