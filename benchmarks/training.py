"""Time the way from raw files to a registered model, each step against a baseline in the same run.

All data is simulated. The default run takes about ten minutes on two cores.
"""

import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from subprocess import check_output
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import plain
import psutil
from common import environment, header, row, run, seconds

import csiloc
from csiloc.estimators.neural import descent
from csiloc.estimators.neural.mlp import MLP
from csiloc.features.slopes import Slopes
from csiloc.io import write
from csiloc.recipes.local import LocalRunner
from csiloc.selection.dataset import Dataset
from csiloc.settings import SplitSettings
from csiloc.simulation import Simulation, write_raw
from csiloc.simulation.surveys import simulate_lazily

CTW_SAMPLES = 17_486
SMALL = {
    "3x30, `knn`": (Simulation(preset="ctw", antennas=3, subcarriers=30, samples=CTW_SAMPLES // 10), "knn"),
    "Wi-Fi, `auto`": (Simulation(preset="wifi", samples=600), "auto"),
    "Scans, `auto`": (Simulation(preset="floors", grid=8), "auto"),
}
FIT = """
import sys, time, csiloc
localizer, started = csiloc.Localizer(sys.argv[2]), time.perf_counter()
localizer.fit(csiloc.read(sys.argv[1]))
print(time.perf_counter() - started)
"""


def compare(work: str, ours: float, baseline: str, theirs: float, form: str = "{:.2f}x") -> None:
    row(work, f"{ours:,.3g} s", baseline, f"{theirs:,.3g} s", form.format(ours / theirs))


def fit_seconds(file: Path, recipe: str) -> float:
    """Reading and `Localizer.fit`, in a new process, which like the command has yet to import what the fit needs."""
    return float(check_output([sys.executable, "-c", FIT, file, recipe]))


def train_command(file: Path, recipe: str) -> list[str]:
    """With no test set, as in `Localizer.fit`, so that both fit the same members."""
    return ["csiloc", "train", str(file), "--recipe", recipe, "--split", "none", "--out", file.stem]


def small(folder: Path, arguments: Namespace) -> None:
    """A later run finds the databases made, but none of its features or members."""
    write(simulate_lazily(Simulation(preset="tiny")), other := folder / "other.npz")
    for name in ("new", "used"):
        (folder / name).mkdir()
    run(*train_command(other, "knn"), cwd=folder / "used")

    def train_in(state: str) -> float:
        with TemporaryDirectory(dir=folder) as project:
            shutil.copytree(folder / state, project, dirs_exist_ok=True)
            return seconds(lambda: run(*train_command(file, recipe), cwd=project))

    def importing() -> None:
        run(sys.executable, "-c", "import prefect.flows, mlflow", cwd=folder)

    for title, (simulation, recipe) in SMALL.items():
        write(survey := simulate_lazily(simulation), file := folder / "survey.npz")
        rounds = [
            (seconds(importing), fit_seconds(file, recipe), train_in("new"), train_in("used"))
            for _ in range(arguments.repeats)
        ]
        imports, fit, first, later = np.min(rounds, 0)
        for state, whole in (("first run in a folder", first), ("later run", later)):
            work = f"{title}, {len(survey):,} samples, {state}: what `csiloc train` adds to a fit of {fit:.1f} s"
            compare(work, whole - fit, "`import prefect.flows, mlflow`", imports)


def large(folder: Path, arguments: Namespace) -> None:
    for shape in arguments.shapes:
        antennas, subcarriers = map(int, shape.split("x"))
        for samples in arguments.samples:
            with TemporaryDirectory(dir=folder) as project:
                simulation = Simulation(preset="ctw", antennas=antennas, subcarriers=subcarriers, samples=samples)
                write(simulate_lazily(simulation), file := Path(project, "survey.h5"))
                fit = fit_seconds(file, "auto")
                whole, memory = watched(train_command(file, "auto"), Path(project))
            work = f"{shape}, {samples:,} samples: what `csiloc train` adds; its largest process holds {memory:.1f} GB"
            compare(work, whole - fit, "`Localizer.fit`", fit, "{:.0%}")


def watched(command: list[str], folder: Path) -> tuple[float, float]:
    """The command's seconds, and the peak memory in GB of the largest of its processes."""
    started, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=environment(), stdout=log, stderr=log)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            process.wait(0.5)
    if process.returncode:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - started, peak / 1e9


def features(folder: Path, arguments: Namespace) -> None:
    """The first paper's steps, on files of CTW's size and layout."""
    write_raw(Simulation(preset="ctw"), raw := folder / "ctw")
    survey = csiloc.read(raw)
    data = Dataset.of(survey, SplitSettings())
    slopes = Slopes(data.layout.grid)

    def read_once() -> None:
        with h5py.File(next(raw.glob("h_Estimated*"))) as file:
            file["h_Estimated"][()]

    ours = seconds(lambda: LocalRunner().extract(csiloc.read(raw), data, [slopes]), 5)
    compare("Raw CTW files to slopes", ours, "One h5py read", seconds(read_once, 5))

    csi = np.ascontiguousarray(survey.channels(slice(64)))
    loop = seconds(lambda: [plain.polyfit_line(spectrum) for spectrum in np.abs(csi).reshape(-1, csi.shape[-1])])
    ours = seconds(lambda: slopes.transform(csi), 5)
    compare("The fit of 1,024 spectra", ours, "`numpy.polyfit` on each", loop, "{:.4f}x")

    table, position = data.features[slopes.name], survey.position
    ours = seconds(lambda: MLP(epochs=5).fit([table], position), 2)
    theirs = seconds(lambda: plain.train_mlp(table, position, epochs_per_size=1), 2)
    work = f"The paper's MLP, 5 epochs, {'with' if descent.has_bfloat16() else 'without'} bfloat16"
    compare(work, ours, "A plain float32 loop", theirs)


def pipeline(folder: Path, arguments: Namespace) -> None:
    def alone(work: str, taken: float) -> None:
        row(work, f"{taken:,.3g} s", "", "", "")

    alone("`csiloc --help`", seconds(lambda: run("csiloc", "--help", cwd=folder), 5))
    run("csiloc", "init", "site", cwd=folder)
    for state in ("both default surveys", "nothing changed"):
        alone(f"`dvc repro`, {state}", seconds(lambda: run("dvc", "repro", cwd=folder / "site")))


def main() -> None:
    parts = {part.__name__: part for part in (small, large, features, pipeline)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=3, help="of the small runs; the quickest counts")
    parser.add_argument("--shapes", nargs="+", default=["3x30"], help="of the large runs, as antennas x subcarriers")
    parser.add_argument(
        "--samples", nargs="+", type=int, default=[10 * CTW_SAMPLES], help="of the large runs; 16x924 takes 21 GB"
    )
    arguments = parser.parse_args()
    header("Work (simulated data)", "csiloc", "Baseline", "Its time", "Ratio of the times")
    for name in arguments.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
