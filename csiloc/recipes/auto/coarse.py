"""`auto` on channels from few places: too few to screen features by, so fixed, unlike members are pooled.

Half a wavelength from a surveyed place, the fading is new. Some members therefore recognize surveyed places by their
fine detail, and the others locate between them by the few features that change slowly.
"""

import numpy as np

from csiloc.estimators.custom import CustomFeature
from csiloc.estimators.forest import Forest
from csiloc.estimators.places.recognition import KernelClassifier, NearestPlaces
from csiloc.estimators.places.trend_map import TrendMap
from csiloc.features.bands import AntennaLevels, Bands, Selectivity
from csiloc.features.base import Feature
from csiloc.features.legendre import Shape
from csiloc.features.pairs import Coherence, NeighbourPhases, PhaseCurves, Products
from csiloc.recipes.auto.common import Members, own_members, pool, specs
from csiloc.recipes.auto.dense import ChannelFeatures
from csiloc.recipes.stage import OutOfFold, Stage, Workspace
from csiloc.selection.dataset import Task

FEWEST_BANDS, MOST_BANDS, SUBCARRIERS_PER_BAND = 15, 48, 4
"""A room's channel has few independent values in 20 MHz, and averaging over a band takes noise away."""
MOST_VALUES = 1024
"""Bands of all antennas together, as long as each keeps four."""
BANDS_POWER, COHERENCE_POWER = 12.0, 7.0
"""Distances differ less among many values than among few, so their power must be higher to tell as much."""
TREES = 24
"""One for each candidate."""


def stage(work: Workspace, task: Task, offered: ChannelFeatures, physical: Members) -> Stage:
    layout, classes = work.data.layout, task.classifies
    arrays, antennas, _ = layout.shape
    count = np.clip(len(layout.grid) // SUBCARRIERS_PER_BAND, FEWEST_BANDS, MOST_BANDS)
    count = int(min(count, max(MOST_VALUES // (arrays * antennas), 4)))
    bands, selectivity, levels = Bands(count), Selectivity(), AntennaLevels(_levels_are_logged(work))

    # `steady` features outlast another gain and a restart of the card; `locked` ones need the same phase offsets.
    steady: tuple[Feature, ...] = (bands, Bands(count, each_antenna=True), selectivity)
    locked: tuple[Feature, ...] = ()
    coherence: tuple[Feature, ...] = ()
    if layout.is_complex and offered.legendre.terms > 1:
        steady += (Shape(offered.legendre),)
    if layout.is_complex and antennas > 1:
        products = Products(arrays, antennas, (count + 1) // 2)
        steady += (PhaseCurves(products), NeighbourPhases(products, 2), Coherence(products, (2, 4)))
        locked, coherence = (NeighbourPhases(products),), (Coherence(products, (0, 1)),)

    slow = (selectivity, levels, *coherence)
    members: Members = {
        "kernel steady": (steady, KernelClassifier(arrays, classes)),
        "kernel all": ((*steady, levels, *locked), KernelClassifier(arrays, classes)),
        "knn bands": ((bands, levels, *locked), NearestPlaces(arrays, classes, BANDS_POWER)),
        "forest": ((bands, *slow), Forest(TREES, classes=classes, seed=work.settings.seed)),
    }
    if coherence:
        members["knn coherence"] = (*coherence, levels), NearestPlaces(arrays, classes, COHERENCE_POWER)
    if not classes:
        members["trend map"] = slow, TrendMap(arrays)
    for family in offered.families:
        if isinstance(family.feature, CustomFeature):
            members[f"kernel {family.name}"] = (bands, family.feature), KernelClassifier(arrays, classes)
    members |= physical | own_members(work, (bands, *slow))

    def select(held: OutOfFold) -> OutOfFold:
        """A physical model either resolves the fading, and is then far ahead, or is of no use."""
        scored = list(zip(held.members, held.scores, strict=True))
        plain = min(score for each, score in scored if each.spec.name not in physical)
        return held.only(each for each, score in scored if each.spec.name not in physical or score < plain)

    return Stage(task, specs(work, task, members), select, pool, novelty=(bands,))


def _levels_are_logged(work: Workspace) -> bool:
    """Whether most of the training channels came with a signal strength."""
    if not work.data.layout.has_levels or work.survey.rssi is None:
        return False
    rows, valid = work.data.split.available, work.survey.valid
    logged = np.isfinite(work.survey.rssi[rows])
    return bool((logged if valid is None else logged[valid[rows]]).mean() > 0.5)
