"""What a training run leaves in its folder.

model/          the model, with the record from which it can be registered again
members/KEY/    each member that was tried, likewise
report.html, metrics.json, errors.csv
"""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from csiloc import files
from csiloc.registry.records import RECORD, Record
from csiloc.reporting.terminal import HEADLINE, error_table

RESULTS = Path("results")
REPORT, METRICS, CDF = "report.html", "metrics.json", "errors.csv"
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
