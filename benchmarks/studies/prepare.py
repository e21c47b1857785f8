"""Write the surveys and split files that docs/studies.md uses: python benchmarks/studies/prepare.py FOLDER."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from csiloc import Survey
from csiloc.io import read, write
from csiloc.io.channels.joining import concatenate

PATCH_SAMPLES = 4000


def join(stem: Path, target: Path, simulated: bool, step: int = 1) -> None:
    """A training file and its test file as one survey, with a split file that tells them apart."""
    parts = {side: read(f"{stem}_{side}.npz").select(slice(None, None, step)) for side in ("train", "test")}
    survey, count = concatenate(parts), len(parts["train"])
    write(replace(survey, simulated=simulated), f"{target}.npz")
    np.savez(f"{target}_split.npz", train=np.arange(count), test=np.arange(count, len(survey)))


def patch(survey: Survey) -> Survey:
    """The samples nearest the middle of the floor: fewer to train on, but as dense as the whole."""
    away = np.linalg.norm(survey.labels() - survey.labels().mean(0), axis=1)
    return survey.select(np.sort(away.argsort()[:PATCH_SAMPLES]))


def main(folder: Path) -> None:
    if "CSILOC_BENCH_DATA" not in os.environ:
        sys.exit("Set CSILOC_BENCH_DATA to the folder that holds the benchmark surveys.")
    bench = Path(os.environ["CSILOC_BENCH_DATA"])
    join(bench / "wsr/los_a", folder / "los_a", simulated=False)
    join(bench / "wsr/all", folder / "wsr_third", simulated=False, step=3)
    if not (bench / "table").exists():
        print("Skipped the ray-traced surveys, which are not published.", file=sys.stderr)
        return
    join(bench / "rooms_unseen", folder / "rooms", simulated=True)
    write(replace(patch(read(bench / "table")), simulated=True), folder / "table_patch.npz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
