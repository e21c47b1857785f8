"""How quickly a model answers from Python, beside scikit-learn's weighted 5-NN in the same run, with both errors.

`measured` takes the surveys in CSILOC_BENCH_DATA. `simulated` takes each shape at two sizes, and `classifying` names
the room of a sweep. live.py times the command line and HTTP, and training.py the training.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import plain
from accuracy import GROUPS
from common import add_models_option, fitted, header, length, row, seconds, shown
from sklearn.neighbors import KNeighborsRegressor

from csiloc import Localizer, Survey
from csiloc.simulation import Simulation, simulate

BATCH, SINGLES, BURST, REPEATS = 2000, 100, 20, 5
MEASURED = ("spots los_a", "dsi2", "tut5", "ble", "corridors", "days", "onelink los_a", "wsr los_a", "wifine", "uji1")
SHAPES = {
    "1 x 1 x 52": {"preset": "wifi", "arrays": 1, "antennas": 1, "subcarriers": 52, "samples": 5000},
    "2 x 2 x 114": {"preset": "wifi", "arrays": 2, "antennas": 2, "subcarriers": 114, "samples": 5000},
    "1 x 8 x 64": {"preset": "table", "antennas": 8, "subcarriers": 64, "samples": 5000},
    "30 access points": {"preset": "walks", "arrays": 30, "samples": 2000},
}
COLUMNS = ("Samples", "Error: `auto`; 5-NN", "One sample", "Speed-up", f"{BATCH:,} samples", "Speed-up")
FURTHER_COLUMNS = ("Tracker step", "Per burst", "`track`", "`check`")
"""Each over the time that `predict` takes for the same samples."""


def measurements(survey: Survey) -> np.ndarray:
    return survey.levels() if survey.csi is None else survey.channels()


def five_nearest(survey: Survey) -> Callable[[np.ndarray], np.ndarray]:
    """On magnitudes, or on decibels above the weakest reading."""
    weakest = np.nanmin(survey.rssi) - 1 if survey.csi is None else 0

    def features(samples: np.ndarray) -> np.ndarray:
        return np.nan_to_num(samples - weakest) if survey.csi is None else np.abs(samples).reshape(len(samples), -1)

    model = KNeighborsRegressor(5, weights="distance").fit(features(measurements(survey)), survey.position)
    return lambda samples: model.predict(features(samples))


def timed(title: str, model: Localizer, train: Survey, test: Survey) -> np.ndarray:
    """Prints a row, and returns csiloc's seconds for one sample and for a batch."""
    test = test.select(np.linspace(0, len(test) - 1, BATCH).astype(int))
    samples, peer = measurements(test), five_nearest(train)
    singles = samples[:: BATCH // SINGLES, None]
    tracker = model.tracker()

    def each(answer: Callable[[np.ndarray], object]) -> Callable[[], object]:
        return lambda: list(map(answer, singles))

    walk = Survey(**{"rssi" if test.csi is None else "csi": samples}, burst=np.arange(BATCH) // BURST)
    work = {
        "one": each(model.predict),
        "peer's one": each(peer),
        "step": each(tracker.update),
        "batch": partial(model.predict, samples),
        "peer's batch": partial(peer, samples),
        "burst": partial(model.predict, walk, "burst"),
        "track": partial(model.track, walk),
        "check": partial(model.check, walk),
    }
    # In turns, so that a busy moment cannot fall on one side alone.
    took = dict(zip(work, np.min([list(map(seconds, work.values())) for _ in range(REPEATS)], 0), strict=True))
    errors = np.nanmean(model.evaluate(test).errors), np.linalg.norm(peer(samples) - test.position, axis=1).mean()
    peers = took["peer's one"] / took["one"], took["peer's batch"] / took["batch"]
    further = took["step"] / took["one"], *(took[name] / took["batch"] for name in ("burst", "track", "check"))
    row(
        title, f"{len(train):,}", "; ".join(map(length, errors)), shown(took["one"] / SINGLES), f"{peers[0]:.2f}x",
        shown(took["batch"]), f"{peers[1]:.2f}x", *(f"{ratio:.1f}x" for ratio in further),
    )  # fmt: skip
    return np.array([took["one"], took["batch"]])


def measured(arguments: Namespace) -> None:
    header("Measured", *COLUMNS, *FURTHER_COLUMNS)
    surveys = {name: load for group in GROUPS.values() for name, load in group.items()}
    for name in MEASURED:
        if found := surveys[name]():
            train, (test, *_) = found[0], found[1].values()
            timed(f"`{name}`", fitted(train, arguments.models, name), train, test)


def simulated(arguments: Namespace) -> None:
    header("Simulated", *COLUMNS, *FURTHER_COLUMNS)
    for shape, options in SHAPES.items():
        test, times = simulate(Simulation(**options | {"samples": BATCH, "track_seed": 1})), []
        for samples in (options["samples"], 10 * options["samples"]):
            train = simulate(Simulation(**options | {"samples": samples}))
            times.append(timed(shape, fitted(train, arguments.models, f"{shape} {samples}"), train, test))
        one, batch = (f"**{ratio:.1f}x the time**" for ratio in times[1] / times[0])
        row("", "Ten times", "", one, "", batch, *[""] * 5)


def classifying(_: Namespace) -> None:
    survey = simulate(Simulation(preset="uci"))
    known = np.arange(len(survey)) // 10 % 4 > 0
    sweeps, queries, true = survey.channels()[:, 0, 0], survey.channels()[~known], survey.environment[~known]
    vectors = plain.hybrids(sweeps, known)["CTF+FCF"]
    header("Classifying the room (simulated)", "Right", "For each sweep", "Speed-up")
    work = {}
    for title, components in (("all 2,404 values", None), ("96 principal components", 96)):
        classifier = plain.classifier(vectors[known], survey.environment[known], components)
        work[f"scikit-learn's 1-NN on {title}, features given"] = partial(classifier.predict, vectors[~known])
    for recipe in ("cascade", "auto"):
        router = Localizer.of(replace(Localizer(recipe, "low").fit(survey.select(known)).model, sites={}))
        work[f"`{recipe}`, from the raw sweep"] = lambda router=router: router.predict(queries)["environment"]
    took = {title: seconds(classify, REPEATS) / len(queries) for title, classify in work.items()}
    baseline = min(list(took.values())[:2])
    for title, classify in work.items():
        row(title, f"{np.mean(classify() == true):.1%}", shown(took[title]), f"{baseline / took[title]:.2f}x")


def main() -> None:
    parts = {part.__name__: part for part in (measured, simulated, classifying)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    add_models_option(parser)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
