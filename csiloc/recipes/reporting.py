"""From a training run to its report."""

from datetime import datetime
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from csiloc.ensemble.mixing import Mixer
from csiloc.files import replacing
from csiloc.recipes.advice import Advice
from csiloc.recipes.members import Fitted
from csiloc.recipes.summary import Summary
from csiloc.recipes.training import Training
from csiloc.selection.dataset import locating


def write_report(summary: Summary, path: str | PathLike[str], survey: str = "", version: str = "") -> None:
    """Write one self-contained HTML page, which names the `survey` and the registered `version` if they are given."""
    from csiloc.reporting.report import Report, render

    training, walks = summary.training, summary.training.tracked
    data, available = training.data, training.data.split.available
    arrays, antennas, subcarriers = data.layout.shape
    measured = f"{arrays} x {antennas} x {subcarriers} (arrays x antennas x subcarriers)"
    report = Report(
        survey,
        [
            *filter(None, [version]),
            f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
            f"csiloc {metadata.version('csiloc')}",
        ],
        summary.figures,
        training.scored[1],
        compared=summary.compared,
        surveyed=training.survey.select(available),
        refitted=all(fitted.spec.refit for fitted in training.members),
        steps=[(step.action, step.evidence) for step in summary.advice.steps],
        ablations=_ablations(summary.advice),
        walks={"Each sample alone": walks.single, "Tracked live": walks.live, "Smoothed": walks.smoothed}
        if walks
        else {},
        example_walk=walks.example if walks else None,
        members=_members(training),
        notes=training.model.about["notes"] or _choices(training),
        about={
            "Survey": f"{len(data.ids):,} samples, {len(available):,} of them available to learn from",
            "Measurements": measured if data.layout.has_channels else f"signal strength of {arrays:,} access points",
            "Training time": f"{training.model.about['seconds']:.1f} s",
            "Data fingerprint": data.fingerprint,
        },
        unit=training.length_unit,
    )
    with replacing(Path(path)) as draft:
        draft.write_text(render(report), "utf-8")


def _ablations(advice: Advice) -> dict[str, tuple[str, list[tuple[str, float]]]]:
    found, tables = advice.ablations, {}
    bands = [(found.training.length_unit.length(band.distance), band.error) for band in found.by_distance]
    if bands:
        visit = [("0, within the same visit", found.revisited.error)] if found.revisited else []
        tables["By distance to the nearest surveyed point"] = ("This model, on validation data.", visit + bands)
    whole, plain = float(found.whole.mean()), "A plain kNN, trained again each time"
    if found.by_share:
        shares = [(f"{100 * share:g}%", float(losses.mean())) for share, losses in found.by_share.items()]
        why = f"{plain}. The survey is thinned by {found.data.split.unit_name}."
        tables["By the share of the survey used"] = (why, [*shares, ("100%", whole)])
    if found.fewer_arrays:
        arrays = found.data.layout.shape[0]
        rows = [(f"Without {advice.array_name(n)}", float(each.mean())) for n, each in found.without_array.items()]
        why = f"{plain}."
        if len(rows) < arrays:
            why += f" Of {arrays:,}, these are the {len(rows)} whose signal varies most."
            rows.insert(0, ("Without half of them", float(found.fewer_arrays[1].mean())))
        tables[f"Without each {advice.array}"] = (why, [*rows, (f"With all {arrays:,}", whole)])
    if found.bursts:
        size, change = found.bursts
        rows = [("Each sample alone", float(change.before.mean())), (f"Bursts of {size}", float(change.after.mean()))]
        tables["With bursts fused"] = ("This model, on validation data.", rows)
    return tables


def _k(fitted: Fitted) -> dict[str, int]:
    return {"k": fitted.member.estimator.get_params()["k"]} if fitted.spec.neighbours else {}


def _members(training: Training) -> dict[str, list[dict[str, Any]]]:
    tasks: dict[str, list[dict[str, Any]]] = {}
    shown = ("environment_accuracy", "zone_accuracy", "mean_error_m", "rmse_m")
    for fitted in sorted(training.candidates, key=lambda fitted: fitted.score):
        metrics = {name: fitted.metrics[name] for name in shown if name in fitted.metrics}
        tasks.setdefault(str(fitted.spec.task), []).append(
            {
                "member": fitted.spec.name,
                **metrics,
                "seconds": fitted.seconds,
                "kept": fitted in training.members,
            }
        )
    return tasks


def _choices(training: Training) -> dict[str, dict[str, Any]]:
    """What a recipe that keeps no notes of its own has chosen."""
    notes: dict[str, dict[str, Any]] = {}
    if matching := [fitted for fitted in training.members if fitted.spec.neighbours]:
        notes["Features and neighbours"] = {
            "why": "Of the features and values of k that were tried, these did best on validation data.",
            "rows": [
                {
                    "task": str(fitted.spec.task),
                    "features": " + ".join(type(feature).__name__ for feature in fitted.spec.features),
                    **_k(fitted),
                    "values of k tried": ", ".join(map(str, fitted.spec.neighbours)),
                }
                for fitted in matching
            ],
        }
    mixed = [
        {"task": str(locating(name)), "members": len(site.members), "rule": site.combiner.rule}
        for name, site in training.model.sites.items()
        if len(site.members) > 1 and isinstance(site.combiner, Mixer)
    ]
    if mixed:
        chosen = training.model.about["settings"]["slope_ensemble"]["mixing"] == "best"
        why = "This rule had the least mean error on validation data." if chosen else "The settings ask for this rule."
        notes["Mixing"] = {"why": why, "rows": mixed}
    return notes
