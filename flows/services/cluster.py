"""A Dask cluster in place of this machine's workers."""

from pathlib import Path
from typing import Any

from csiloc.errors import CsilocError, listing, require
from csiloc.registry.code import member_fingerprint

WAIT_SECONDS = 60


def task_runner(address: str) -> Any:
    return require("prefect_dask", "cluster").DaskTaskRunner(address=address)


def killed_worker() -> Any:
    """The error that Dask raises once a task has cost it several workers."""
    return require("distributed", "cluster").KilledWorker


def check(address: str, scratch: Path) -> None:
    """Refuse a cluster that has no workers, cannot see the work folder, or runs other code."""
    distributed = require("distributed", "cluster")
    try:
        with distributed.Client(address, timeout=WAIT_SECONDS // 4, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
            sees, code = client.run(scratch.is_dir), client.run(member_fingerprint)
    except (OSError, ValueError, ImportError) as error:
        raise CsilocError(f"The Dask cluster at {address} cannot be used: {error}") from None
    if blind := [worker for worker, seen in sees.items() if not seen]:
        raise CsilocError(f"The workers {listing(blind)} cannot see {scratch}. Set compute.work to a shared folder.")
    if other := [worker for worker, fingerprint in code.items() if fingerprint != member_fingerprint()]:
        raise CsilocError(f"The workers {listing(other)} run another version of csiloc. Install this one there.")
