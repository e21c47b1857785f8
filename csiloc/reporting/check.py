"""Whether new data still fits a model: what has changed since the survey, and with labels the error now."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.inference.model import Model
from csiloc.io.text.names import printable
from csiloc.reporting.metrics import evaluate
from csiloc.reporting.tables import unit_for
from csiloc.selection.subsampling import subsample
from csiloc.selection.visits import visit_numbers
from csiloc.survey import Survey
from csiloc.uncertainty.drift.detection import ArrayChange, Drift, detect
from csiloc.uncertainty.drift.limits import FEWEST_VALUES
from csiloc.uncertainty.drift.reference import Signatures

MOST_SAMPLES, MOST_LABELLED = 1500, 20_000
"""A check draws at most this many samples from the data. More would take longer, and move no figure."""
NOVEL_SHARE = 0.5
"""The novelty detector passes about 98% of an unchanged room's samples."""
FEW_SPOTS = 3
LOW_COVERAGE = 0.8
MOST_LINES = 12


@dataclass(frozen=True)
class Check:
    """An array goes by its name or, where the survey named none, by its index.

    changes: for each of `changed_arrays`, its `array`, `kind` ("moved", "dead" or "gain") and `gain_db`.
    score, array_scores: the largest change over its limit, and so above 1 for one that is more than chance.
    samples, spots: how many were checked, and about how many different spots they are from.
    evaluation: the figures of `evaluate`, for the samples that have labels.
    """

    changed: bool
    changed_arrays: list[str | int]
    verdict: str
    changes: list[dict[str, Any]]
    score: float
    array_scores: dict[str, float]
    samples: int
    spots: int | None
    novel_share: float
    reliable_share: float
    unusable_share: float
    evaluation: dict[str, Any] | None
    notes: list[str]
    simulated: bool

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def lines(self) -> list[str]:
        found = [_described(**change) for change in self.changes[:MOST_LINES]]
        if len(self.changes) > MOST_LINES:
            found.append(f"{len(self.changes) - MOST_LINES:,} more have changed; the JSON lists them all.")
        counted = f"Of {self.samples:,} {'simulated ' * self.simulated}samples, {self.reliable_share:.0%} are reliable"
        shares = (
            f"{counted}, {self.novel_share:.0%} are unlike any surveyed, and {self.unusable_share:.0%} are unusable."
        )
        return [printable(line) for line in (self.verdict, *found, shares, *self.notes)]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def _described(array: str | int, kind: str, gain_db: float | None) -> str:
    name = array if isinstance(array, str) else f"Array {array}"
    if gain_db is not None:
        return f"{name} is {abs(gain_db):.1f} dB {'stronger' if gain_db > 0 else 'weaker'} than in the survey."
    return f"{name} seems dead." if kind == "dead" else f"{name} has moved, or its surroundings have changed."


def check(model: Model, survey: Survey) -> Check:
    """Test the data for drift. Labels add the present error, but take no part in the alarm."""
    model.layout.check(survey)
    if len(survey) < FEWEST_VALUES:
        raise CsilocError(f"A check needs at least {FEWEST_VALUES} samples, and the data has {len(survey)}.")
    some, names = _drawn(survey, MOST_SAMPLES), model.layout.array_names or range(model.layout.shape[0])
    drift, posterior = _drift(model, some), model.posterior(some, 1)
    novel = float((posterior.novelty[posterior.usable] > 1).mean()) if posterior.usable.any() else 0.0
    # At one spot, all samples are novel together, and that happens by chance.
    score = max(drift.score, novel / NOVEL_SHARE * (model.reference is None or drift.spots >= FEW_SPOTS))
    changes = [{"array": names[number], **change._asdict()} for number, change in sorted(drift.changes.items())]
    evaluation = None
    if (known := labelled(model, survey)) is not None and posterior.usable.any():
        evaluation = evaluate(model, known).metrics
    return Check(
        changed=score > 1,
        changed_arrays=[change["array"] for change in changes],
        verdict=_verdict(model, drift, score > 1),
        changes=changes,
        score=score,
        array_scores={str(names[n]): float(drift.scores[n]) for n in np.flatnonzero(np.isfinite(drift.scores))},
        samples=len(some),
        spots=None if model.reference is None else round(drift.spots),
        novel_share=novel,
        reliable_share=float(posterior.reliable.mean()),
        unusable_share=float(1 - posterior.usable.mean()),
        evaluation=evaluation,
        notes=[*_error_now(model, evaluation), *_notes(model, survey, drift)],
        simulated=bool(survey.simulated),
    )


