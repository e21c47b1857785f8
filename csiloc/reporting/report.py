"""A training run as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from numbers import Number
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from csiloc.places import are_stacked, cell_numbers, means, thinned
from csiloc.reporting import figures, tables
from csiloc.reporting.metrics import Evaluation, summarize
from csiloc.selection.units import by_environment
from csiloc.survey import Survey

MOST_MAPS = 24
MOST_DOTS, DOTS_ACROSS = 500, 80
"""More places than this would hide each other on a map, so those within one dot's width are averaged."""
MOST_TABULATED = 12
"""Classes in a confusion matrix that is given in numbers."""
MOST_CONFUSIONS = 10
TRACKED_FIGURES = ("mean_error_m", "median_error_m", "p90_error_m")


@dataclass(frozen=True, eq=False)
class Report:
    """All that the page shows. A loss is an error in metres or, for zones alone, the share of wrong zones.

    name, origin: the survey's name, if it has one; the model's version, the date and the like.
    summary: `Summary.figures`.
    compared: each method's losses on the same samples, the model first.
    surveyed: the samples that were learned from. refitted: whether the members took in the held-out ones at the end.
    steps: what the user can do, and the evidence for it.
    ablations: {title: (method, [(label, mean loss)])}.
    walks, example_walk: the scored walks, located in each way, and the rows of the one to draw.
    members: by task, a row for each candidate, with `kept`.
    notes: {title: {"why": text, "rows": [{column: value}]}}. `tables.cell` reads units from the columns' names.
    about: the lines of the footer. unit: that of every length on the page but coordinates.
    """

    name: str
    origin: Sequence[str]
    summary: Mapping[str, Any]
    scored: Evaluation
    compared: Mapping[str, np.ndarray]
    surveyed: Survey
    refitted: bool
    steps: Sequence[tuple[str, str]]
    ablations: Mapping[str, tuple[str, Sequence[tuple[str, float]]]]
    walks: Mapping[str, Evaluation]
    example_walk: np.ndarray | None
    members: Mapping[str, list[dict[str, Any]]]
    notes: Mapping[str, Mapping[str, Any]]
    about: Mapping[str, Any]
    unit: tables.LengthUnit


