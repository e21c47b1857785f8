"""The tables of docs/surveying.md: how the error follows the way in which a room is surveyed.

Each row trains on a part of a measured training set, and is scored on that survey's whole test set.
"""

from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
from common import bench_data, header, row
from surveys import is_present

import csiloc
from csiloc import Localizer, Survey

RECORDINGS = ("los_a", "nlos_a", "los_b")
PACKETS_PER_POINT = 10
AT_A_POINT = 0.01
"""The robot never stood still, so its packets within so many metres of a point stand in for those taken there."""
DRAWS = 3
"""Random choices of days or receivers whose errors are averaged."""


@cache
def read(stem: str) -> Survey:
    return csiloc.read(bench_data() / f"{stem}.npz")


def mean_error(model: Localizer, test: Survey) -> float:
    return float(model.evaluate(test).metrics["mean_error_m"])


def error(train: Survey, test: Survey, recipe: str = "auto") -> float:
    return mean_error(Localizer(recipe).fit(train), test)


def centimetres(errors: Iterable[float]) -> str:
    return " / ".join(f"{100 * each:.0f}" for each in errors)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def points(position: np.ndarray, spacing: float) -> np.ndarray:
    """Each position that is at least `spacing` from all those taken before it."""
    taken = position[:1]
    for point in position:
        if np.linalg.norm(taken - point, axis=1).min() >= spacing:
            taken = np.vstack([taken, point])
    return taken


def standing(survey: Survey, spacing: float) -> Survey:
    marks = points(survey.position, spacing)
    near = [np.flatnonzero(np.linalg.norm(survey.position - mark, axis=1) < AT_A_POINT) for mark in marks]
    near = [evenly(rows, PACKETS_PER_POINT) for rows in near]
    labels = np.repeat(marks, [len(rows) for rows in near], axis=0)
    return replace(survey.select(np.concatenate(near)), position=labels, time=None, group=None)


def walking(survey: Survey, packets: int) -> Survey:
    return survey.select(np.sort(np.random.default_rng(0).choice(len(survey), packets, replace=False)))


def spacing() -> None:
    header("Spacing", "Points", "Packets", "Standing (cm)", "Walking, as many packets (cm)")
    for metres in (0.6, 0.3, 0.15, 0.08):
        stood, walked = [], []
        for name in RECORDINGS:
            drives, test = read(f"wsr/{name}_train"), read(f"wsr/{name}_test")
            train = standing(drives, metres)
            stood.append(error(train, test))
            walked.append(error(walking(drives, len(train)), test))
        # The counts differ a little between the recordings; these are the last one's.
        places = len(np.unique(train.position, axis=0))
        row(f"{100 * metres:.0f} cm", places, len(train), centimetres(stood), centimetres(walked))


def off_the_path() -> None:
    """Half of the arcs are surveyed, so that the test drives also run beside the surveyed path."""
    edges, gaps, errors = (0, 0.01, 0.03, 0.1, 0.3, np.inf), [], []
    for name in RECORDINGS:
        drives, test = read(f"wsr/{name}_train"), read(f"wsr/{name}_test")
        arcs = np.unique(test.group)
        middles = np.array([test.position[test.group == arc].mean(0) for arc in arcs])
        kept = [
            drive
            for drive in np.unique(drives.group)
            if np.linalg.norm(middles - drives.position[drives.group == drive].mean(0), axis=1).argmin() % 2
        ]
        train = walking(drives.select(np.isin(drives.group, kept)), 1000)
        gaps.append(np.linalg.norm(test.position[:, None] - train.position, axis=-1).min(1))
        errors.append(Localizer().fit(train).evaluate(test).errors)
    header("Distance from the surveyed path", "Test packets", "Mean error (cm)")
    for low, high in pairwise(edges):
        bands = [found[(low <= gap) & (gap < high)] for gap, found in zip(gaps, errors, strict=True)]
        if all(map(len, bands)):
            row(f"{100 * low:.0f} to {100 * high:.0f} cm", sum(map(len, bands)), centimetres(map(np.mean, bands)))


def links() -> None:
    def cut(survey: Survey, arrays: int, antennas: int) -> Survey:
        return replace(survey, csi=survey.channels()[:, :arrays, :antennas])

    header("Links", "Antennas", "Standing, 30 cm apart (cm)", "Walking, 600 packets (cm)")
    for size in ((1, 1), (1, 3), (3, 1), (3, 3)):
        stood, walked = [], []
        for name in RECORDINGS:
            drives, test = cut(read(f"wsr/{name}_train"), *size), cut(read(f"wsr/{name}_test"), *size)
            stood.append(error(standing(drives, 0.3), test))
            walked.append(error(walking(drives, 600), test))
        row(*size, centimetres(stood), centimetres(walked))


def days() -> None:
    survey, tests = read("everyday/days_train"), [read(f"everyday/days_{name}") for name in ("january", "spring")]
    every, random = np.unique(survey.group), np.random.default_rng(0)
    header("Days", "Within three weeks (cm)", "After two to three months (cm)")
    for count in (1, 2, 4, 8, len(every)):
        errors = []
        for _ in range(DRAWS):
            rows = np.flatnonzero(np.isin(survey.group, random.choice(every, count, replace=False)))
            model = Localizer().fit(survey.select(np.sort(random.choice(rows, 480, replace=False))))
            errors.append([mean_error(model, test) for test in tests])
        row(count, *(centimetres([each]) for each in np.mean(errors, 0)))


def signal_strength() -> None:
    """`auto` trains two networks for each fit, so the quick `knn` stands in for it."""
    survey, test, random = read("scans/ble_train"), read("scans/ble_test"), np.random.default_rng(0)
    receivers, counts = survey.shape[1], (3, 6, 12)
    choices = [[random.choice(receivers, count, replace=False) for _ in range(DRAWS)] for count in counts]
    header("Least spacing", "Points", *(f"{count} receivers (m)" for count in counts))
    for metres in (8, 4, 2, 0.01):
        marks = points(survey.position, metres)
        train = survey.select((survey.position[:, None] == marks).all(-1).any(1))
        errors = [
            [error(*(Survey(rssi=s.rssi[:, c], position=s.position) for s in (train, test)), "knn") for c in chosen]
            for chosen in choices
        ]
        row(
            f"{metres} m" if metres >= 1 else "As surveyed", len(marks), *(f"{each:.1f}" for each in np.mean(errors, 1))
        )


TABLES = {
    "wsr/los_a": (spacing, off_the_path, links),
    "everyday/days": (days,),
    "scans/ble": (signal_strength,),
}

if __name__ == "__main__":
    parser, names = ArgumentParser(description=__doc__), [table.__name__ for each in TABLES.values() for table in each]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    only = parser.parse_args().only
    for stem, tables in TABLES.items():
        if (chosen := [table for table in tables if table.__name__ in only]) and is_present(f"{stem}_train.npz"):
            train, test = read(f"{stem}_train"), read(f"{stem}_{'spring' if days in tables else 'test'}")
            guess = np.linalg.norm(test.position - train.position.mean(0), axis=1).mean()
            print(f"\nOn {stem}, guessing the centre gives {guess:.2f} m.")
            for table in chosen:
                table()
