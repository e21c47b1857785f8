"""From fitted members to a calibrated model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csiloc.ensemble.stacking import Gate
from csiloc.errors import CsilocError, listing
from csiloc.estimators.base import Belief, distance
from csiloc.estimators.projection import MOST_ROWS
from csiloc.features.base import Feature
from csiloc.inference.model import Model
from csiloc.inference.site import Member, Shortcut, Site
from csiloc.recipes.members import Fitted, validation_metrics
from csiloc.recipes.recipe import Recipe
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import MOST_HELD, Case, Rehearsal
from csiloc.settings import Settings
from csiloc.uncertainty.confidence import COVERAGE, FALSE_ALARMS, ErrorScale, Guard, conformal_quantile

GROSS_SHARE = 0.1
"""A radius is gross when it exceeds this share of the floor's diagonal, and also `GROSS_FACTOR` usual radii."""
GROSS_FACTOR = 2.0
GUARD_UNITS = 500


def combine(recipe: Recipe, fitted: Sequence[Fitted], data: Dataset) -> tuple[Model, list[Fitted]]:
    """The model, and those of the members that are in it."""
    router = [member for member in fitted if member.spec.site is None]
    router = recipe.keep(router, data) if router else []
    kept = {name: recipe.keep([member for member in fitted if member.spec.site == name], data) for name in data.sites}
    sites = {name: _site(recipe, members, data) for name, members in kept.items()}
    for name, site in sites.items():
        _add_guard(site, recipe.guard_features(kept[name]), kept[name], data)
    model = Model(data.layout, data.environments, [member.member for member in router], sites, 1.0, _seen(data))
    _calibrate(model, kept, _misrouted(router, data), data)
    return model, router + [member for members in kept.values() for member in members]


def alone(fitted: Fitted, data: Dataset) -> Model:
    """One member as a model of its own. It locates as if every sample were in its environment, or only names that."""
    if (name := fitted.spec.site) is None:
        return Model(data.layout, data.environments, [fitted.member], {}, 1.0, _seen(data))
    site = _site(Recipe(Settings()), [fitted], data)
    model = Model(data.layout, [name] if data.environments else [], [], {name: site}, 1.0, _seen(data))
    _calibrate(model, {name: [fitted]}, {}, data)
    return model


def adopt(fitted: Sequence[Fitted], data: Dataset) -> list[Fitted]:
    """Members from any runs, with held-out predictions of this data's validation rows in place of their own.

    A member that learned from those is taken only if it kept out-of-fold predictions of them.
    """
    if missing := {None if len(data.sites) > 1 else data.sites[0], *data.sites} - {
        member.spec.site for member in fitted
    }:
        tasks = sorted("name the environment" if site is None else f"locate in '{site}'" for site in missing)
        raise CsilocError(f"No member can {listing(tasks)}.")
    validation = {}
    for site in {member.spec.site for member in fitted}:
        fold = rows = data.validation_rows(site)
        for member in (member for member in fitted if member.spec.site == site):
            learned = np.isin(data.ids[rows], member.trained_on)
            rows = rows[~learned | (member.spec.takes_back & np.isin(data.ids[rows], member.held_out[member.ordinary]))]
            enough = len(rows) >= min(len(fold), MOST_HELD) / 2 and len(np.unique(data.split.calibrates[rows])) == 2
            if learned.any() and not (member.spec.takes_back and enough):
                raise CsilocError(
                    f"Member '{member.spec.label}' saw {learned.sum()} of the ensemble's validation samples."
                )
        validation[site] = rows
    return [_adopted(member, validation[member.spec.site], data) for member in fitted]


def check_fits(fitted: Fitted, data: Dataset) -> None:
    """Refuse a member that was trained for other data, or has seen what is held back from this."""
    own, label = fitted.layout, fitted.spec.label
    alike = own.shape == data.layout.shape and own.is_complex == data.layout.is_complex
    if not (alike and np.array_equal(own.grid, data.layout.grid) and fitted.environments == data.environments):
        raise CsilocError(f"Member '{label}' was trained on a survey with another layout or other environments.")
    if not np.isin(fitted.trained_on, data.ids).any():
        raise CsilocError(f"Member '{label}' was trained on another survey.")
    held_back = data.ids[np.r_[data.split.test, data.split.promotion]]
    own_copies = data.ids[data.split.available]
    if count := np.isin(np.setdiff1d(held_back, own_copies), np.r_[fitted.trained_on, fitted.held_out]).sum():
        raise CsilocError(f"Member '{label}' saw {count} of the ensemble's test samples.")


