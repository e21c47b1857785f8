"""Making MLflow and Prefect agree with what is really running."""

from typing import Any

from csiloc.registry import runs, store
from csiloc_flows.orchestration.session import Session
from csiloc_flows.services.addresses import own_prefect

OWNER = "session:"
UNFINISHED = ["PENDING", "RUNNING", "CANCELLING"]
RECORD_SECONDS = 15


def close_mlflow_runs(session: Session) -> None:
    runs.close_abandoned(store.connect(session.project), lambda owner: session.abandoned(owner, store.is_shared()))


def close_prefect_runs(session: Session) -> None:
    """Mark as crashed the flow and task runs of sessions that have died."""
    from prefect import get_client
    from prefect.states import Crashed

    def dead(run: Any) -> bool:
        owners = [tag.removeprefix(OWNER) for tag in run.tags if tag.startswith(OWNER)]
        return any(session.abandoned(owner, shared=own_prefect() is not None) for owner in owners)

    with get_client(sync_client=True) as client:
        for kind, set_state in (("task_runs", client.set_task_run_state), ("flow_runs", client.set_flow_run_state)):
            for run in filter(dead, _unfinished(client, kind)):
                set_state(run.id, Crashed(message="Its process died."), force=True)


def send_last_events() -> None:
    """Send the last events and logs while the server is still there to take them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=RECORD_SECONDS)
    APILogWorker.drain_all(timeout=RECORD_SECONDS)


def _unfinished(client: Any, kind: str) -> list[Any]:
    from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter

    state = {"state": {"type": {"any_": UNFINISHED}}}
    found: list[Any] = []
    while page := (
        client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(state), offset=len(found))
        if kind == "flow_runs"
        else client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(state), offset=len(found))
    ):
        found += page
    return found