def labelled(model: Model, survey: Survey) -> Survey | None:
    """The samples that have what this model predicts, if any do."""
    if model.sites and survey.position is not None:
        known = np.isfinite(survey.position).all(1)
        if survey.zone is not None and (survey.zone[known] == "").any():
            survey = replace(survey, zone=None)
    elif model.zones and survey.zone is not None:
        known, survey = survey.zone != "", replace(survey, position=None)
    else:
        return None
    return _drawn(survey.select(known), MOST_LABELLED) if known.any() else None


def _drawn(survey: Survey, most: int) -> Survey:
    return survey.select(subsample(len(survey), most))


def _drift(model: Model, survey: Survey) -> Drift:
    signatures, ignored = Signatures.read(survey, model.layout), model.left_out_mask
    silent = ~signatures.heard.any(0) & ~ignored
    if model.reference and not (silent | ignored).all():
        group = survey.group if survey.group is not None else visit_numbers(survey.time, len(survey))
        return detect(model.reference, signatures, group, ignored)
    # Without a reference, silence only shows where each array that still hears, hears nearly everything.
    if signatures.heard[:, ~silent & ~ignored].mean(0).min(initial=1) < 0.9:
        silent[:] = False
    return Drift(dict.fromkeys(np.flatnonzero(silent).tolist(), ArrayChange("dead")), np.where(silent, 2.0, np.nan))


def _verdict(model: Model, drift: Drift, changed: bool) -> str:
    if not changed:
        return "No change was found since the survey."
    mismatch, offset = drift.common
    if abs(offset) > 1 and mismatch <= 1 and not drift.changes:
        return (
            f"All access points are far {'stronger' if offset > 0 else 'weaker'} than in the survey. "
            "The device, or the way in which it is carried, has changed."
        )
    if drift.changes and not _all_moved(model, drift):
        return "The radio environment has changed since the survey."
    return "The radio environment has changed since the survey, or the data is from outside the surveyed area."


def _all_moved(model: Model, drift: Drift) -> bool:
    return sum(change.kind == "moved" for change in drift.changes.values()) == (~model.left_out_mask).sum()


def _error_now(model: Model, figures: dict[str, Any] | None) -> Iterator[str]:
    if not figures:
        return
    then, counted = model.about.get("validation", {}), f"{figures['samples']:,} labelled samples"
    if "mean_error_m" in figures:
        unit = unit_for(figures["mean_error_m"])
        before = f", against {unit.length(then['mean_error_m'])} in validation" if "mean_error_m" in then else ""
        yield (
            f"On {counted} at {figures['places']:,} places, the mean error is {unit.length(figures['mean_error_m'])}"
            f"{before}, and the radius holds {figures['radius_coverage']:.0%} of them, where the aim is 90%."
        )
        if figures["radius_coverage"] < LOW_COVERAGE:
            yield "The radius is too small for this data: --out saves a model in which it is calibrated again."
    if "zone_accuracy" in figures:
        before = f", against {then['zone_accuracy']:.1%} in validation" if "zone_accuracy" in then else ""
        yield f"On {counted}, the zone accuracy is {figures['zone_accuracy']:.1%}{before}."
    if figures["seen_samples"]:
        yield f"The model learned from {figures['seen_samples']:,} of these samples, which flatters it."


def _notes(model: Model, survey: Survey, drift: Drift) -> Iterator[str]:
    if model.reference is None:
        novelty = any(site.novelty for site in model.sites.values())
        yield (
            "This model keeps no sample of its survey, like all from csiloc 0.1. The check can therefore only find "
            f"dead arrays{', and data that is mostly unlike the survey' * novelty}. "
            "To find arrays that have moved or changed their gain, train it again."
        )
    elif drift.spots < FEW_SPOTS and np.isfinite(drift.scores).any() and not drift.changes:
        yield "The data seems to come from only one or two spots, where none but a large change can be told."
    moved = sum(change.kind == "moved" for change in drift.changes.values())
    if moved and len(drift.changes) < (~model.left_out_mask).sum():
        yield "Until the next survey, leave out what has moved: predict, track and evaluate take --without ARRAY."
    known = model.layout.array_numbers
    if known and survey.array_names is not None and (new := [n for n in survey.array_names.tolist() if n not in known]):
        yield f"The model ignores {len(new):,} arrays that its survey did not have: {listing(new)}."
