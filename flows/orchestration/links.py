"""Links from one UI to the other."""

import re
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from csiloc.registry.project import Project
from csiloc_flows.services.addresses import Ports, address, own_mlflow, own_prefect, redirect


def to_mlflow(project: Project, page: str) -> str:
    """For a link that Prefect shows. Between the two UIs of `csiloc ui`, it holds whatever their ports become."""
    if own_mlflow() or own_prefect():
        return f"{own_mlflow() or address(Ports.of(project).mlflow)}/{page}"
    return f"{redirect('mlflow')}/{page}"


def to_prefect(project: Project, kind: str, run: UUID | str) -> str:
    """For a link that MLflow shows to a `flow-run` or `task-run`."""
    if own_prefect():
        return f"{str(get_current_settings().ui_url).rstrip('/')}/runs/{kind}/{run}"
    return f"{address(Ports.of(project).prefect) if own_mlflow() else redirect('prefect')}/runs/{kind}/{run}"


def show_in_prefect(title: str, markdown: str, task_run: UUID | None = None) -> None:
    """Add a card to the Artifacts tab of the present flow run. A card shows its key and its description."""
    key = re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")[:100] or None
    card = ArtifactCreate(
        key=key, type="markdown", data=markdown, description=markdown, flow_run_id=flow_run.id, task_run_id=task_run
    )
    get_client(sync_client=True).create_artifact(card)
