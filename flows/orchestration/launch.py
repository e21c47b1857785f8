"""Running a flow: check the input, start what it needs side by side, and leave nothing behind."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any

from csiloc.errors import CsilocError
from csiloc.io.text.names import printable
from csiloc.parallel import cores
from csiloc.registry.code import candidate_fingerprint
from csiloc_flows import importing
from csiloc_flows.orchestration.session import Session, is_held
from csiloc_flows.params import Job
from csiloc_flows.services import cluster, servers
from csiloc_flows.services.addresses import Ports, own_prefect
from csiloc_flows.services.workers import workers

if TYPE_CHECKING:
    from csiloc.selection.dataset import Dataset
    from csiloc.survey import Survey

SURVEY: ContextVar["Survey"] = ContextVar("survey")
"""That of the running flow. As a parameter, Prefect would record it, and send it to a cluster with every task."""
DATASET: ContextVar["Dataset"] = ContextVar("dataset")
"""Its labels and split."""


def say(message: str) -> None:
    """Progress, which is no part of the result."""
    print(message, file=sys.stderr, flush=True)


def ingest(session: Session, job: Job) -> None:
    """Read the raw files, say what is wrong with them, and refuse a survey or split that cannot be trained on."""
    from csiloc.io import read
    from csiloc.reporting.inspection import inspect
    from csiloc.selection.dataset import Dataset

    session.project.offer_modules()
    candidate_fingerprint(job.candidates)
    survey = read(job.data, job.read)
    found = [*survey.notes, *(f"Problem: {problem}" for problem in inspect(survey).problems)]
    say(
        "\n".join(
            [
                f"{job.name}: {repr(survey).strip('<>').replace(' Survey:', ',').removeprefix('Survey: ')}",
                *map(printable, found),
            ]
        )
    )
    SURVEY.set(survey)
    DATASET.set(Dataset.of(survey, job.split))
    say(f"Split: {DATASET.get().split.description}")


def launch(
    session: Session, job: Job, flow: str, title: str, before: Callable[[], None] | None = None, **parameters: Any
) -> Any:
    """Run `csiloc_flows.orchestration.flows.FLOW(session, job, **parameters)` as a Prefect flow, on the job's survey.

    `before` is work to do while the server starts.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ingest(session, job)
    if address := session.compute.cluster:
        cluster.check(address, session.scratch)
    with ExitStack() as stack:
        server = stack.enter_context(_prefect_server(session))
        if not address:
            stack.enter_context(workers())
        # The server and the workers start while this process imports.
        with importing():
            import prefect
            from prefect.task_runners import ThreadPoolTaskRunner

            import csiloc.reporting.report  # noqa: F401
            from csiloc.registry import store
            from csiloc_flows.orchestration import flows, recovery
            from csiloc_flows.orchestration.cancelling import cancellable

            stack.enter_context(store.explained())
            recovery.close_mlflow_runs(session)
        if before:
            before()
        if server:
            server.wait_until_ready()
        stack.enter_context(prefect_explained())
        recovery.close_prefect_runs(session)
        stack.callback(recovery.send_last_events)
        with prefect.tags(job.name, owner := recovery.OWNER + session.name), cancellable(owner):
            return prefect.Flow(
                getattr(flows, flow),
                name=flow,
                flow_run_name=f"{job.name} {title} {datetime.now():%Y-%m-%d %H:%M:%S}",
                task_runner=cluster.task_runner(address) if address else ThreadPoolTaskRunner(cores()),
                validate_parameters=False,
                persist_result=False,
            )(session, job, **parameters)


@contextmanager
def _prefect_server(session: Session) -> Iterator[servers.Child | None]:
    """The user's own server, or that of `csiloc ui`, or else one that is started for this flow."""
    project = session.project
    if own_prefect() or is_held(project, "prefect-ui"):
        servers.configure_prefect(project, None if own_prefect() else Ports.of(project).prefect)
        yield None
        return
    listener = servers.listen()
    servers.configure_prefect(project, listener.getsockname()[1])
    with servers.child("prefect-api", project, listener) as server:
        yield server


@contextmanager
def prefect_explained() -> Iterator[None]:
    import httpx
    from prefect.settings import get_current_settings

    try:
        yield
    except httpx.HTTPError as error:
        address = get_current_settings().api.url
        raise CsilocError(f"The Prefect server at {address} failed: {str(error).splitlines()[0]}") from error
