"""A training run as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from numbers import Number
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from csiloc.reporting import figures, tables
from csiloc.reporting.metrics import Evaluation, summarize

MOST_MAPS = 8
MODEL = "This model"


@dataclass(frozen=True, eq=False)
class Report:
    """All that the page shows.

    summary: `scored.metrics`, with `recipe`, `split` and `scored_on`.
    compared: each method's errors on the same samples, `MODEL` first.
    surveyed: the positions that were learned from, by environment ("" if there is none).
    members: by task, a row for each candidate, with `kept`.
    notes: {title: {"why": text, "rows": [{column: value}]}}. `tables.cell` reads units from the columns' names.
    about: the lines of the footer.
    """

    summary: Mapping[str, Any]
    scored: Evaluation
    compared: Mapping[str, np.ndarray]
    surveyed: Mapping[str, np.ndarray]
    members: Mapping[str, list[dict[str, Any]]]
    notes: Mapping[str, Mapping[str, Any]]
    about: Mapping[str, Any]


def render(report: Report) -> str:
    pages = Environment(
        loader=PackageLoader("csiloc.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"cm": tables.centimetres, "heading": tables.heading, "columns": _columns}
    pages.globals |= {"cell": tables.cell, "colours": figures.COLOURS}
    scored = report.scored
    errors, radius = scored.errors[scored.located], scored.predicted["radius"][scored.located]
    with figures.style():
        charts = {
            "cdf": _embedded(figures.error_cdf(report.compared)),
            "rejection": _embedded(figures.rejection(errors, radius)),
            "maps": _maps(report),
        }
    return pages.get_template("report.html").render(
        vars(report),
        **charts,
        methods=[{"method": name, **summarize(values)} for name, values in report.compared.items()],
        compared_samples=len(report.compared[MODEL]),
        error_without_tenth=figures.kept_errors(errors, radius, np.array([0.1]))[0],
        confusion=_confusion(report),
    )


def _embedded(figure: Figure) -> str:
    stream = BytesIO()
    figure.savefig(stream, format="svg", dpi=144, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}"


def _maps(report: Report) -> list[dict[str, Any]]:
    """Each environment's errors. Only the worst `MOST_MAPS` are drawn."""
    scored, maps = report.scored, []
    environment = scored.survey.environment
    scale = figures.error_range(scored.errors[scored.located])
    rows = {name: scored.located & (environment is None or environment == name) for name in report.surveyed}
    errors = {name: scored.errors[here] for name, here in rows.items() if here.any()}
    drawn = sorted(errors, key=lambda name: -errors[name].mean())[:MOST_MAPS]
    for name, values in errors.items():
        image = None
        if name in drawn:
            image = _embedded(
                figures.error_map(report.surveyed[name], scored.survey.labels()[rows[name]], values, scale)
            )
        maps.append({"image": image, "row": {"environment": name, "samples": len(values), **summarize(values)}})
    return maps


def _confusion(report: Report) -> dict[str, list[int]]:
    scored, names = report.scored, sorted(report.surveyed)
    if len(names) < 2 or scored.survey.environment is None:
        return {}
    true, named = scored.survey.environment[scored.located], scored.predicted["environment"][scored.located].astype(str)
    return dict(zip(names, figures.confusion(true, named, names).tolist(), strict=True))


def _columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, bool]:
    """The columns of a table in order of appearance, and whether each holds only numbers."""
    numeric: dict[str, bool] = {}
    for row in rows:
        for column, value in row.items():
            numeric[column] = numeric.get(column, True) and (value is None or isinstance(value, Number | np.bool_))
    return numeric
