"""`auto` on channels from many places: screen the feature families, train unlike members, and stack them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from csiloc.ensemble.stacking import Stacker
from csiloc.estimators.base import Estimator
from csiloc.estimators.custom import CustomFeature
from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.neural.mixup import BATCH, BeamMLP, MixupMLP
from csiloc.estimators.physical.channel_map import ChannelMap
from csiloc.estimators.physical.multipath import MultipathModel
from csiloc.features.bands import AntennaLevels
from csiloc.features.delays import Coherent, Profile
from csiloc.features.legendre import Covariance, Envelope, Legendre, Normalized, Shape
from csiloc.features.sweeps import CTF, RSS
from csiloc.recipes.auto.common import Members, budget, levels_are_logged, own_members, specs
from csiloc.recipes.members import MemberSpec
from csiloc.recipes.papers import slopes
from csiloc.recipes.stage import OutOfFold, Stage, Workspace, best_member
from csiloc.selection.dataset import Task
from csiloc.selection.folds import Case
from csiloc.selection.screening import Family, Screening

FEW_ANTENNAS = 4
"""Up to this many, there is little to compare between antennas, and the families that resolve delays are offered."""
FEWEST_PLACES_FOR_BEAMS, FEWEST_PLACES_FOR_MLP, MOST_PLACES_FOR_KERNEL = 125, 500, 1000
STEPS_PER_EPOCH = (40, 500)
"""The fewest and most: a small survey needs more passes than the budget's, and a huge one fewer."""
BEAM_REACH = 0.09
"""Mixing samples from further apart does better in held-out regions, and worse beside the survey, where kNNs lead."""
MOST_UNEXPLAINED = 0.6
"""A physical model that leaves more of the channel's power unexplained does not describe this survey."""
FEWEST_CHANNEL_VALUES, PROBING_WAVES = 8, 12
WORTH_THE_LEVEL = 0.85
"""Families that depend on levels get a matcher only if they cut its error to this share."""
GAIN_EMPHASIS = 3
"""Stacking must learn to leave the members that use the level when the gain changes, and few samples show it that."""
LEAST_SHARE = 0.3
"""A member is dropped if in no case it gets this much of an equal share of the weight: each costs time to run."""


@dataclass(frozen=True, eq=False)
class ChannelFeatures:
    """The families that suit a survey's channels, and the features that the physical models take.

    levels: further families, each of which is only tried as an addition to the ones that do not use the level.
    """

    legendre: Legendre
    coherent: Coherent | None
    families: list[Family]
    levels: list[Family]

    @classmethod
    def suited_to(cls, work: Workspace) -> "ChannelFeatures":
        layout, channels = work.data.layout, work.channels
        arrays, antennas, _ = layout.shape
        legendre, coherent = Legendre.suited_to(channels, layout.grid), None
        families = [
            Family("normalized envelope", Normalized(Envelope(legendre), arrays)),
            Family("normalized slopes", Normalized(slopes(work.settings, layout), arrays)),
            Family("envelope", Envelope(legendre), uses_level=True),
            Family("slopes", slopes(work.settings, layout), uses_level=True),
            Family("signal strength", RSS(), uses_level=True),
        ]
        if layout.is_complex and antennas > 1:
            families.append(Family("covariance", Covariance(legendre), uses_phase=True))
        if layout.is_complex and legendre.terms > 1:
            families.append(Family("shape", Shape(legendre)))
        if arrays * antennas <= FEW_ANTENNAS and len(layout.grid) >= 16:
            families.append(Family("delay profile", Profile.suited_to(channels, layout.grid), uses_level=True))
            coherent = Coherent.suited_to(channels, layout.grid) if layout.is_complex else None
        if layout.is_complex and arrays * antennas <= FEW_ANTENNAS:
            families.append(Family("raw channel", coherent or CTF(), uses_phase=True, uses_level=True))
        # The arrays' levels against each other outlast a change of the device's gain, but not a lost array.
        levels = [Family("relative envelope", Normalized(Envelope(legendre), 1), uses_level=True)] * (arrays > 1)
        if levels_are_logged(work):
            levels.append(Family("logged level", AntennaLevels(logged=True), uses_level=True))
        own = (each for each in work.settings.auto.candidates if each.input == "channels")
        families += [Family(each.path, CustomFeature(each.path, each.params)) for each in own]
        work.extract([legendre, *(family.feature for family in families + levels)])
        return cls(legendre, coherent, families, levels)


def physical_members(work: Workspace, task: Task, offered: ChannelFeatures) -> Members:
    """Those physical models that explain the survey's channels, which they can only where it is dense enough."""
    data, layout, members = work.data, work.data.layout, Members()
    rows = data.rows(task)
    position = data.targets(task, rows)
    if layout.is_complex and offered.legendre.terms * layout.shape[1] >= FEWEST_CHANNEL_VALUES:
        probe = ChannelMap(layout.shape[0])
        probe.survey(data.blocks((offered.legendre,), rows), position, data.split.place[rows])
        if probe.unexplained_ < MOST_UNEXPLAINED:
            members["channel map"] = (offered.legendre,), probe.clone()
    if offered.coherent and layout.frequency is not None and layout.frequency.min() > 0:
        by_array = np.broadcast_to(layout.frequency, layout.shape[::2])[:, layout.usable] @ offered.coherent.averaging
        paths = MultipathModel(np.repeat(by_array, layout.shape[1], 0), PROBING_WAVES)
        if paths.covers(position):
            paths.explain(data.blocks((offered.coherent,), rows), position)
            if paths.unexplained_ < MOST_UNEXPLAINED:
                members["multipath model"] = (offered.coherent,), paths.clone(waves=budget(work).waves)
    return members


