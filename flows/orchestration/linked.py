"""One flow run as Prefect and MLflow both know it, with links from each to the other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import UUID

from prefect.runtime import flow_run

from csiloc.registry import pages
from csiloc.registry.records import Record
from csiloc.registry.runs import COMMIT, NOTE, Run
from csiloc.registry.versions import ModelVersion, Registry
from csiloc_flows.orchestration import links
from csiloc_flows.orchestration.session import Session
from csiloc_flows.params import DATA, READ, SPLIT, Job
from csiloc_flows.services import workers


@dataclass
class LinkedRun:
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
        self.show(version.tags["title"], version.run_id, task_run)
        return version

    def add_reused(self, member: ModelVersion, folder: Path, task_run: UUID) -> None:
        tags = self.tags | _link(self.session, "task-run", task_run)
        run = self.registry.show_reused(member, folder, self.run, tags)
        self.show(run.info.run_name, run.info.run_id, task_run)

    def show(self, label: str, run_id: str, task_run: UUID | None = None) -> None:
        page = links.to_mlflow(self.session.project, pages.run_page(self.registry.experiment, run_id))
        links.show_in_prefect(label, pages.link(f"{label} in MLflow", page), task_run)

    def _from_root(self, path: str) -> str:
        """Relative to the project if it lies there, so that the project can move."""
        whole, root = Path(os.path.abspath(Path(path).expanduser())), self.session.project.root  # noqa: PTH100
        if "DVC_ROOT" in os.environ:
            # An experiment may be running in a temporary copy of the project.
            root = Path.cwd()
        return str(whole.relative_to(root) if whole.is_relative_to(root) else whole)


def _link(session: Session, kind: str, identity: UUID | str) -> dict[str, str]:
    url = links.to_prefect(session.project, kind, identity)
    return {"prefect_url": url, NOTE: pages.link("This run in Prefect", url)}


@contextmanager
def linked_run(session: Session, job: Job, kind: str) -> Iterator[LinkedRun]:
    """Open the MLflow run of the present flow run, under the same name."""
    registry = Registry(session.project, job.name, session.name)
    with registry.running(Record(flow_run.name, kind, tags=_link(session, "flow-run", flow_run.id))) as run:
        linked = LinkedRun(session, job, registry, run)
        linked.show("This run", run.info.run_id)
        try:
            yield linked
        finally:
            # After a failure or Ctrl-C, Prefect would otherwise wait for the tasks under way.
            workers.stop()
