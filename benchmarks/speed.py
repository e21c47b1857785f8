"""Time every feature through every interface, beside a plain baseline in the same run. All data is simulated."""

import json
import os
import signal
import socket
import subprocess
import time
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import h5py
import numpy as np
import plain
import psutil
from common import by_block, environment, header, row, run, seconds

import csiloc
from csiloc import Localizer
from csiloc.estimators.neural import descent
from csiloc.estimators.neural.mlp import MLP
from csiloc.features.slopes import Slopes
from csiloc.io import write
from csiloc.recipes.local import LocalRunner
from csiloc.selection.dataset import Dataset
from csiloc.settings import SplitSettings
from csiloc.simulation import Simulation, simulate, write_raw

CTW_SAMPLES = 17_486
SIZES = {"small": CTW_SAMPLES // 10, "ctw": CTW_SAMPLES, "10x": 10 * CTW_SAMPLES}
SHAPES = ("16x924", "64x100", "3x30", "1x601")
BATCH = 2000


def shown(time: float) -> str:
    return f"{time:,.1f} s" if time >= 1 else f"{1e3 * time:.1f} ms" if time >= 1e-3 else f"{1e6 * time:.0f} us"


def versus(work: str, ours: float, baseline: str, theirs: float) -> None:
    row(work, shown(ours), baseline, shown(theirs), f"{theirs / ours:.2f}x")


def alone(work: str, ours: float) -> None:
    row(work, shown(ours), "", "", "")


def features(folder: Path) -> None:
    write_raw(Simulation(preset="ctw"), raw := folder / "ctw")

    def read_once() -> None:
        with h5py.File(next(raw.glob("h_Estimated*"))) as file:
            file["h_Estimated"][()]

    survey = csiloc.read(raw)
    data = Dataset.of(survey, SplitSettings())
    slopes = Slopes(data.layout.grid)
    ours = seconds(lambda: LocalRunner().extract(csiloc.read(raw), data, [slopes]), 3)
    versus("Raw CTW files to slopes", ours, "One h5py read", seconds(read_once, 3))
    csi = np.ascontiguousarray(survey.channels(slice(64)))
    loop = seconds(lambda: [plain.polyfit_line(spectrum) for spectrum in np.abs(csi).reshape(-1, 924)])
    versus("The fit of 1,024 spectra", seconds(lambda: slopes.transform(csi), 5), "`numpy.polyfit` on each", loop)

    table, position = data.features[slopes.name], survey.position
    plain.train_mlp(table[:256], position[:256], epochs_per_size=1)
    ours = seconds(lambda: MLP(epochs=5).fit([table], position), 2)
    work = f"Paper MLP, 5 epochs, {'with' if descent.has_bfloat16() else 'no'} bfloat16"
    versus(work, ours, "Plain float32 loop", seconds(lambda: plain.train_mlp(table, position, epochs_per_size=1), 2))


def classifying(folder: Path) -> None:
    survey = simulate(Simulation(preset="uci"))
    known = np.arange(len(survey)) // 10 % 4 > 0
    sweeps, queries = survey.channels()[:, 0, 0], survey.channels()[~known]
    vectors = plain.hybrids(sweeps, known)["CTF+FCF"]
    classifier = plain.classifier(vectors[known], survey.environment[known])
    theirs = seconds(lambda: classifier.predict(vectors[~known]), 2) / len(queries)
    for recipe in ("cascade", "auto"):
        router = Localizer.of(replace(Localizer(recipe, "low").fit(survey.select(known)).model, sites={}))
        ours = seconds(partial(router.predict, queries), 3) / len(queries)
        versus(f"Classifying the room from a raw sweep, `{recipe}`", ours, "scikit-learn kNN, features given", theirs)


def peak_memory(*command: object, cwd: Path) -> tuple[float, float]:
    """Seconds, and the most that any one of the command's processes held, in GB."""
    start, peak = time.perf_counter(), 0
    with (cwd / "log").open("w") as log:
        process = psutil.Popen(list(map(str, command)), cwd=cwd, env=environment(), stdout=log, stderr=log)
    while process.poll() is None:
        try:
            peak = max(peak, *(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.25)
    if process.returncode:
        raise SystemExit((cwd / "log").read_text())
    return time.perf_counter() - start, peak / 1e9


def survey_of(folder: Path, shape: str, size: str, interfaces: bool) -> None:
    antennas, subcarriers = map(int, shape.split("x"))
    options = {"preset": "ctw", "antennas": antennas, "subcarriers": subcarriers}
    write(simulate(Simulation(**options, samples=SIZES[size])), file := folder / "survey.h5")
    queries = simulate(Simulation(**options, samples=BATCH, track_seed=1)).channels()
    title, survey, model = f"{shape}, {SIZES[size]:,} samples", csiloc.read(file), Localizer()
    slopes = plain.Slopes(subcarriers)
    table = by_block(slopes, survey)
    part = table[:CTW_SAMPLES]
    ensemble = min(plain.ensemble_seconds(part, survey.position[:CTW_SAMPLES], 1) for _ in range(2))
    ensemble *= len(table) / len(part)
    fit = seconds(lambda: model.fit(csiloc.read(file)))
    versus(f"{title}: `Localizer.fit`", fit, "Plain ensemble, extrapolated", ensemble)
    nearest = plain.nearest(table, survey.position)

    def each_of_100(predict) -> float:
        return seconds(lambda: [predict(queries[number : number + 1]) for number in range(0, BATCH, 20)], 2) / 100

    baseline = "Slopes and scikit-learn 1-NN"
    versus(
        f"{title}: one sample", each_of_100(model.predict), baseline, each_of_100(lambda x: nearest.predict(slopes(x)))
    )
    ours, theirs = (
        seconds(work, 3) for work in (lambda: model.predict(queries), lambda: nearest.predict(slopes(queries)))
    )
    versus(f"{title}: {BATCH:,} samples", ours, baseline, theirs)
    if interfaces:
        ours, memory = peak_memory("csiloc", "train", file, "--split", "none", "--name", "s", "--out", "m", cwd=folder)
        versus(f"{title}: `csiloc train`, largest process {memory:.1f} GB", ours, "`Localizer.fit`", fit)
        np.savez(folder / "one.npz", csi=queries[:1])
        alone(
            f"{title}: `csiloc predict`, one sample",
            seconds(lambda: run("csiloc", "predict", "m", "one.npz", cwd=folder), 3),
        )
        alone(f"{title}: HTTP, one sample", served(folder, queries[:1]))


def served(folder: Path, csi: np.ndarray) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    body = json.dumps({"inputs": np.stack([csi.real, csi.imag], -1).tolist()}).encode()
    request = Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    command = ["mlflow", "models", "serve", "-m", "models:/s@champion", "--env-manager", "local", "-p", str(port)]
    quiet = environment() | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(command, cwd=folder, env=quiet, start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)
    try:
        for _ in range(120):
            try:
                return seconds(lambda: urlopen(request).read(), 20)
            except OSError:
                time.sleep(1)
        raise SystemExit("The model server did not answer.")
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def pipeline(folder: Path) -> None:
    alone("`csiloc --help`", seconds(lambda: run("csiloc", "--help", cwd=folder), 5))
    run("csiloc", "init", "site", cwd=folder)
    for state in ("both default surveys", "nothing changed"):
        alone(f"`dvc repro`, {state}", seconds(lambda: run("dvc", "repro", cwd=folder / "site")))


def main() -> None:
    parts = {part.__name__: part for part in (features, classifying, pipeline)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--shapes", nargs="*", default=SHAPES, help="antennas x subcarriers")
    parser.add_argument(
        "--sizes", nargs="*", choices=SIZES, default=list(SIZES), help="16x924 at 10x needs 42 GB of disk"
    )
    parser.add_argument("--python-only", action="store_true", help="skip the command line and HTTP")
    arguments = parser.parse_args()
    header("Work (simulated data)", "csiloc", "Baseline", "Its time", "Speed-up")
    for name in arguments.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder))
    for shape in arguments.shapes:
        for size in arguments.sizes:
            with TemporaryDirectory() as folder:
                survey_of(Path(folder), shape, size, not arguments.python_only)


if __name__ == "__main__":
    main()