def _adopted(fitted: Fitted, rows: np.ndarray, data: Dataset) -> Fitted:
    ids, belief = data.ids[rows], _believe(fitted.member, data, rows)
    if (learned := np.isin(ids, fitted.trained_on)).any():
        ordinary = np.flatnonzero(fitted.ordinary)
        known, first = np.unique(fitted.held_out[ordinary], return_index=True)
        recorded = fitted.belief[ordinary[first[np.searchsorted(known, ids[learned])]]]
        order = np.argsort(np.r_[np.flatnonzero(learned), np.flatnonzero(~learned)])
        belief = Belief.joined([recorded, belief[~learned]])[order]
    chooses = ~data.split.calibrates[rows]
    metrics = validation_metrics(
        belief.estimate[chooses], data.targets(fitted.spec.site, rows[chooses]), fitted.spec.site
    )
    return replace(
        fitted, held_rows=rows, held_out=ids, case=np.zeros(len(rows), np.int8), belief=belief, metrics=metrics
    )


def _believe(member: Member, data: Dataset, rows: np.ndarray) -> Belief:
    return member.learner.believe(data.blocks(member.features, rows))


def _seen(data: Dataset) -> np.ndarray:
    return np.unique(data.ids[data.split.available])


def _site(recipe: Recipe, members: list[Fitted], data: Dataset) -> Site:
    rows = members[0].held_rows
    chooses = members[0].chooses(data)
    true = data.position[rows[chooses]]
    combiner = recipe.combiner(members, data)
    estimate, signs = combiner.combine([fitted.belief[chooses] for fitted in members])
    surveyed = data.position[data.rows(members[0].spec.site)]
    extent = np.array([surveyed.min(0), surveyed.max(0)])
    lead = min(range(len(members)), key=lambda number: members[number].score)
    scale = ErrorScale.fit(signs, distance(estimate, true))
    site = Site([fitted.member for fitted in members], lead, combiner, scale, extent)
    if isinstance(combiner, Gate) and len(members) > 1:
        site.shortcut = Shortcut.fit(members[lead].belief[chooses], estimate, true, members[lead].ordinary[chooses])
    return site


def _add_guard(site: Site, features: tuple[Feature, ...], members: list[Fitted], data: Dataset) -> None:
    def guard(rows: np.ndarray) -> Guard:
        return Guard(data.blocks(features, rows[:: 1 + len(rows) // MOST_ROWS]))

    name = members[0].spec.site
    trials = Rehearsal.covering(GUARD_UNITS, data, name).trials(data, name)
    shape = np.concatenate([guard(trial.train).shape_signs(data.blocks(features, trial.held)) for trial in trials])
    signs = *shape.T, members[site.lead].belief.doubt[np.isin(members[0].case, (Case.ORDINARY, Case.HOLE))]
    site.guard, site.guard_features = guard(data.rows(name)), features
    site.guard.limits = np.array([conformal_quantile(sign, 1 - FALSE_ALARMS) for sign in signs])


def _misrouted(router: list[Fitted], data: Dataset) -> dict[int, str]:
    """The environment that each wrongly named held-out row was sent to."""
    if not router:
        return {}
    rows = router[0].held_rows
    named = np.mean([fitted.belief.estimate for fitted in router], 0).argmax(1)
    wrong = named != data.environment[rows]
    return {row: data.sites[number] for row, number in zip(rows[wrong].tolist(), named[wrong], strict=True)}


def _calibrate(model: Model, kept: dict[str, list[Fitted]], misrouted: dict[int, str], data: Dataset) -> None:
    """Set the radius from the rows that chose nothing, each located by the site that the router sent it to."""
    scores, usual = [], {}
    held = np.concatenate([members[0].held_rows[members[0].ordinary] for members in kept.values()])
    calibrating = set(held[data.split.calibrates[held]].tolist())
    for name, members in kept.items():
        site, rows = model.sites[name], members[0].held_rows
        estimate, scale = site.locate([fitted.belief for fitted in members])
        ordinary = members[0].ordinary
        usual[name] = float(np.median(scale[ordinary]))
        counted = ordinary & data.split.calibrates[rows] & ~np.isin(rows, list(misrouted))
        scores.append((distance(estimate, data.position[rows]) / scale)[counted])
        if (strays := np.array([row for row, to in misrouted.items() if to == name and row in calibrating], int)).size:
            estimate, scale = site.locate([_believe(member, data, strays) for member in site.members])
            scores.append(distance(estimate, data.position[strays]) / scale)
    model.calibration = conformal_quantile(np.concatenate(scores), COVERAGE)
    for name, site in model.sites.items():
        site.gross = max(
            GROSS_SHARE * site.diagonal, min(GROSS_FACTOR * model.calibration * usual[name], site.diagonal / 2)
        )
