"""What the benchmark scripts share."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import numpy as np

from csiloc import Localizer, Survey, load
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


def add_models_option(parser: ArgumentParser) -> None:
    parser.add_argument("--models", type=Path, metavar="DIR", help="keep the models here, and use those that are there")


def fitted(train: Survey, models: Path | None, name: str, anew: bool = False) -> Localizer:
    """`auto` with its defaults."""
    kept = models and models / name.replace(" ", "_")
    if kept and kept.exists() and not anew:
        return load(kept)
    model = Localizer().fit(train)
    if kept:
        model.save(kept)
    return model


def length(metres: float) -> str:
    return f"{metres:.2f} m" if metres >= 1 else f"{100 * metres:.{2 if metres < 0.1 else 1}f} cm"


def shown(time: float) -> str:
    return f"{time:,.1f} s" if time >= 1 else f"{1e3 * time:.3g} ms" if time >= 1e-4 else f"{1e6 * time:.0f} us"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
