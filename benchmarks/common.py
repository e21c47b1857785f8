"""What the benchmark scripts share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from csiloc import Survey
from csiloc.parallel import map_threads


def bench_data() -> Path:
    if "CSILOC_BENCH_DATA" not in os.environ:
        sys.exit("Skipped: set CSILOC_BENCH_DATA to the folder that holds the benchmark surveys.")
    return Path(os.environ["CSILOC_BENCH_DATA"]).resolve()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The quickest of so many runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def environment() -> dict[str, str]:
    """With this Python's scripts first on the path."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command: object, cwd: Path | str) -> None:
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment(), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")


def by_block(function: Callable[[np.ndarray], np.ndarray], survey: Survey) -> np.ndarray:
    return np.concatenate(map_threads(lambda rows: function(survey.channels(rows)), survey.blocks()))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
