"""From a training run to its report."""

from os import PathLike
from pathlib import Path
from typing import Any

from csiloc.ensemble.mixing import Mixer
from csiloc.files import replacing
from csiloc.recipes.members import Fitted
from csiloc.recipes.summary import Summary
from csiloc.recipes.training import Training
from csiloc.selection.dataset import locating


def write_report(summary: Summary, path: str | PathLike[str]) -> None:
    """Write one self-contained HTML page."""
    from csiloc.reporting.report import Report, render

    training = summary.training
    data = training.data
    arrays, antennas, subcarriers = data.layout.shape
    report = Report(
        summary.figures,
        training.scored[1],
        compared=summary.compared,
        surveyed={site: data.position[data.rows(locating(site))] for site in data.sites},
        members=_members(training),
        notes=training.model.about["notes"] or _choices(training),
        about={
            "Survey": f"{len(data.ids):,} samples, {len(data.split.available):,} of them available to learn from",
            "Channel": f"{arrays} x {antennas} x {subcarriers} (arrays x antennas x subcarriers)",
            "Training time": f"{training.model.about['seconds']:.1f} s",
            "Data fingerprint": data.fingerprint,
        },
    )
    with replacing(Path(path)) as draft:
        draft.write_text(render(report), "utf-8")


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
    return notes or {"One member": {"why": "There was nothing to choose between."}}
