"""What a training run leaves in its folder, and how that is shown.

model/          the model, with the record from which it can be registered again
members/KEY/    each member that was tried, likewise
report.html, metrics.json, errors.csv
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csiloc.files import replacing
from csiloc.registry.records import Record
from csiloc.reporting.tables import cell, heading

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 60
RESULTS = Path("results")
REPORT, METRICS, CDF = "report.html", "metrics.json", "errors.csv"
HEADLINE = {
    "mean_error_m": "Mean",
    "median_error_m": "Median",
    "rmse_m": "RMSE",
    "p90_error_m": "P90",
    "p99_error_m": "P99",
    "radius_coverage": "In radius",
    "environment_accuracy": "Right environment",
}


@dataclass(frozen=True)
class Outcome:
    """`folder` lasts as long as the session. `standing` says whether the version is the champion, and why."""

    folder: Path
    uri: str
    standing: str

    def save_model(self, target: Path) -> None:
        with replacing(target, "model.json") as draft:
            shutil.copytree(self.folder / "model", draft, dirs_exist_ok=True)
            shutil.copy(self.folder / REPORT, draft)

    def text(self, name: str) -> str:
        table = error_table({name: Record.read(self.folder / "model").summary})
        return f"{table}\nRegistered as {self.uri}. {self.standing}"


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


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
    """A row for each survey, and under the table what each was scored on."""
    columns = [name for name in HEADLINE if any(name in summary for summary in summaries.values())]
    rows = [["Survey", "Recipe", *(HEADLINE[name] + " (cm)" * name.endswith("_m") for name in columns)]]
    notes = []
    for name, summary in summaries.items():
        figures = (cell(column, summary.get(column)) for column in columns)
        rows.append([name + " (simulated)" * summary["simulated"], summary["recipe"], *figures])
        interval = " to ".join(cell("_m", end) for end in summary["intervals_95"].get("mean_error_m", ()))
        notes.append(
            f"{name}: {summary['samples']:,} {summary['scored_on']} samples"
            + (f"; 95% interval of the mean {interval} cm" if interval else "")
            + f". Split: {summary['split']}."
        )
    return "\n".join([aligned(rows, text_columns=2), "", *notes])


def figure_list(metrics: Mapping[str, Any]) -> str:
    """One evaluation, a figure to a line."""
    rows = [
        [
            heading(name),
            cell(name, value),
            " to ".join(cell(name, end) for end in metrics["intervals_95"].get(name, ())),
        ]
        for name, value in metrics.items()
        if type(value) in (int, float)
    ]
    return aligned([["Simulated data" if metrics["simulated"] else "", "", "95% interval"], *rows])


def study_table(table: "pd.DataFrame") -> str:
    """A long table is cut short, since its file has all of it."""
    shown = table.drop(columns="simulated").head(MOST_ROWS)
    rows = [[cell(name, value) for name, value in row.items()] for row in shown.to_dict("records")]
    lines = [aligned([[heading(name) for name in shown], *rows], text_columns=0)]
    if len(table) > MOST_ROWS:
        lines.append(f"... and {len(table) - MOST_ROWS:,} more rows")
    return "\n".join(lines + ["The data is simulated."] * bool(table["simulated"].any()))