def stage(work: Workspace, task: Task, offered: ChannelFeatures, physical: Members) -> Stage:
    """Where the folds stand in for a test set, each half is screened apart, and scored with the other's choice."""
    chosen: dict[str, MemberSpec] = {}
    for half in (0, 1) if work.data.split.cross_validated else (None,):
        screening = Screening(work.data, task, offered.families, half)
        members = _classifiers(screening) if task.classifies else _locators(work, screening, offered) | physical
        for spec in specs(work, task, members, budget(work).folds):
            before = chosen[spec.name].chosen_by if spec.name in chosen else ()
            chosen[spec.name] = spec if half is None else replace(spec, chosen_by=(*before, half))
    # A kNN's votes are all or nothing, so in a mean of classifiers they would overrule a better member's.
    select = best_member if task.classifies else _useful
    steady = [family for family in offered.families if not family.uses_level]
    novelty = (screening.regression_set(steady)[0].feature,)
    notes = _notes(screening, list(chosen.values()))
    return Stage(task, list(chosen.values()), select, _stacker, novelty, notes)


def _member(kind: str, families: list[Family], estimator: Estimator) -> Members:
    name = f"{kind} {' + '.join(family.name for family in families)}"
    return {name: (tuple(family.feature for family in families), estimator)}


def _classifiers(screening: Screening) -> Members:
    # The kernel is first, so that it wins a tie: it is the quicker, and its votes show how sure it is.
    kernel = _member("kernel", screening.regression_set(screening.families), KernelRidge(classes=True))
    return kernel | _member("knn", screening.matching_set(screening.families), screening.matcher())


def _locators(work: Workspace, screening: Screening, offered: ChannelFeatures) -> Members:
    data, effort, seed = work.data, budget(work), work.settings.seed
    arrays, places = data.layout.shape[0], data.places(screening.task)
    steady = [family for family in offered.families if not family.uses_level]
    matched, smooth = screening.matching_set(steady), screening.regression_set(offered.families)
    members = _member("knn", matched, screening.matcher())
    levelled = [screening.matching_set(offered.families)]
    for family in offered.levels:
        # Data to be located may come without its logged level, so that is never a matcher's only view.
        is_logged = isinstance(family.feature, AntennaLevels)
        levelled.append([*matched, family] if is_logged else screening.matching_set([family, *steady]))
    for families in levelled:
        if screening.matching_error(families) < WORTH_THE_LEVEL * screening.matching_error(matched):
            members |= _member("knn", families, screening.matcher())
    if any(family.uses_phase for family in matched):
        phase_free = [family for family in steady if not family.uses_phase]
        members |= _member("knn", screening.matching_set(phase_free)[:1], screening.matcher())

    steps = effort.epochs * int(np.clip(len(data.rows(screening.task)) / BATCH, *STEPS_PER_EPOCH))
    beams = any(isinstance(family.feature, Covariance) for family in matched + smooth)
    if beams and places > FEWEST_PLACES_FOR_BEAMS:
        members["mlp beams"] = (offered.legendre,), BeamMLP(arrays, effort.width, steps, BEAM_REACH, seed)
    if places > FEWEST_PLACES_FOR_MLP and (not beams or work.settings.auto.effort == "high"):
        members |= _member("mlp", smooth, MixupMLP(arrays, effort.width, steps, seed=seed))
    if places <= MOST_PLACES_FOR_KERNEL:
        members |= _member("kernel", smooth, KernelRidge())
    return members | own_members(work, tuple(family.feature for family in smooth))


def _stacker(held: OutOfFold) -> Stacker:
    importance = held.importance * np.where(held.case == Case.GAIN, GAIN_EMPHASIS, 1)
    return Stacker.fit(held.predictions, held.true, importance, held.units)


def _useful(held: OutOfFold) -> OutOfFold:
    weights = _stacker(held).combine(held.predictions).weights
    most = np.max([weights[held.case == case].mean(0) for case in np.unique(held.case)], 0)
    return held.only(
        fitted for fitted, share in zip(held.members, most, strict=True) if share >= LEAST_SHARE / len(most)
    )


def _notes(screening: Screening, members: list[MemberSpec]) -> dict[str, dict[str, Any]]:
    unit = "wrong_share" if screening.task.classifies else "error_m"
    rows = [
        {
            "family": family.name,
            f"matching_{unit}": screening.matching[family.name],
            f"regression_{unit}": screening.regression[family.name],
            "used": any(family.feature in spec.features for spec in members),
        }
        for family in sorted(screening.families, key=lambda family: screening.matching[family.name])
    ]
    why = (
        "A kNN and a kernel regressor were fitted to a sample of each family, and scored on validation data. "
        "The kNN members take the best family, and the next best ones as long as adding them does not raise the error."
    )
    return {f"Feature families: {screening.task}": {"why": why, "rows": rows}}
