"""The papers' recipes against plain implementations of them, on the benchmark surveys in CSILOC_BENCH_DATA."""

from argparse import ArgumentParser
from time import process_time

import numpy as np
import plain
from accuracy import files, table
from common import by_block, header, length, row

from csiloc import Localizer, Survey


def mean_error(estimate: np.ndarray, test: Survey) -> float:
    return float(np.linalg.norm(estimate - test.position, axis=-1).mean())


def scored(recipe: str, train: Survey, test: Survey) -> dict:
    return Localizer(recipe).fit(train).evaluate(test).metrics


def knn() -> None:
    if not (found := files("wsr/los_a")):
        return
    train, tests = found
    test, slopes = tests[""], plain.Slopes(train.shape[-1])
    theirs = mean_error(plain.nearest(by_block(slopes, train), train.position).predict(by_block(slopes, test)), test)
    row(
        "`wsr` los_a (measured), mean error",
        "`knn`",
        length(scored("knn", train, test)["mean_error_m"]),
        length(theirs),
    )


def cascade() -> None:
    if found := files("wsr/all"):
        train, tests = found
        accuracy = scored("cascade", train, tests[""])["environment_accuracy"]
        row("`wsr`, all three recordings (measured), environment classified", "`cascade`", f"{accuracy:.1%}", "")

    if not (found := files("rooms_unseen")):
        return
    train, tests = found
    test, squares = tests[""], []
    for name in train.environments:
        # The plain 1-NN is told the room, and keeps whichever feature does best on its test data.
        known, asked = (survey.select(survey.environment == name) for survey in (train, test))
        sweeps = np.concatenate([known.channels(), asked.channels()])[:, 0, 0]
        own = np.arange(len(sweeps)) < len(known)
        located = (plain.nearest(x[own], known.position).predict(x[~own]) for x in plain.hybrids(sweeps, own).values())
        squares.append(min((np.square(each - asked.position).sum(1) for each in located), key=np.mean))
    ours, theirs = scored("cascade", train, test)["rmse_m"], np.sqrt(np.concatenate(squares).mean())
    row("`rooms` (simulated), end-to-end RMSE", "`cascade`", length(ours), length(theirs))


def ensemble() -> None:
    for title, found in (
        ("`wsr` los_a (measured)", files("wsr/los_a")),
        ("`table` random (simulated)", table("random")),
    ):
        if not found:
            continue
        train, tests = found
        test, slopes, rng = tests[""], plain.Slopes(train.shape[-1]), np.random.default_rng(0)
        started = process_time()
        augmented = np.concatenate([slopes.augmented(train.channels(rows), rng) for rows in train.blocks()])
        known, asked = by_block(slopes, train), by_block(slopes, test)
        estimates = plain.ensemble_estimates(known, augmented, train.position, asked, plain.MEMBERS)
        central = np.linalg.norm(estimates[:, None] - estimates, axis=-1).sum(1).argmin(0)
        theirs = min(mean_error(each, test) for each in (estimates.mean(0), estimates[central, np.arange(len(test))]))
        between, ours = process_time(), scored("slope-ensemble", train, test)["mean_error_m"]
        cells = f"{length(ours)}; {process_time() - between:,.0f} s", f"{length(theirs)}; {between - started:,.0f} s"
        row(f"{title}, mean error; CPU time", "`slope-ensemble`", *cells)


def main() -> None:
    parts = {part.__name__: part for part in (knn, cascade, ensemble)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=["knn", "cascade"], help="ensemble takes about an hour"
    )
    chosen = parser.parse_args().only
    header("Survey", "Recipe", "csiloc", "Plain baseline")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
