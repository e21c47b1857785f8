"""Prefect flows, the DVC stages and the command line. Installed as `csiloc_flows`."""

import gc


def collect_rarely() -> None:
    """Importing the stack makes a great many objects and little garbage. Looking for it takes a fifth of the time."""
    gc.set_threshold(100_000)
