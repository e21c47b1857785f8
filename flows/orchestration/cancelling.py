"""Prefect's Cancel button, for the runs that no deployment started. Prefect itself only marks those as cancelling."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, main_thread
from typing import Any

import httpx
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled

POLL_SECONDS = 2


@contextmanager
def cancellable(tag: str) -> Iterator[None]:
    """Interrupt the block when the flow run with this tag is cancelled, and mark an interrupted run as cancelled."""
    client, ended = get_client(sync_client=True), Event()

    def runs() -> list[Any]:
        return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate({"tags": {"all_": [tag]}}))

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            with suppress(httpx.HTTPError):
                if any(run.state_type in ("CANCELLING", "CANCELLED") for run in runs()) and not ended.is_set():
                    signal.pthread_kill(main_thread().ident or 0, signal.SIGTERM)
                    return

    Thread(target=watch, daemon=True).start()
    try:
        yield
    except (KeyboardInterrupt, TerminationSignal):
        ended.set()
        for run in runs():
            client.set_flow_run_state(run.id, Cancelled(message="The run was stopped."), force=True)
        raise KeyboardInterrupt from None
    finally:
        ended.set()
