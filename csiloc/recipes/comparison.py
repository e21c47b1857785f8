"""A challenger against the champion, on samples that neither has learned from."""

from dataclasses import dataclass, field, replace

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.estimators.base import distance
from csiloc.inference.model import Model
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.training import Training, train
from csiloc.reporting.metrics import clearly_lower, evaluate
from csiloc.reporting.tables import unit_for
from csiloc.selection.visits import FEWEST_SAMPLES
from csiloc.settings import Settings

ENOUGH_SHARE = 0.1
"""A comparison needs this share of the challenger's held-out samples. Fewer would be too few units to go by."""


@dataclass(frozen=True)
class Comparison:
    """Whether the challenger is promoted, and why. `figures` has both losses, where they could be compared."""

    won: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.reason


def compare(challenger: Training, champion: Model) -> Comparison:
    """On the promotion rows or, without any, on the challenger's held-out rows. Never on a test set.

    Where the champion has learned from a row's unit, its own cross-validation of that row stands in. If it kept none,
    its settings are trained again on the challenger's split.
    """
    if outdated := _outdated(champion, challenger):
        return Comparison(True, f"it no longer describes the survey. {outdated}")
    if (decided := _on_a_later_visit(challenger, champion)) is not None:
        return decided
    data, survey = challenger.data, challenger.survey
    attempts = [(challenger.held_rows, challenger.validation.losses, "that neither had learned from")]
    if (rows := data.split.promotion).size:
        attempts.insert(0, (rows, evaluate(challenger.model, survey.select(rows)).losses, "that neither had seen"))
    for rows, new, which in attempts:
        old = _unseen_losses(champion, challenger, rows)
        if (both := np.isfinite(new) & np.isfinite(old)).mean() >= ENOUGH_SHARE:
            return _decided(new[both], old[both], bool(data.sites), which)
    # Even what the champion has learned by heart may be further off, as after a correction to the labels.
    old = evaluate(champion, survey.select(rows)).losses
    both = np.isfinite(new) & np.isfinite(old)
    if (by_heart := _decided(new[both], old[both], bool(data.sites), "that only it had learned from")).won:
        return by_heart
    return _against_settings(challenger, champion)


def _outdated(champion: Model, challenger: Training) -> str:
    new = challenger.model
    try:
        champion.layout.check(challenger.survey)
    except CsilocError as error:
        return str(error)
    for what, old, now in (
        ("axes", champion.axes, new.axes),
        ("environments", champion.environments, new.environments),
        ("zones", champion.zones, new.zones),
    ):
        if list(old) != list(now):
            return f"Its {what} are {listing(old) or 'none'}, and the survey's {listing(now) or 'none'}."
    return ""


def _on_a_later_visit(challenger: Training, champion: Model) -> Comparison | None:
    """The room as it is now counts first. None if the champion knows the newest visit, or that visit cannot decide."""
    data, held = challenger.data, challenger.held_rows
    newest = data.newest[held] & ~np.isin(data.ids[held], champion.seen)
    if newest.sum() < max(data.newest[held].sum() / 2, FEWEST_SAMPLES / 2):
        return None
    try:
        old = evaluate(champion, challenger.survey.select(held[newest])).losses
    except CsilocError:
        return None
    new = challenger.validation.losses[newest]
    both = np.isfinite(new) & np.isfinite(old)
    new, old, rows = new[both], old[both], held[newest][both]
    decided = _decided(new, old, bool(data.sites), "of the newest visit, which neither had learned from")
    if decided.won:
        return decided
    if len(np.unique(data.split.fold[rows])) == 1 and not clearly_lower(old, new, data.split.place[rows]):
        # Held out as a whole, the visit cannot show what the challenger has gained from it.
        return replace(decided, won=True, reason=f"{decided} That is level, and the new version has now learned them.")
    # A champion that knows these very places from before has an advantage that the challenger was denied.
    known = np.isin(data.split.unit[rows], data.split.unit[np.isin(data.ids, champion.seen)])
    return None if known.any() else decided


def _unseen_losses(champion: Model, challenger: Training, rows: np.ndarray) -> np.ndarray:
    """NaN for a row whose unit the champion has learned from, unless it recorded a held-out prediction of it."""
    data, losses = challenger.data, np.full(len(rows), np.nan)
    unit, ids = data.split.unit, data.ids[rows]
    if (unseen := ~np.isin(unit[rows], unit[np.isin(data.ids, champion.seen)])).any():
        try:
            losses[unseen] = evaluate(champion, challenger.survey.select(rows[unseen])).losses
        except CsilocError:
            return losses
    if (record := champion.held_out) and record.unit_name == data.split.unit_name:
        recorded = ~unseen & np.isin(ids, record.ids)
        index, own = np.searchsorted(record.ids, ids[recorded]), rows[recorded]
        wrong_zone = record.zone[index] != data.zone[own]
        losses[recorded] = distance(record.estimate[index], data.position[own]) if data.sites else wrong_zone
    return losses


def _against_settings(challenger: Training, champion: Model) -> Comparison:
    own = challenger.model.about["settings"]
    try:
        settings = Settings.parse(champion.about["settings"] | {"split": own["split"]})
    except (CsilocError, KeyError):
        return Comparison(True, "it kept no held-out predictions, and its settings can no longer be trained.")
    if settings == Settings.parse(own):
        return Comparison(True, "it has the same settings, and the new version was trained on today's survey.")
    again = train(challenger.survey, settings, LocalRunner())
    _, first, second = np.intersect1d(challenger.held_rows, again.held_rows, return_indices=True)
    if not len(first):
        return Comparison(True, "it kept no held-out predictions, and its settings hold out other samples.")
    new, old = challenger.validation.losses[first], again.validation.losses[second]
    return _decided(new, old, bool(challenger.data.sites), "held out from both, with its settings trained again")


def _decided(new: np.ndarray, old: np.ndarray, has_positions: bool, which: str) -> Comparison:
    ours, theirs = float(new.mean()), float(old.mean())
    if has_positions:
        unit = unit_for(ours)
        name, what, scale, symbol = "error_m", "mean error", unit.per_metre, f" {unit.symbol}"
    else:
        name, what, scale, symbol = "wrong_share", "wrong zones", 100, "%"
    # As many digits as it takes to tell the two apart.
    digits = next((count for count in range(2, 6) if f"{scale * ours:.{count}f}" != f"{scale * theirs:.{count}f}"), 2)
    shown = [f"{scale * value:,.{digits}f}{symbol}" for value in (ours, theirs)]
    return Comparison(
        ours < theirs,
        f"{what} {shown[0]} to its {shown[1]}, on {len(new):,} samples {which}.",
        {f"challenger_{name}": ours, f"champion_{name}": theirs, "samples": len(new)},
    )
