"""From a training run to its report."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.ensemble.mixing import Mixer
from csiloc.estimators.base import Belief
from csiloc.files import replacing
from csiloc.recipes.baselines import baseline_errors
from csiloc.recipes.members import Fitted
from csiloc.recipes.recipe import stages
from csiloc.recipes.training import Training
from csiloc.reporting.metrics import Evaluation


def summary(training: Training) -> dict[str, Any]:
    """The report's headline figures, as plain values: `Evaluation.metrics`, with `recipe`, `split` and `scored_on`.

    `scored_on` is "test" or, when the split has no test set, "calibration".
    """
    return _summary(training, scored(training)[1])


def write_report(training: Training, path: str | PathLike[str]) -> None:
    """Write one self-contained HTML page."""
    from csiloc.reporting.report import MODEL, Report, render

    data, (rows, evaluation) = training.data, scored(training)
    chosen, baselines = baseline_errors(training.survey, data, rows[evaluation.located])
    arrays, antennas, subcarriers = data.layout.shape
    report = Report(
        _summary(training, evaluation),
        evaluation,
        compared={MODEL: evaluation.errors[evaluation.located][chosen], **baselines},
        surveyed={site: data.position[data.rows(site)] for site in data.sites},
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


def scored(training: Training) -> tuple[np.ndarray, Evaluation]:
    """The test rows and their evaluation; without any, those of the calibration rows."""
    return (training.data.split.test, training.test) if training.test else _calibration(training)


def _summary(training: Training, evaluation: Evaluation) -> dict[str, Any]:
    about, metrics = training.model.about, dict(evaluation.metrics)
    if not training.test:
        # The guard has seen the calibration rows, so it would pass them all.
        del metrics["reliable_share"]
    basis = "test" if training.test else "calibration"
    return {"recipe": about["recipe"], "split": about["split"], "scored_on": basis, **metrics}


def _calibration(training: Training) -> tuple[np.ndarray, Evaluation]:
    """Held-out predictions of the rows that chose nothing, each made by the site that the router sent it to."""
    data, model = training.data, training.model
    kept = {site: [fitted for fitted in training.members if fitted.spec.site == site] for site in (None, *data.sites)}
    rows = np.unique(np.concatenate([_surveyed_rows(kept[site][0]) for site in data.sites]))
    rows = rows[data.split.calibrates[rows]]
    named = data.environment[rows]
    if router := kept[None]:
        rows = np.intersect1d(rows, _surveyed_rows(router[0]))
        named = np.mean([_held_belief(fitted, rows).estimate for fitted in router], 0).argmax(1)
    position, radius = np.empty((len(rows), len(model.axes))), np.empty(len(rows))
    for number, (name, site) in enumerate(model.sites.items()):
        sent = named == number
        if (own := sent & (data.environment[rows] == number)).any():
            position[own], radius[own] = site.locate([_held_belief(fitted, rows[own]) for fitted in kept[name]])
        if (strays := sent & ~own).any():
            beliefs = [member.learner.believe(data.blocks(member.features, rows[strays])) for member in site.members]
            position[strays], radius[strays] = site.locate(beliefs)
        radius[sent] = np.minimum(model.calibration * radius[sent], site.diagonal)
    columns = dict(zip(model.axes, position.T, strict=True)) | {"radius": radius, "reliable": np.ones(len(rows), bool)}
    if data.environments:
        columns["environment"] = np.array(data.environments)[named]
    return rows, Evaluation(training.survey.select(rows), columns)


def _surveyed_rows(fitted: Fitted) -> np.ndarray:
    return np.asarray(fitted.held_rows[fitted.ordinary])


def _held_belief(fitted: Fitted, rows: np.ndarray) -> Belief:
    known, first = np.unique(_surveyed_rows(fitted), return_index=True)
    return fitted.belief[np.flatnonzero(fitted.ordinary)[first[np.searchsorted(known, rows)]]]


def _task(site: str | None) -> str:
    return "Naming the environment" if site is None else f"Locating in {site}" if site else "Locating"


def _k(fitted: Fitted) -> dict[str, int]:
    return {"k": fitted.member.learner.get_params()["k"]} if fitted.spec.neighbours else {}


def _members(training: Training) -> dict[str, list[dict[str, Any]]]:
    kept = {id(fitted.member) for fitted in training.members}
    tasks: dict[str, list[dict[str, Any]]] = {_task(site): [] for site in stages(training.data)}
    shown = ("environment_accuracy", "mean_error_m", "rmse_m")
    for fitted in sorted(training.candidates, key=lambda fitted: fitted.score):
        metrics = {name: fitted.metrics[name] for name in shown if name in fitted.metrics}
        tasks[_task(fitted.spec.site)].append(
            {
                "member": fitted.spec.name,
                **metrics,
                "seconds": fitted.seconds,
                "kept": id(fitted.member) in kept,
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
                    "task": _task(fitted.spec.site),
                    "features": " + ".join(type(feature).__name__ for feature in fitted.spec.features),
                    **_k(fitted),
                    "values of k tried": ", ".join(map(str, fitted.spec.neighbours)),
                }
                for fitted in matching
            ],
        }
    mixed = [
        {"task": _task(name), "members": len(site.members), "rule": site.combiner.rule}
        for name, site in training.model.sites.items()
        if len(site.members) > 1 and isinstance(site.combiner, Mixer)
    ]
    if mixed:
        chosen = training.model.about["settings"]["slope_ensemble"]["mixing"] == "best"
        why = "This rule had the least mean error on validation data." if chosen else "The settings ask for this rule."
        notes["Mixing"] = {"why": why, "rows": mixed}
    return notes or {"One member": {"why": "There was nothing to choose between."}}
