"""`auto` on channels from few places: too few to screen features by, so fixed, unlike members are pooled.

Half a wavelength from a surveyed place, the fading is new. Some members therefore recognize surveyed places by their
fine detail, and the others locate between them by the few features that change slowly.
"""

import numpy as np

from csiloc.ensemble.pooling import Pool
from csiloc.estimators.custom import CustomFeature
from csiloc.estimators.forest import Forest
from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.places.recognition import KernelClassifier, NearestPlaces
from csiloc.estimators.places.trend_map import TrendMap
from csiloc.features.bands import AntennaLevels, Bands, Selectivity
from csiloc.features.base import Feature
from csiloc.features.delays import Profile
from csiloc.features.legendre import Shape
from csiloc.features.pairs import Coherence, NeighbourPhases, PhaseCurves, Products
from csiloc.recipes.auto.common import Members, levels_are_logged, own_members, specs
from csiloc.recipes.auto.dense import FEW_ANTENNAS, ChannelFeatures
from csiloc.recipes.stage import OutOfFold, Stage, Workspace
from csiloc.selection.dataset import Task

FEWEST_BANDS, MOST_BANDS, SUBCARRIERS_PER_BAND = 15, 48, 4
"""A room's channel has few independent values in 20 MHz, and averaging over a band takes noise away."""
MOST_VALUES = 1024
"""Bands of all antennas together, as long as each keeps four."""
FEWEST_SUBCARRIERS_FOR_DELAYS = 16
BANDS_POWER, COHERENCE_POWER = 12.0, 7.0
"""Distances differ less among many values than among few, so their power must be higher to tell as much."""
TREND_RIDGE = 3.0
"""So large that a classifier learns what a zone's places share, and not each one's fading."""
TREES = 24
"""One for each candidate."""
FAVOUR = {KernelClassifier: 3.5, KernelRidge: 0.5}
"""Shares of the pool before any evidence, against 1. A survey of one day cannot show that its places will be
recognized on another, so the members that do that best start with half of the pool."""


def stage(work: Workspace, task: Task, offered: ChannelFeatures, physical: Members) -> Stage:
    arrays, antennas, _ = work.data.layout.shape
    count = np.clip(len(work.data.layout.grid) // SUBCARRIERS_PER_BAND, FEWEST_BANDS, MOST_BANDS)
    bands = Bands(int(min(count, max(MOST_VALUES // (arrays * antennas), 4))))

    def select(held: OutOfFold) -> OutOfFold:
        """A physical model either resolves the fading, and is then ahead of all others, or is of no use."""
        scored = list(zip(held.members, held.scores, strict=True))
        plain = min(score for each, score in scored if each.spec.name not in physical)
        return held.only(each for each, score in scored if each.spec.name not in physical or score < plain)

    members = _members(work, task.classifies, bands, offered) | physical
    return Stage(task, specs(work, task, members), select, _pool, novelty=(bands,))


def _members(work: Workspace, classes: bool, bands: Bands, offered: ChannelFeatures) -> Members:
    layout, selectivity, levels = work.data.layout, Selectivity(), AntennaLevels(levels_are_logged(work))
    arrays, antennas, _ = layout.shape
    # `steady` features outlast another gain and a restart of the card; `locked` ones need the same phase offsets.
    steady: tuple[Feature, ...] = (bands, bands.clone(each_antenna=True), selectivity)
    locked: tuple[Feature, ...] = ()
    coherence: tuple[Feature, ...] = ()
    if layout.is_complex and offered.legendre.terms > 1:
        steady += (Shape(offered.legendre),)
    if layout.is_complex and antennas > 1:
        products = Products(arrays, antennas, (bands.bands + 1) // 2)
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
    if classes:
        members["kernel trends"] = slow, KernelClassifier(arrays, classes, TREND_RIDGE)
    else:
        members["trend map"] = slow, TrendMap(arrays)
    if not classes and antennas <= FEW_ANTENNAS and len(layout.grid) >= FEWEST_SUBCARRIERS_FOR_DELAYS:
        profile = (Profile.suited_to(work.channels, layout.grid),)
        members["trend map delays"] = profile, TrendMap(arrays)
        members["kernel ridge delays"] = profile, KernelRidge()
    for family in offered.families:
        if isinstance(family.feature, CustomFeature):
            members[f"kernel {family.name}"] = (bands, family.feature), KernelClassifier(arrays, classes)
    return members | own_members(work, (bands, *slow))


def _pool(held: OutOfFold) -> Pool:
    favour = [FAVOUR.get(type(each.spec.estimator), 1.0) for each in held.members]
    return Pool.fit(held.predictions, held.true, held.importance, held.units, favour)
