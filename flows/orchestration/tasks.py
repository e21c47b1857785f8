"""The Prefect tasks. Each is handed its work as a function, so they are the same on this machine and on a cluster."""

from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any
from uuid import UUID

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run


def _worker_died(task: Any, run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), BrokenProcessPool)


# Prefect's cache would miss edits to the code; features and members have keys of their own.
_OPTIONS: dict[str, Any] = {"task_run_name": "{label}", "cache_policy": NO_CACHE, "persist_result": False}


@task(name="fit", retries=2, retry_condition_fn=_worker_died, **_OPTIONS)
def fit(label: str, work: Callable[[], None]) -> None:
    work()


@task(name="extract", **_OPTIONS)
def extract(label: str, work: Callable[[], None]) -> None:
    """A function of its own, since Dask names a task after its function."""
    work()


augment = extract.with_options(name="augment")


@task(name="reuse", **_OPTIONS)
def reuse(label: str) -> UUID:
    """Stands in the run's graph for a member that was taken from the registry."""
    return UUID(task_run.id)
