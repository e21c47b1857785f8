"""What a training run leaves in its folder, and how that is shown.

model/          the model, with the record from which it can be registered again
members/KEY/    each member that was tried, likewise
report.html, metrics.json, errors.csv
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from csiloc import files
from csiloc.registry.records import RECORD, Record
from csiloc.reporting.headline import conclusions, scored_on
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
    "zone_accuracy": "Right zone",
    "centre_mean_error_m": "Centre",
    "baseline_mean_error_m": "Baseline",
    "guess_zone_accuracy": "Commonest zone",
    "baseline_zone_accuracy": "Baseline's zone",
}
VERDICT = ("baseline", "beats_guess", "beats_baseline", "verdict", "advice")
KINDS = {
    REPORT: files.REPORT,
    METRICS: files.FileKind("metrics", rb'(?s)\A\{\s*"(test|calibration)":.*"simulated":'),
    CDF: files.FileKind("distribution of errors", rb"\Aerror_m,share\s"),
}


@dataclass(frozen=True)
class Outcome:
    """`folder` lasts as long as the session. `standing` says whether the version is the champion, and why."""

    folder: Path
    uri: str
    standing: str

    def save_model(self, target: Path) -> None:
        with files.replacing(target, "model.json") as draft:
            shutil.copytree(self.folder / "model", draft, dirs_exist_ok=True)
            shutil.copy(self.folder / REPORT, draft)

    def save_results(self, target: Path) -> None:
        """Members come before the model that names them and go after it, so a crash leaves a whole result."""
        members = {folder.name: folder for folder in (self.folder / "members").iterdir()}
        for name, folder in members.items():
            _remove_member(target / "members" / name)
            with files.replacing(target / "members" / name, RECORD) as draft:
                shutil.copytree(folder, draft, copy_function=shutil.move, dirs_exist_ok=True)
        with files.replacing(target / "model", "model.json") as draft:
            shutil.copytree(self.folder / "model", draft, dirs_exist_ok=True)
        for name in KINDS:
            with files.replacing(target / name) as draft:
                shutil.copy(self.folder / name, draft)
        for folder in list((target / "members").iterdir()):
            if folder.name not in members:
                _remove_member(folder)

    def text(self, name: str) -> str:
        table = error_table({name: Record.read(self.folder / "model").summary})
        return f"{table}\nRegistered as {self.uri}. {self.standing}"


def check_results(folder: Path) -> None:
    """Refuse, before any training, a folder of results in which a user's file would be replaced."""
    for target in (folder / "*", folder / "members/*"):
        files.remove_drafts(target)
    files.check_replaceable(folder / "model", "model.json")
    for name, kind in KINDS.items():
        files.check_output(folder / name, kind)


def _remove_member(folder: Path) -> None:
    """Anything else that lies in `members` is the user's."""
    if re.fullmatch("[0-9a-f]{32}", folder.name) and folder.is_dir():
        for name in (
            RECORD,
            files.MANIFEST,
            *(f"{a}.{b}" for a in ("model", "evidence") for b in ("json", "safetensors")),
        ):
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def metrics_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """What metrics.json holds."""
    figures = {name: summary[name] for name in (*HEADLINE, "samples", "places") if name in summary}
    words = {name: summary[name] for name in ("simulated", "cross_validated", *VERDICT) if name in summary}
    return {summary["scored_on"]: figures, **words}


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
    """A row for each survey, and under the table what each was scored on, with its verdict."""
    columns = [name for name in HEADLINE if any(name in summary for summary in summaries.values())]
    rows = [["Survey", "Recipe", *(HEADLINE[name] + " (cm)" * name.endswith("_m") for name in columns)]]
    notes = []
    for name, summary in summaries.items():
        figures = (cell(column, summary.get(column)) for column in columns)
        rows.append([name + " (simulated)" * summary["simulated"], summary["recipe"], *figures])
        notes += [f"{name}: {scored_on(summary)}", *(f"  {line}" for line in conclusions(summary))]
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
