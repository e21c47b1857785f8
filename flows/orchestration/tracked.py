"""One flow run as Prefect and MLflow both know it, with links from each to the other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from csiloc.registry.records import Record
from csiloc.registry.runs import COMMIT, NOTE, Run, page
from csiloc.registry.versions import ModelVersion, Registry
from csiloc_flows.orchestration.session import Session
from csiloc_flows.params import DATA, READ, SPLIT, Job
from csiloc_flows.services import workers
from csiloc_flows.services.servers import Ports, address, own_mlflow, own_prefect


@dataclass
class Tracked:
    session: Session
    job: Job
    registry: Registry
    run: Run

    @cached_property
    def tags(self) -> dict[str, str]:
        """What every run of this job says of itself, and what `csiloc assemble` finds the survey by."""
        job, project = self.job.relocated(self._from_root, os.path.exists), self.session.project
        return {
            "survey": job.name,
            "recipe": job.recipe,
            DATA: job.data,
            READ: job.read.model_dump_json(exclude_defaults=True),
            SPLIT: job.split.model_dump_json(exclude_defaults=True),
        } | ({COMMIT: project.commit} if project.commit else {})

    def add_member(self, folder: Path, task_run: UUID) -> ModelVersion:
        version = self.registry.add(folder, self.run, _link(self.session, "task-run", task_run))
        self.link_to(version.run_id, task_run)
        return version

    def link_to(self, run_id: str, task_run: UUID | None = None) -> str:
        url = page(own_mlflow() or address(Ports.of(self.session.project).mlflow), self.registry.experiment, run_id)
        link = f"[{'A member' if task_run else 'This run'} in MLflow]({url})"
        artifact = ArtifactCreate(
            type="markdown", data=link, description=link, flow_run_id=flow_run.id, task_run_id=task_run
        )
        get_client(sync_client=True).create_artifact(artifact)
        return url

    def _from_root(self, path: str) -> str:
        """Relative to the project if it lies there, so that the project can move."""
        whole, root = Path(os.path.abspath(Path(path).expanduser())), self.session.project.root  # noqa: PTH100
        if "DVC_ROOT" in os.environ:
            # An experiment may be running in a temporary copy of the project.
            root = Path.cwd()
        return str(whole.relative_to(root) if whole.is_relative_to(root) else whole)


def _link(session: Session, kind: str, identity: UUID | str) -> dict[str, str]:
    url = f"{own_prefect() or address(Ports.of(session.project).prefect)}/runs/{kind}/{identity}"
    return {"prefect_url": url, NOTE: f"[This run in Prefect]({url})"}


@contextmanager
def track(session: Session, job: Job, kind: str) -> Iterator[Tracked]:
    """Open the MLflow run of the present flow run, under the same name."""
    registry = Registry(session.project, job.name, session.name)
    with registry.running(Record(flow_run.name, kind, tags=_link(session, "flow-run", flow_run.id))) as run:
        tracked = Tracked(session, job, registry, run)
        get_run_logger().info("MLflow run: %s", tracked.link_to(run.info.run_id))
        try:
            yield tracked
        finally:
            # After a failure or Ctrl-C, Prefect would otherwise wait for the tasks under way.
            workers.stop()
