"""Finding the walks in a labelled survey, and how their device moved."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from csiloc.estimators.base import distance
from csiloc.inference.tracking.clock import Clock
from csiloc.inference.tracking.tracker import walks_of
from csiloc.survey import Survey

SHORTEST_WALK, LONGEST_WALK = 12, 400
"""Samples. A longer walk is cut into pieces, which the filter can then take side by side."""
GAP = 20
"""A pause of so many usual intervals ends a walk."""
LAG = 4
"""Velocities are taken over so many samples, since the labels' jitter may be as large as one step."""
BRISK = 0.75
"""The quantile that stands for a device's speed, so that stops do not count."""
SLOW = 0.4
"""Below this share of its speed, a device rests."""


@dataclass(eq=False)
class Walk:
    """A survey's rows in the order in which they were taken, and a time for each that ascends."""

    rows: np.ndarray
    times: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, steps: slice | np.ndarray) -> "Walk":
        return Walk(self.rows[steps], self.times[steps])


def usual_interval(survey: Survey) -> float | None:
    """The seconds per sample of a device, if the survey's times tell."""
    if survey.time is None:
        return None
    times = [np.unique(survey.time[rows], return_counts=True) for rows in walks_of(survey).values()]
    intervals = np.concatenate([np.diff(stamps) / counts[:-1] for stamps, counts in times])
    return float(np.median(known)) if (known := intervals[np.isfinite(intervals)]).size else None


def find_walks(survey: Survey) -> list[Walk]:
    """The stretches in which a device moved steadily, and did not stand at points or jump between them."""
    if (position := survey.position) is None or survey.time is None or not (interval := usual_interval(survey)):
        return []
    walks = []
    for rows in walks_of(survey).values():
        # Recordings whose clocks each began at 0 are in order as they are, and not by their times.
        orders = rows, rows[np.argsort(survey.time[rows], kind="stable")]
        rows = min(orders, key=lambda rows: _steps(position[rows], 1).sum())
        intervals = Clock(interval).intervals(survey.time[rows])
        starts = intervals > GAP * np.median(intervals)
        if survey.environment is not None:
            starts |= survey.environment[rows] != np.roll(survey.environment[rows], 1)
        for stretch in np.split(np.arange(len(rows)), np.flatnonzero(starts)):
            if len(stretch) >= SHORTEST_WALK:
                pieces = np.array_split(stretch, ceil(len(stretch) / LONGEST_WALK))
                walks += [Walk(rows[piece], intervals[piece].cumsum()) for piece in pieces]
    return [walk for walk in walks if _moves(position[walk.rows])]


def some(walks: list[Walk], rows: int) -> list[Walk]:
    """Whole walks from all over the list, with about so many rows in all."""
    count = ceil(len(walks) * min(rows / sum(map(len, walks)), 1))
    return [walks[number] for number in np.linspace(0, len(walks) - 1, count).round().astype(int)]


def measure_motion(walks: list[Walk], position: np.ndarray) -> tuple[float, float, float]:
    """The usual speed; the seconds after which the velocity's correlation is down to 1/e; and the share of rest."""
    velocities = [
        (position[walk.rows[LAG:]] - position[walk.rows[:-LAG]]) / (walk.times[LAG:] - walk.times[:-LAG])[:, None]
        for walk in walks
    ]
    speeds = np.linalg.norm(np.concatenate(velocities), axis=1)
    speed = float(np.quantile(speeds, BRISK))
    # Limited in length, so that a few bad labels do not decide.
    velocities = [each / np.linalg.norm(each, axis=1, keepdims=True).clip(speed) for each in velocities]

    def correlation(lag: int) -> float:
        return float(
            np.concatenate([np.vecdot(each[lag:], each[: max(len(each) - lag, 0)]) for each in velocities]).mean()
        )

    lag, longest = 1, max(map(len, velocities))
    while 2 * lag < longest and correlation(lag) > correlation(0) / np.e:
        lag = ceil(1.25 * lag)
    interval = np.median(np.concatenate([np.diff(walk.times) for walk in walks]))
    return speed, float(lag * interval), float((speeds < SLOW * speed).mean())


def _steps(path: np.ndarray, lag: int) -> np.ndarray:
    return distance(path[lag:], path[:-lag])


def _moves(path: np.ndarray) -> bool:
    """Whether the distance grows about as the time does. Jitter does not grow, and a jump comes all at once."""
    short, long = (np.quantile(_steps(path, lag), BRISK) for lag in (1, LAG))
    return bool(LAG / 2 * short < long < 2 * LAG * short)
