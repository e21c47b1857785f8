"""Sharing the cores between threads, with progress on standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress(items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has taken a second, if standard error is a terminal."""
    if not (label and sys.stderr and sys.stderr.isatty()) or (isinstance(items, Sequence) and len(items) == 1):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=1, leave=False)


@cache
def _pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def map_threads(function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None) -> list[Result]:
    """Map in order over threads that share out the cores. Suits NumPy work, which releases the GIL."""
    if len(items) <= 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    workers = min(cores(), len(items))
    pool = ThreadPoolExecutor(workers)
    try:
        with _pools().limit(limits=cores() // workers, user_api="blas"):
            return list(progress(pool.map(function, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
