"""The Prefect tasks. They are the same on this machine and on a cluster."""

from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from csiloc_flows.orchestration import steps
from csiloc_flows.services import workers


def _worker_died(task: Any, run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), BrokenProcessPool)


def _do(on_cluster: bool, step: Callable[..., None], *arguments: Any) -> None:
    """A Dask worker is a process of its own already."""
    if on_cluster:
        step(*arguments)
    else:
        workers.call(step, *arguments)


# Prefect's cache would miss edits to the code; features and members have fingerprints of their own.
_OPTIONS: dict[str, Any] = {
    "task_run_name": "{label}",
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": 2,
    "retry_condition_fn": _worker_died,
}


@task(name="extract", **_OPTIONS)
def extract(label: str, order: Path, root: Path, first: int, stop: int, threads: int, on_cluster: bool) -> None:
    """Compute features of some blocks of a survey."""
    _do(on_cluster, steps.extract, order, root, range(first, stop), threads)


augment = extract.with_options(name="augment")


@task(name="fit", **_OPTIONS)
def fit(label: str, order: Path, root: Path, on_cluster: bool) -> None:
    """Fit one member."""
    _do(on_cluster, steps.fit, order, root)
