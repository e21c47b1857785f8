"""`auto` with its defaults against the best plain peer, on the benchmark surveys in CSILOC_BENCH_DATA."""

import json
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil, prod
from pathlib import Path

import numpy as np
import peers
import scan_peers
from common import bench_data, fitted, header, length, row
from surveys import is_present

import csiloc
from csiloc import Localizer, Survey

RECORDINGS = ("los_a", "nlos_a", "los_b")
WIDE_VALUES, THINNED_VALUES = 10_000, 320
"""The peers' trees would take hours on every subcarrier of `table`, so wide channels are thinned evenly for them."""

Surveys = tuple[Survey, dict[str, Survey]]
"""A training set, and its test sets by what the table calls them."""


def files(stem: str, tests: tuple[str, ...] = ("test",)) -> Surveys | None:
    if not is_present(f"{stem}_train.npz"):
        return None
    train, *others = (csiloc.read(bench_data() / f"{stem}_{side}.npz") for side in ("train", *tests))
    return train, {name.removesuffix("test"): survey for name, survey in zip(tests, others, strict=True)}


def table(split: str) -> Surveys | None:
    if not is_present("table"):
        return None
    survey, indices = csiloc.read(bench_data() / "table"), np.load(bench_data() / "table_splits.npz")
    return survey.select(indices[f"{split}_train"]), {"": survey.select(indices[f"{split}_test"])}


GROUPS: dict[str, dict[str, Callable[[], Surveys | None]]] = {
    "Signal strength (measured)": {
        name: partial(files, f"scans/{name}")
        for name in ("dsi2", "lib1", "tut3", "tut5", "tut6", "uji1", "wifine", "ble")
    },
    "Other days (measured)": {"days": partial(files, "everyday/days", ("january", "spring"))},
    "Few places (measured)": {
        **{f"spots {name}": partial(files, f"everyday/spots_{name}") for name in RECORDINGS},
        "corridors": partial(files, "everyday/corridors"),
    },
    "One antenna (measured)": {f"onelink {name}": partial(files, f"everyday/onelink_{name}") for name in RECORDINGS},
    "Dense (measured)": {f"wsr {name}": partial(files, f"wsr/{name}") for name in RECORDINGS},
    "Dense (simulated)": {
        **{f"table {name}": partial(table, name) for name in ("random", "sparse", "within")},
        "rooms": partial(files, "rooms_unseen"),
    },
}


def thinned(survey: Survey) -> Survey:
    if prod(survey.shape[1:]) <= WIDE_VALUES:
        return survey
    step = ceil(prod(survey.shape[1:]) / THINNED_VALUES)
    csi = np.concatenate([survey.channels(rows)[..., ::step] for rows in survey.blocks()])
    return replace(survey, csi=csi, frequency=None)


def best_peer(train: Survey, test: Survey, file: Path | None) -> tuple[str, float, float]:
    """Its name and mean error, and the CPU time of fitting and scoring all the peers to find it."""
    if file and file.exists():
        return tuple(json.loads(file.read_text()))
    started = time.process_time()
    if train.csi is None:
        errors = scan_peers.mean_errors(train.levels(), train.position, test.levels(), test.position)
        name, error = min(errors.items(), key=lambda peer: peer[1])
    else:
        name, estimates = peers.best(thinned(train), thinned(test))
        error = float(np.linalg.norm(estimates - test.position, axis=1).mean())
    found = name, error, time.process_time() - started
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(found))
    return found


def mean_or_blank(errors: np.ndarray) -> str:
    return length(errors.mean()) if len(errors) else "none"


def further_checks(name: str, model: Localizer, test: Survey, peer: float) -> list[tuple[str, str]]:
    def figures(survey: Survey, per: str = "sample", beside: float | None = None) -> str:
        metrics = model.evaluate(survey, per).metrics
        ratio = f" ({metrics['mean_error_m'] / beside:.2f} of the peer's per sample)" if beside else ""
        return (
            f"{length(metrics['mean_error_m'])}{ratio}, {metrics['radius_coverage']:.0%} in the radius, "
            f"{metrics['reliable_share']:.0%} reliable"
        )

    checks, metrics = [], model.evaluate(test).metrics
    if len(model.model.zones) > 1:
        checks.append(("zone classified", f"{metrics['zone_accuracy']:.1%}"))
    if len(model.model.environments) > 1:
        checks.append(
            ("environment classified; RMSE", f"{metrics['environment_accuracy']:.1%}; {length(metrics['rmse_m'])}")
        )
    if name.startswith("days"):
        checks.append(("per burst", figures(test, "burst", peer)))
    if name.startswith("wsr"):
        checks.append(("6 dB more gain", figures(replace(test, csi=2 * test.channels()))))
        checks.append(("first link off", figures(replace(test, valid=np.tile([False, True, True], (len(test), 1))))))
        others = [csiloc.read(bench_data() / f"wsr/{other}_test.npz") for other in RECORDINGS if name != f"wsr {other}"]
        shares = (f"{model.predict(other)['reliable'].mean():.1%}" for other in others)
        checks.append(("reliable in the other two recordings", " / ".join(shares)))
    return [(f"`{name}`, {what}", result) for what, result in checks]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="surveys whose names start so")
    parser.add_argument("--peers", type=Path, metavar="DIR", help="keep the peers' errors here, for the next run")
    parser.add_argument("--models", type=Path, metavar="DIR", help="keep the models here, for the other benchmarks")
    arguments, checks = parser.parse_args(), []
    for title, surveys in GROUPS.items():
        named = (name for name in surveys if name.startswith(tuple(arguments.only)))
        if not (chosen := {name: found for name in named if (found := surveys[name]())}):
            continue
        header(
            title,
            "Best peer",
            "Its error",
            "`auto`",
            "Ratio",
            "In the radius",
            "Reliable",
            "Their error; the rest's",
            "CPU time: the fit; the peers' search",
        )
        ratios, coverages = [], []
        for name, (train, tests) in chosen.items():
            started = time.process_time()
            model, seconds = fitted(train, arguments.models, name, anew=True), time.process_time() - started
            for suffix, test in tests.items():
                label = f"{name} {suffix}".strip()
                peer, theirs, searched = best_peer(train, test, arguments.peers and arguments.peers / f"{label}.json")
                evaluation = model.evaluate(test)
                metrics, errors, reliable = evaluation.metrics, evaluation.errors, evaluation.predicted["reliable"]
                # The peers answer for every sample, so one that csiloc calls unusable counts as a guess of the centre.
                guessed = np.linalg.norm(test.position - train.position.mean(0), axis=1)
                ours = float(np.where(evaluation.located, errors, guessed).mean())
                ratios.append(ours / theirs)
                coverages.append(metrics["radius_coverage"])
                row(
                    f"`{label}`", peer, length(theirs), f"**{length(ours)}**", f"{ratios[-1]:.2f}",
                    f"{coverages[-1]:.0%}", f"{reliable.mean():.0%}",
                    f"{mean_or_blank(errors[reliable])}; {mean_or_blank(errors[~reliable & evaluation.located])}",
                    f"{seconds:.0f} s; {searched:.0f} s",
                )  # fmt: skip
                checks += further_checks(label, model, test, theirs)
        row("Mean", "", "", "", f"**{np.exp(np.log(ratios).mean()):.2f}**", f"{np.mean(coverages):.0%}", "", "", "")
    header("Check", "Result")
    for check in checks:
        row(*check)


if __name__ == "__main__":
    main()
