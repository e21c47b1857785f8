"""The tables that the commands print."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from csiloc.reporting.headline import conclusions, scored_on
from csiloc.reporting.tables import CENTIMETRES, LengthUnit, cell, heading, unit_for

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 60
HEADLINE = {
    "mean_error_m": "Mean",
    "median_error_m": "Median",
    "rmse_m": "RMSE",
    "p90_error_m": "P90",
    "p99_error_m": "P99",
    "radius_coverage": "In radius",
    "environment_accuracy": "Right environment",
    "zone_accuracy": "Right zone",
    "centre_mean_error_m": "Centre",
    "baseline_mean_error_m": "Baseline",
    "guess_zone_accuracy": "Commonest zone",
    "baseline_zone_accuracy": "Baseline's zone",
}
"""The figures that stand for a run, with their column headings."""


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """Columns of text, then columns of numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            text.ljust(width) if number < text_columns else text.rjust(width)
            for number, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def error_table(summaries: Mapping[str, Mapping[str, Any]]) -> str:
    """A row for each survey, in a table for each unit, and below what each was scored on, with its verdict."""
    by_unit: dict[LengthUnit, dict[str, Mapping[str, Any]]] = {}
    notes = []
    for name, summary in summaries.items():
        by_unit.setdefault(unit_for(summary.get("mean_error_m")), {})[name] = summary
        notes += [f"{name}: {scored_on(summary)}", *(f"  {line}" for line in conclusions(summary))]
    return "\n\n".join([*(_errors_in(unit, own) for unit, own in by_unit.items()), "\n".join(notes)])


def _errors_in(unit: LengthUnit, summaries: Mapping[str, Mapping[str, Any]]) -> str:
    columns = [name for name in HEADLINE if any(name in summary for summary in summaries.values())]
    rows = [["Survey", "Recipe", *(HEADLINE[name] + f" ({unit.symbol})" * name.endswith("_m") for name in columns)]]
    for name, summary in summaries.items():
        figures = (cell(column, summary.get(column), unit) for column in columns)
        rows.append([name + " (simulated)" * summary["simulated"], summary["recipe"], *figures])
    return aligned(rows, text_columns=2)


def figure_list(metrics: Mapping[str, Any]) -> str:
    """One evaluation, a figure to a line."""
    unit = unit_for(metrics.get("mean_error_m"))
    rows = [
        [
            heading(name, unit),
            cell(name, value, unit),
            " to ".join(cell(name, end, unit) for end in metrics["intervals_95"].get(name, ())),
        ]
        for name, value in metrics.items()
        if type(value) in (int, float)
    ]
    return aligned([["Simulated data" if metrics["simulated"] else "", "", "95% interval"], *rows])


def study_table(table: "pd.DataFrame") -> str:
    """A long table is cut short, since its file has all of it. Lengths are in the unit of the studies' plots."""
    shown = table.drop(columns="simulated").head(MOST_ROWS)
    rows = [[cell(name, value, CENTIMETRES) for name, value in row.items()] for row in shown.to_dict("records")]
    lines = [aligned([[heading(name, CENTIMETRES) for name in shown], *rows], text_columns=0)]
    if len(table) > MOST_ROWS:
        lines.append(f"... and {len(table) - MOST_ROWS:,} more rows")
    return "\n".join(lines + ["The data is simulated."] * bool(table["simulated"].any()))
