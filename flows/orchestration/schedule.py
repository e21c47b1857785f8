"""The retraining deployment, and serving it and the check for `csiloc ui`."""

import asyncio
import os
import signal
import subprocess
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from subprocess import PIPE, STDOUT
from typing import Any

from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.actions import DeploymentScheduleCreate, GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Completed, Crashed, State
from prefect.types.entrypoint import EntrypointType

from csiloc.errors import CsilocError
from csiloc.registry import pages, store
from csiloc.registry.project import Project
from csiloc.registry.promotion import CHAMPION
from csiloc.registry.versions import resolve
from csiloc_flows.orchestration import links
from csiloc_flows.orchestration.monitoring import check
from csiloc_flows.orchestration.recovery import UNFINISHED
from csiloc_flows.orchestration.session import site
from csiloc_flows.params import PARAMS, Params, parse_yaml
from csiloc_flows.services.addresses import own_prefect

NIGHTLY, BEFORE_RETRAINING = "0 3 * * *", "0 2 * * *"
POLL_SECONDS = 2
STOP_SECONDS = 20
"""Prefect kills a cancelled run's process after 30."""
_EDITABLE = {"schedule", "active", "parameters", "slug"}


@flow(flow_run_name=lambda: f"retrain {datetime.now():%Y-%m-%d %H:%M:%S}", persist_result=False)
def retrain(surveys: list[str] = [], force: bool = False, push: bool = False) -> State:  # noqa: B006
    """Pick up new raw files, and bring the DVC pipeline up to date.

    Args:
        surveys: Names from params.yaml. Leave it empty for all of them.
        force: Run the stages even if nothing has changed.
        push: Afterwards, send data and models to DVC's default remote.
    """
    project = Project.find()
    params = Params.load(project.root / PARAMS)
    names = [params.job(name).name for name in surveys]
    with project.lock("retrain"), store.explained():
        before = _stages(project), _standings(project, names or params.surveys)
        _run(project, "dvc", "repro", *["--force"] * force, *(f"train@{name}" for name in names))
        if names:
            # DVC's own `register` stage would first train the other surveys too.
            _run(project, "csiloc", "stage", "register", *names)
        if push:
            _run(project, "dvc", "push")
        standings = _standings(project, names or params.surveys)
    for name, (newest, champion) in standings.items():
        links.show_in_prefect(
            name,
            f"The newest model is {_link(project, name, newest)}. The champion is {_link(project, name, champion)}.",
        )
    if not force and (_stages(project), standings) == before:
        return Completed(name="Unchanged", message="Nothing had changed.")
    moved = [name for name, (_, champion) in standings.items() if champion != before[1][name][1]]
    news = "".join(f" The champion of {name} is now version {standings[name][1]}." for name in moved)
    return Completed(message=f"The pipeline is up to date.{news}")


def _stages(project: Project) -> dict[str, Any]:
    """What DVC last recorded of each stage. What `register` does shows in the registry."""
    file = project.root / "dvc.lock"
    stages = parse_yaml(file.read_bytes(), str(file))["stages"] if file.exists() else {}
    return {name: stage for name, stage in stages.items() if name != "register"}


def _standings(project: Project, names: Iterable[str]) -> dict[str, tuple[str | None, str | None]]:
    """The numbers of each survey's newest version and of its champion."""
    client = store.connect(project)

    def number(address: str) -> str | None:
        with suppress(CsilocError):
            return str(resolve(client, address).version)
        return None

    return {name: (number(f"models:/{name}/latest"), number(f"models:/{name}@{CHAMPION}")) for name in names}


def _link(project: Project, name: str, number: str | None) -> str:
    if number is None:
        return "not set"
    return pages.link(f"version {number} of {name}", links.to_mlflow(project, pages.version_page(name, number)))


def _run(project: Project, *command: str) -> None:
    """Log what the command prints. If this run is cancelled, the command ends, with all that it started."""
    # The stages' flows are runs of their own, so they must not inherit this run's identity.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT__")}
    env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env.get("PATH", "")])
    errors: list[str] = []
    with subprocess.Popen(
        command, cwd=project.root, env=env, stdout=PIPE, stderr=STDOUT, errors="replace", start_new_session=True
    ) as process:
        assert process.stdout is not None
        try:
            for line in filter(None, map(str.rstrip, process.stdout)):
                get_run_logger().info("%s", line)
                errors += [line] * line.startswith(("csiloc:", "ERROR:"))
        except BaseException:
            _stop(process)
            raise
    if process.returncode:
        raise CsilocError(f"`{' '.join(command[:2])}` failed. {' '.join(errors)}")


def _stop(process: subprocess.Popen[str]) -> None:
    """The pipe closes once the stage has closed its runs and ended."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.communicate(timeout=STOP_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def serve(project: Project, ready: Callable[[], None]) -> None:
    """Run the deployments until the process is ended. What was edited in the UI is kept."""
    # On a user's own server, other projects have deployments too.
    name = f"{project.root.name}-{site(project)}" if own_prefect() else "pipeline"
    runner = Runner(name, query_seconds=POLL_SECONDS, prefetch_seconds=0, limit=1, pause_on_shutdown=False)
    for served, cron in ((retrain, NIGHTLY), (check, BEFORE_RETRAINING)):
        edits = _edits(f"{served.name}/{name}", cron)
        runner.add_flow(served, name, concurrency_limit=1, entrypoint_type=EntrypointType.MODULE_PATH, **edits)
    ready()
    asyncio.run(runner.start())


def _edits(deployment: str, cron: str) -> dict[str, Any]:
    try:
        earlier = get_client(sync_client=True).read_deployment_by_name(deployment)
    except ObjectNotFound:
        return {"schedules": [CronSchedule(cron=cron)]}
    _clear_backlog(earlier)
    schedules = [
        DeploymentScheduleCreate.model_validate(each.model_dump(include=_EDITABLE)) for each in earlier.schedules
    ]
    return {"schedules": schedules, "parameters": earlier.parameters, "paused": earlier.paused}


def _clear_backlog(deployment: DeploymentResponse) -> None:
    """Close the runs that were cut off, and drop those missed since, so that opening the UI starts no training."""
    client = get_client(sync_client=True)

    def runs(**conditions: Any) -> list[Any]:
        chosen = FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment.id]}, **conditions})
        return client.read_flow_runs(flow_run_filter=chosen)

    for run in runs(state={"type": {"any_": UNFINISHED}}):
        client.set_flow_run_state(run.id, Crashed(message="`csiloc ui` was stopped."), force=True)
    for run in runs(state={"type": {"any_": ["SCHEDULED"]}}, expected_start_time={"before_": datetime.now(UTC)}):
        if run.auto_scheduled:
            client.delete_flow_run(run.id)
    if limit := deployment.global_concurrency_limit:
        client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
