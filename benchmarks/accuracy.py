"""`auto` with its defaults against plain baselines, on the benchmark surveys in CSILOC_BENCH_DATA."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import plain
from common import bench_data, by_block, header, row, run, seconds

import csiloc
from csiloc import Localizer, Survey

TARGETS_CM = {"los_a": 1.2, "nlos_a": 0.3, "los_b": 10, "random": 0.8, "sparse": 4, "within": 16}


def centimetres(estimate: np.ndarray, true: np.ndarray) -> float:
    return float(100 * np.linalg.norm(estimate - true, axis=-1).mean())


def baselines(train: Survey, test: Survey, members: int) -> tuple[str, str]:
    slopes = plain.Slopes(train.csi.shape[-1])
    known, asked = by_block(slopes, train), by_block(slopes, test)
    nearest = centimetres(plain.nearest(known, train.position).predict(asked), test.position)
    if not members:
        return f"{nearest:.2f} cm", "not run"
    rng = np.random.default_rng(0)
    augmented = np.concatenate([slopes.augmented(train.channels(rows), rng) for rows in train.blocks()])
    estimates = plain.ensemble_estimates(known, augmented, train.position, asked, members)
    central = np.linalg.norm(estimates[:, None] - estimates, axis=-1).sum(1).argmin(0)
    mixed = estimates.mean(0), estimates[central, np.arange(len(test))]
    return f"{nearest:.2f} cm", f"{min(centimetres(each, test.position) for each in mixed):.2f} cm"


def compare(title: str, name: str, model: Localizer, train: Survey, test: Survey, members: int) -> None:
    metrics = model.evaluate(test).metrics
    row(
        f"{title}, mean error",
        *baselines(train, test, members),
        f"**{100 * metrics['mean_error_m']:.2f} cm**",
        f"{TARGETS_CM[name]} cm",
        f"{metrics['radius_coverage']:.1%}",
        f"{1 - metrics['reliable_share']:.1%}",
    )


def unreliable(model: Localizer, other: Survey) -> str:
    return f"{1 - model.predict(other)['reliable'].mean():.1%}"


def wsr(bench: Path, members: int, notes: list[tuple[str, str]]) -> None:
    names = "los_a", "nlos_a", "los_b"
    tests = {name: csiloc.read(bench / f"wsr/{name}_test.npz") for name in names}
    for name in names:
        model = Localizer().fit(train := csiloc.read(bench / f"wsr/{name}_train.npz"))
        compare(f"`wsr` {name} (measured)", name, model, train, tests[name], members)
        others = " / ".join(unreliable(model, tests[other]) for other in names if other != name)
        notes.append((f"Unreliable: the other two `wsr` recordings, to the {name} model (measured)", others))


def table(bench: Path, members: int, notes: list[tuple[str, str]]) -> None:
    survey, splits = csiloc.read(bench / "table"), np.load(bench / "table_splits.npz")
    for name in ("random", "sparse", "within"):
        train, test = (survey.select(splits[f"{name}_{side}"]) for side in ("train", "test"))
        if name == "random":
            with TemporaryDirectory() as folder:
                command = (
                    "csiloc",
                    "train",
                    bench / "table",
                    "--split",
                    f"{bench}/table_splits.npz:random",
                    "--out",
                    "m",
                )
                ours = seconds(partial(run, *command, cwd=folder))
                model = csiloc.load(Path(folder, "m"))
            theirs = plain.ensemble_seconds(by_block(plain.Slopes(924), train), train.position)
            timing = f"{ours:.0f} s against {theirs:,.0f} s (extrapolated): {theirs / ours:.0f}x faster"
            notes.append(("`csiloc train` on `table` random (simulated), against the plain ensemble", timing))
        else:
            model = Localizer().fit(train)
        compare(f"`table` {name} (simulated)", name, model, train, test, members)


def rooms(bench: Path, members: int, notes: list[tuple[str, str]]) -> None:
    train, test = (csiloc.read(bench / f"rooms_unseen_{side}.npz") for side in ("train", "test"))
    sweeps = np.concatenate([train.channels(), test.channels()])[:, 0, 0]
    position, room = np.vstack([train.position, test.position]), np.r_[train.environment, test.environment]
    known = np.arange(len(sweeps)) < len(train)
    squares = []
    for name in train.environments:
        # The baseline is told the room, and keeps whichever feature does best on its test data.
        own, there = known[room == name], position[room == name]
        located = (
            plain.nearest(x[own], there[own]).predict(x[~own])
            for x in plain.hybrids(sweeps[room == name], own).values()
        )
        squares.append(min((np.square(each - there[~own]).sum(1) for each in located), key=np.mean))
    named = max(
        plain.namer(x[known], room[known]).score(x[~known], room[~known]) for x in plain.hybrids(sweeps, known).values()
    )
    metrics = Localizer().fit(train).evaluate(test).metrics
    row(
        "`rooms_unseen` (simulated), pooled RMSE",
        f"{100 * np.sqrt(np.concatenate(squares).mean()):.1f} cm",
        "",
        f"**{100 * metrics['rmse_m']:.1f} cm**",
        "19.5 cm",
        f"{metrics['radius_coverage']:.1%}",
        f"{1 - metrics['reliable_share']:.1%}",
    )
    row(
        "`rooms_unseen` (simulated), environment named",
        f"{named:.1%}",
        "",
        f"**{metrics['environment_accuracy']:.1%}**",
        "99.7%",
        "",
        "",
    )
    shares = [
        unreliable(Localizer().fit(train.select(train.environment == name)), test.select(test.environment != name))
        for name in train.environments
    ]
    notes.append(("Unreliable: the other three `rooms`, to a model of each one (simulated)", " / ".join(shares)))


def main() -> None:
    surveys = {survey.__name__: survey for survey in (wsr, table, rooms)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=surveys, default=list(surveys))
    parser.add_argument("--members", type=int, default=0, help="of the plain ensemble; all 11 take hours on two cores")
    arguments, notes = parser.parse_args(), []
    bench = bench_data()
    header("Survey", "Plain 1-NN", "Plain ensemble", "`auto`", "Target", "In the radius", "Unreliable")
    for name in arguments.only:
        surveys[name](bench, arguments.members, notes)
    header("Check", "Result")
    for note in notes:
        row(*note)


if __name__ == "__main__":
    main()
