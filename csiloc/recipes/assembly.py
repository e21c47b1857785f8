"""From fitted members to a calibrated model, and to an estimate of its error that none of its choices has seen.

That estimate is cross-fitted (Chernozhukov et al., 2018): each part of the held-out rows is predicted by a model whose
members were selected, combined and calibrated on the other parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from csiloc.ensemble.stacking import Stacker
from csiloc.estimators.base import Prediction, distance
from csiloc.inference.classifier import Classifier, ZoneMap
from csiloc.inference.model import HeldOutRecord, Model
from csiloc.inference.posterior import Posterior
from csiloc.inference.site import EarlyExit, Site
from csiloc.places import means, thinned
from csiloc.recipes.calibration import (
    calibrate,
    errors_to_cover,
    fit_bursts,
    fit_classifier,
    fit_novelty,
    reaches_into_regions,
)
from csiloc.recipes.held_out import HeldOut, rows_held_by_all
from csiloc.recipes.members import Fitted
from csiloc.recipes.notes import member_notes
from csiloc.recipes.papers import mixed_stage
from csiloc.recipes.stage import OutOfFold, Stage
from csiloc.selection.dataset import ENVIRONMENT, ZONE, Dataset, Task
from csiloc.selection.folds import Case
from csiloc.settings import Settings
from csiloc.uncertainty.conformal import ErrorScale
from csiloc.uncertainty.novelty import NoveltyDetector

ROUTER_MAJORITY = 0.6
"""A position is unreliable when its environment got less of the vote than this."""
EARLY_EXIT_LOSS = 1.02
"""The most that answering with the best member alone may multiply the error by."""
EARLY_EXIT_SHARES = (0.95, 0.9, 0.8, 0.6, 0.4)
EARLY_EXIT_EVIDENCE = 40
GAIN_TOLERANCE = 1.25
"""A member whose uncertainty grows by more than this factor at another gain depends on the level."""
MOST_CALIBRATING_ROWS = 4000


@dataclass(eq=False)
class Assembly:
    """A model; its members by task; and the cross-fitted posterior of the held-out `rows`."""

    model: Model
    kept: dict[Task, OutOfFold]
    rows: np.ndarray
    posterior: Posterior
    notes: dict[str, dict[str, Any]]


def combine(stages: Sequence[Stage], fitted: Sequence[Fitted], data: Dataset, detect_novelty: bool = True) -> Assembly:
    builder = _Builder(stages, fitted, data, detect_novelty)
    model, kept = builder.build(None)
    rows = rows_held_by_all(fitted, data)
    part = data.split.part[rows]
    models = {number: builder.build(number)[0] for number in np.unique(part).tolist()}

    def cross_fitted() -> Posterior:
        masks = {number: part == number for number in models}
        posteriors = [models[number].infer(builder.held_out(rows[mask])) for number, mask in masks.items()]
        return Posterior.joined(posteriors, [np.flatnonzero(mask) for mask in masks.values()])

    uncalibrated = cross_fitted()
    calibrate(model, uncalibrated, rows, data)
    for number, each in models.items():
        others = part != number if len(models) > 1 else part == number
        calibrate(each, uncalibrated[others], rows[others], data)
    posterior = cross_fitted()
    model.bursts = fit_bursts(model, posterior, rows, data)
    order = np.argsort(data.ids[rows])
    zone = posterior.zone.argmax(1) if model.zones else np.zeros(len(rows), int)
    model.held_out = HeldOutRecord(data.ids[rows][order], posterior.estimate[order], zone[order], data.split.unit_name)
    notes = {title: note for stage in stages for title, note in stage.notes.items()}
    return Assembly(model, kept, rows, posterior, notes | member_notes(model, kept, fitted))


def alone(fitted: Fitted, data: Dataset) -> Model:
    """One member as a model of its own. It locates as if every sample were in its environment, or only classifies."""
    fitted = replace(fitted, spec=replace(fitted.spec, chosen_by=()))
    stage = mixed_stage(fitted.spec.task, [fitted.spec], Settings())
    return combine([stage], [fitted], data, detect_novelty=False).model


@dataclass(eq=False)
class _Builder:
    stages: Sequence[Stage]
    fitted: Sequence[Fitted]
    data: Dataset
    detect_novelty: bool
    detectors: dict[Fitted, NoveltyDetector] = field(default_factory=dict)
    scores: dict[NoveltyDetector, np.ndarray] = field(default_factory=dict)
    places: dict[Task, np.ndarray] = field(default_factory=dict)

    @cached_property
    def known_ids(self) -> np.ndarray:
        return np.unique(self.data.ids[self.data.split.available])

    def held_out(self, rows: np.ndarray, case: Case = Case.ORDINARY) -> HeldOut:
        return HeldOut(self.data, rows, {each.member: each for each in self.fitted}, self.scores, case)

    def build(self, without: int | None) -> tuple[Model, dict[Task, OutOfFold]]:
        """An uncalibrated model, chosen without the held-out predictions of one part."""
        data, kept, sites = self.data, {}, {}
        for stage in self.stages:
            if candidates := [each for each in self.fitted if each.spec.task == stage.task]:
                # A task whose held-out rows are all in one part has nothing else to choose by.
                parts = data.split.part[candidates[0].held_rows[candidates[0].ordinary]]
                left_out = without if (parts != without).any() else None
                unbiased = [each for each in candidates if each.spec.is_independent_of(left_out)]
                kept[stage.task] = stage.select(OutOfFold(data, unbiased, left_out))
                if not stage.task.classifies:
                    sites[stage.task.environment] = self._site(stage, kept[stage.task])
        router = None
        if ENVIRONMENT in kept:
            members = [each.member for each in kept[ENVIRONMENT].members]
            router = Classifier(members, np.full(len(members), 1 / len(members)), None, ROUTER_MAJORITY)
        environments = data.environments if router else [name for name in sites if data.environments]
        model = Model(data.layout, environments, router, sites, 1.0, self.known_ids)
        if any(stage.task == ZONE for stage in self.stages):
            self._add_zones(model, kept.get(ZONE), without)
            model.zones = data.zones
        elif len(data.zones) == 1:
            model.zones = data.zones
        return model, kept

    def _site(self, stage: Stage, held: OutOfFold) -> Site:
        assert stage.combine is not None
        data, combiner = self.data, stage.combine(held)
        estimate, shares, scores = combiner.combine(held.predictions)
        expected = np.vecdot(shares, np.column_stack([each.spread(estimate) for each in held.predictions]))
        errors = distance(estimate, held.true)
        scale = ErrorScale.fit(scores, errors_to_cover(errors, expected, data), held.units)
        surveyed = data.position[data.rows(stage.task)]
        if stage.task not in self.places:
            self.places[stage.task] = thinned(surveyed)
        lead = _lead(held)
        members, extent = [each.member for each in held.members], np.array([surveyed.min(0), surveyed.max(0)])
        site = Site(members, lead, combiner, scale, extent, data.origin(stage.task), places=self.places[stage.task])
        if isinstance(combiner, Stacker) and len(members) > 1:
            site.early_exit = _early_exit(held.predictions[lead], estimate, held)
        if self.detect_novelty:
            if (leader := held.members[lead]) not in self.detectors:
                reaches = reaches_into_regions(errors, held.case, surveyed)
                detector, scores = fit_novelty(stage.novelty or leader.spec.features, leader, data, reaches)
                self.detectors[leader], self.scores[detector] = detector, scores
            site.novelty = self.detectors[leader]
        return site

    def _add_zones(self, model: Model, held: OutOfFold | None, without: int | None) -> None:
        data, members = self.data, [each.member for each in held.members] if held else []
        known = data.split.available[data.split.part[data.split.available] != without]
        for name, site in model.sites.items():
            own = known[data.environment[known] == data.sites.index(name)]
            place = np.unique(data.split.place[own], return_inverse=True)[1]
            site.zone_map = ZoneMap(means(data.position[own], place), means(data.targets(ZONE, own), place))
        # A zone that lies within one unit is unknown whenever that unit is held out: only revisits can tell of it.
        case = Case.ORDINARY if data.zones_recur.mean() >= 0.5 else Case.REVISIT
        rows = np.intersect1d(rows_held_by_all(self.fitted, data, case), known)
        rows = rows[data.zones_recur[rows] | (case == Case.REVISIT)]
        rows = rows[:: 1 + len(rows) // MOST_CALIBRATING_ROWS]
        votes = [np.empty((0, len(data.zones)))] * (len(members) + bool(model.sites))
        if len(rows):
            samples = self.held_out(rows, case)
            votes = [samples.prediction(member).estimate for member in members]
            votes += [model.zone_votes(samples)] if model.sites else []
        prior = np.bincount(data.zone[known], minlength=len(data.zones)) / len(known)
        model.zoner = fit_classifier(members, votes, data.zone[rows], data.split.unit[rows], prior)


def _lead(held: OutOfFold) -> int:
    """The best member of those to which another gain does not look foreign, since the lead also detects novelty."""

    def rank(prediction: Prediction) -> tuple[bool, float]:
        usual, amplified = (prediction.uncertainty[held.case == case] for case in (Case.ORDINARY, Case.GAIN))
        upset = bool(len(amplified)) and bool(np.median(amplified) > GAIN_TOLERANCE * np.median(usual))
        return upset, float(held.importance @ np.sqrt(distance(prediction.estimate, held.true)))

    return min(range(len(held.members)), key=lambda number: rank(held.predictions[number]))


def _early_exit(lead: Prediction, combined: np.ndarray, held: OutOfFold) -> EarlyExit | None:
    """The widest limit within which held-out samples lose next to nothing, if there is one."""
    alone, together = distance(lead.estimate, held.true), distance(combined, held.true)
    for limit in np.quantile(lead.uncertainty[held.case == Case.ORDINARY], EARLY_EXIT_SHARES).tolist():
        sure = lead.uncertainty < limit
        if sure.sum() >= EARLY_EXIT_EVIDENCE and alone[sure].mean() <= EARLY_EXIT_LOSS * together[sure].mean():
            return EarlyExit(limit, ErrorScale.fit(EarlyExit.scores(lead[sure]), alone[sure], held.units))
    return None