def render(report: Report) -> str:
    pages = Environment(
        loader=PackageLoader("csiloc.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    unit = report.unit
    pages.filters |= {"heading": partial(tables.heading, unit=unit), "columns": _columns}
    pages.globals |= {"cell": partial(tables.cell, unit=unit), "colours": figures.COLOURS, "ink": figures.INK}
    scored, locates = report.scored, report.scored.has_positions
    losses = scored.losses[scored.located]
    uncertainty = (scored.predicted["radius"] if locates else -scored.predicted["zone_probability"])[scored.located]
    with figures.style():
        charts = {
            "cdf": _embedded(figures.error_cdf(report.compared, unit)) if locates else None,
            "rejection": _embedded(figures.rejection(losses, uncertainty, unit if locates else None))
            if losses.any()
            else None,
            "maps": _maps(report) if locates else [],
            "tracking": _tracking(report) if report.walks else None,
            "confusions": {kind: found for kind in ("environment", "zone") if (found := _confusion(scored, kind))},
        }
    return pages.get_template("report.html").render(
        vars(report),
        **charts,
        locates=locates,
        methods=[{"method": name, **summarize(values)} for name, values in report.compared.items()],
        compared_samples=len(next(iter(report.compared.values()))),
        loss_without_tenth=figures.kept_errors(losses, uncertainty, np.array([0.1]))[0],
    )


def _embedded(figure: Figure) -> str:
    stream = BytesIO()
    figure.savefig(stream, format="svg", dpi=180, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}"


def _maps(report: Report) -> list[dict[str, Any]]:
    """The errors of each environment and floor. Only the worst `MOST_MAPS` are drawn."""
    scored, surveyed = report.scored, report.surveyed
    kinds = ["environment"] * (len(surveyed.environments) > 1)
    kinds += ["zone"] * (scored.survey.zone is not None and _zones_overlap(surveyed))
    own, known = (_titles(survey, kinds) for survey in (scored.survey, surveyed))
    maps: list[dict[str, Any]] = []
    for title in np.unique(own[scored.located]).tolist():
        here = scored.located & (own == title)
        place, errors = np.unique(scored.places[here], return_inverse=True)[1], scored.errors[here]
        row = {" and ".join(kinds): title, "places": place.max() + 1, "samples": len(errors), **summarize(errors)}
        floor = scored.survey.labels()[here, :2]
        if row["places"] > MOST_DOTS:
            place = cell_numbers(floor, np.ptp(floor, axis=0).max() / DOTS_ACROSS + 1e-9)
        places = means(floor, place)
        maps.append({"title": title, "row": row, "places": places, "errors": means(errors, place), "image": None})
    scale = figures.error_range(np.concatenate([each["errors"] for each in maps]), report.unit)
    for each in sorted(maps, key=lambda each: -each["row"]["mean_error_m"])[:MOST_MAPS]:
        floor = np.vstack([surveyed.labels()[known == each["title"], :2], each["places"]])
        each["image"] = _embedded(figures.error_map(floor, each["places"], each["errors"], scale, report.unit))
    return maps


def _titles(survey: Survey, kinds: list[str]) -> np.ndarray:
    names = [getattr(survey, kind).tolist() for kind in kinds]
    return np.array([", ".join(each) for each in zip(*names, strict=True)] if kinds else [""] * len(survey))


def _zones_overlap(survey: Survey) -> bool:
    for rows in by_environment(survey):
        zone, floor = survey.columns["zone"][rows], survey.labels()[rows, :2]
        layers = [thinned(floor[zone == name]) for name in np.unique(zone)]
        # Zones that are single places need no map each, however close they lie.
        if sum(map(len, layers)) > 2 * len(layers) and are_stacked(layers):
            return True
    return False


def _tracking(report: Report) -> dict[str, Any]:
    first, rows = next(iter(report.walks.values())), report.example_walk
    surveyed, walked = report.surveyed, first.survey.environment
    here = slice(None) if walked is None else np.isin(surveyed.columns["environment"], walked[rows])
    paths = [each.estimate[rows] for each in report.walks.values()]
    table = [
        {
            "located": name,
            **{key: value for key, value in summarize(each.errors[each.located]).items() if key in TRACKED_FIGURES},
            "radius_coverage": float((each.errors <= each.predicted["radius"])[each.located].mean()),
        }
        for name, each in report.walks.items()
    ]
    image = _embedded(figures.walk(surveyed.labels()[here], first.survey.labels()[rows], *paths))
    return {"rows": table, "samples": len(first.survey), "image": image}


def _confusion(scored: Evaluation, kind: str) -> dict[str, Any] | None:
    """The matrix in numbers or, for many classes, as a picture with its commonest mistakes."""
    if (labels := getattr(scored.survey, kind)) is None or kind not in scored.predicted:
        return None
    true, predicted = labels[scored.located], scored.predicted[kind][scored.located].astype(str)
    if len(names := np.union1d(true, predicted).tolist()) < 2:
        return None
    counts = figures.confusion(true, predicted, names)
    if len(names) <= MOST_TABULATED:
        return {"names": names, "counts": counts.tolist()}
    wrong = counts * ~np.eye(len(names), dtype=bool)
    worst = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:MOST_CONFUSIONS], wrong.shape)
    mistakes = [
        {"true": names[i], "predicted": names[j], "samples": wrong[i, j], "its_share": wrong[i, j] / counts[i].sum()}
        for i, j in zip(*worst, strict=True)
        if wrong[i, j]
    ]
    return {"names": names, "image": _embedded(figures.confusion_picture(counts)), "mistakes": mistakes}


def _columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, bool]:
    """The columns of a table in order of appearance, and whether each holds only numbers."""
    numeric: dict[str, bool] = {}
    for row in rows:
        for column, value in row.items():
            numeric[column] = numeric.get(column, True) and (value is None or isinstance(value, Number | np.bool_))
    return numeric
