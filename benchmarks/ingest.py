"""Time reading against plain baselines, and check that ingestion scales. Usage: python benchmarks/ingest.py"""

import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import seconds

from csiloc.io import read, write
from csiloc.io.channels.rows import LazyRows
from csiloc.io.store import write_store
from csiloc.survey import Survey

best = partial(seconds, repeats=2)


def sweeps(folder: Path) -> None:
    import pandas as pd

    plain = best(lambda: [pd.read_csv(file, sep=";", comment="#").shape for file in folder.rglob("*.csv")])
    ours = best(lambda: read(folder))
    print(f"UCI layout (simulated): {ours:.2f} s; a pandas.read_csv loop {plain:.2f} s; {plain / ours:.1f}x faster")


def ingest(path: Path) -> tuple[float, float]:
    """Seconds from a file to a store, and this process's peak memory in MB."""
    taken = best(lambda: write_store(read(path), path.with_suffix(".store")))
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scaling(samples: int) -> tuple[float, float]:
    shape = (1, 16, 256)

    def noise(start: int, stop: int) -> np.ndarray:
        return np.random.default_rng(start).random((stop - start, *shape, 2), np.float32).view(np.complex64)[..., 0]

    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        write(Survey(LazyRows((samples, *shape), np.complex64, noise), np.zeros((samples, 2))), Path(folder, "s.h5"))
        return pool.submit(ingest, Path(folder, "s.h5")).result()


if __name__ == "__main__":
    # First, while this process is small: a child's peak memory starts from its parent's.
    for count in (5_000, 50_000):
        print("{:,} random samples to a store: {:.2f} s, {:.0f} MB".format(count, *scaling(count)))
    if (data := os.environ.get("CSILOC_BENCH_DATA")) and Path(data, "rooms").exists():
        sweeps(Path(data, "rooms"))
    else:
        print("Skipped the UCI layout: CSILOC_BENCH_DATA does not hold `rooms`.")
