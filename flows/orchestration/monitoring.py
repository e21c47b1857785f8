"""The deployment that checks recent captures against each survey's champion."""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time

from prefect import flow, get_run_logger
from prefect.events import emit_event
from prefect.runtime import flow_run
from prefect.states import Completed, State

import csiloc
from csiloc.errors import CsilocError, listing
from csiloc.io.files.source import Source
from csiloc.registry import pages, store
from csiloc.registry.checks import log_check
from csiloc.registry.project import Project
from csiloc.registry.promotion import CHAMPION
from csiloc.registry.runs import Runs
from csiloc.registry.versions import resolve, uri
from csiloc.reporting.check import Check
from csiloc_flows.orchestration import links
from csiloc_flows.params import PARAMS, Params

CHANGED_EVENT = "csiloc.environment.changed"
MOST_CHARTED_ARRAYS = 32
STANDING_TABLE = "places.csv"
"""It describes the floor, not a capture, so it is read however old it is."""


@flow(flow_run_name=lambda: f"check {datetime.now():%Y-%m-%d %H:%M:%S}", persist_result=False)
def check(surveys: list[str] = [], folder: str = "data/recent", hours: float = 24) -> State:  # noqa: B006
    """Check whether the radio environment has changed since each champion's survey.

    Args:
        surveys: Names from params.yaml. Leave it empty for all that have recent captures.
        folder: It holds a folder of captures for each survey, under the survey's name. They need no labels.
        hours: Only files that were written or copied there within so many hours are read.
    """
    project = Project.find()
    project.offer_modules()
    params, root = Params.load(project.root / PARAMS), project.root / Path(folder).expanduser()
    checks, failures = {}, []
    for name in [params.job(name).name for name in surveys] or params.surveys:
        try:
            if surveys and not (root / name).is_dir():
                raise CsilocError(f"{root / name} is not a folder of captures.")
            if files := _recent(root / name, hours):
                with store.explained():
                    checks[name] = _check(project, name, root / name, files)
        except CsilocError as error:
            # One survey's bad file must not silence another's alarm.
            failures.append(f"{name}: {error}")
    if failures:
        raise CsilocError(" ".join(failures))
    if not checks:
        return Completed(name="Idle", message=f"No survey has a capture of the last {hours:g} hours in {folder}/NAME.")
    message = " ".join(f"{name}: {' '.join(each.lines[: 1 + len(each.changes[:3])])}" for name, each in checks.items())
    return Completed(name="Changed" if any(each.changed for each in checks.values()) else "Unchanged", message=message)


def _recent(folder: Path, hours: float) -> list[Path]:
    files = Source(folder).files if folder.is_dir() else []
    # A copy may keep the original's time of modification, but its time of change is its own.
    recent = [file for file in files if time() - file.stat().st_ctime < 3600 * hours and file.name != STANDING_TABLE]
    return recent and recent + [file for file in files if file.name == STANDING_TABLE]


def _check(project: Project, name: str, folder: Path, files: list[Path]) -> Check:
    runs = Runs(project, name, owner="")
    version = resolve(runs.client, f"models:/{name}@{CHAMPION}")
    localizer = csiloc.load(uri(version))
    with TemporaryDirectory() as scratch:
        for file in files:
            (link := Path(scratch, file.relative_to(folder))).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
        try:
            survey = csiloc.read(scratch, like=localizer)
            result = localizer.check(survey)
        except CsilocError as error:
            raise CsilocError(str(error).replace(scratch, str(folder))) from None
    for line in (*survey.notes, *result.lines):
        get_run_logger().info("%s: %s", name, line)
    if result.changed:
        emit_event(
            CHANGED_EVENT,
            {"prefect.resource.id": f"csiloc.survey.{name}", "prefect.resource.name": name},
            payload={"model": uri(version), "changed_arrays": result.changed_arrays, "message": " ".join(result.lines)},
        )
    tags = {
        "verdict": result.verdict,
        "changed_arrays": listing(result.changed_arrays),
        "simulated": str(result.simulated).lower(),
        "prefect_url": links.to_prefect(project, "flow-run", flow_run.id),
    }
    run = log_check(runs, version, _figures(result, localizer), tags)
    history = pages.link(
        "All checks in MLflow", links.to_mlflow(project, pages.run_page(runs.experiment, run.info.run_id))
    )
    links.show_in_prefect(f"Check of {name}", "\n\n".join([*map(pages.text, result.lines), history]))
    return result


def _figures(result: Check, localizer: csiloc.Localizer) -> dict[str, float]:
    values = result.to_dict() | {"changed_arrays": len(result.changed_arrays)}
    values |= {f"labelled_{name}": value for name, value in (result.evaluation or {}).items() if name != "simulated"}
    layout = localizer.model.layout
    if layout.shape[0] <= MOST_CHARTED_ARRAYS:
        # By number, since MLflow allows few characters in a metric's name.
        scores = result.array_scores
        values |= {f"score_array_{layout.array_numbers.get(name, name)}": scores[name] for name in scores}
    return {
        name: float(value) for name, value in values.items() if isinstance(value, int | float) and name != "simulated"
    }
