"""The retraining deployment that `csiloc ui` serves."""

import asyncio
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from datetime import UTC, datetime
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
from csiloc.registry.project import Project
from csiloc_flows.orchestration.recovery import UNFINISHED
from csiloc_flows.orchestration.session import site
from csiloc_flows.params import PARAMS, Params
from csiloc_flows.services.servers import own_prefect

NIGHTLY = "0 3 * * *"
POLL_SECONDS = 2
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
    params, lock = Params.load(project.root / PARAMS), project.root / "dvc.lock"
    stages = [f"train@{params.job(name).name}" for name in surveys]
    with project.lock("retrain"):
        before = lock.exists() and lock.read_bytes()
        _dvc(project, "repro", *["--force"] * force, *stages)
        if push:
            _dvc(project, "push")
        if not force and lock.read_bytes() == before:
            return Completed(name="Unchanged", message="Nothing had changed.")
    return Completed(message="The pipeline is up to date.")


def _dvc(project: Project, *words: str) -> None:
    # The stages' flows are runs of their own, so they must not inherit this run's identity.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT__")}
    env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), env.get("PATH", "")])
    command, errors = [sys.executable, "-m", "dvc", *words], []
    with subprocess.Popen(
        command, cwd=project.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        assert process.stdout is not None
        for line in filter(None, map(str.rstrip, process.stdout)):
            get_run_logger().info("%s", line)
            errors += [line] * line.startswith(("csiloc:", "ERROR:"))
    if process.returncode:
        raise CsilocError(f"`dvc {words[0]}` failed. {' '.join(errors)}")


def serve(project: Project, ready: Callable[[], None]) -> None:
    """Run the deployment until the process is ended. What was edited in the UI is kept."""
    # On a user's own server, other projects have deployments too.
    name = f"{project.root.name}-{site(project)}" if own_prefect() else "pipeline"
    edits: dict[str, Any] = {"schedules": [CronSchedule(cron=NIGHTLY)]}
    try:
        earlier = get_client(sync_client=True).read_deployment_by_name(f"{retrain.name}/{name}")
    except ObjectNotFound:
        pass
    else:
        _clear_backlog(earlier)
        schedules = [
            DeploymentScheduleCreate.model_validate(each.model_dump(include=_EDITABLE)) for each in earlier.schedules
        ]
        edits = {"schedules": schedules, "parameters": earlier.parameters, "paused": earlier.paused}
    runner = Runner(name, query_seconds=POLL_SECONDS, prefetch_seconds=0, limit=1, pause_on_shutdown=False)
    runner.add_flow(retrain, name, concurrency_limit=1, entrypoint_type=EntrypointType.MODULE_PATH, **edits)
    ready()
    asyncio.run(runner.start())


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
