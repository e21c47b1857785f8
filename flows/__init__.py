"""Prefect flows, the DVC stages and the command line. Installed as `csiloc_flows`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """Importing the stack makes a great many objects and little garbage. Looking for it takes a fifth of the time."""
    gc.set_threshold(100_000)


@contextmanager
def importing() -> Iterator[None]:
    """What the block makes lasts as long as the process, so it is never searched for garbage, not even at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
