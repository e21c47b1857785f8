"""Where the moving antenna goes, and what its labels say."""

from dataclasses import dataclass

import numpy as np

from csiloc.simulation.presets import Drives, Grid, Roam, Track

SPEED = 0.25
PACKET_INTERVAL = 0.1
STRAIGHT_RUN = 1.0
"""The mean distance between a roaming robot's turns."""

STRAY = 0.004
"""How far a repeated drive strays from its route."""

PAUSE = 10.0
ERROR_LIMIT = 5
"""Standard deviations at which a position error or a timing offset is cut off."""


@dataclass(frozen=True, eq=False)
class Visit:
    """position: (samples, 3), the truth. label: (samples, 2 or 3), what was written down."""

    position: np.ndarray
    label: np.ndarray
    drive: np.ndarray | None = None
    time: np.ndarray | None = None


def bounded_normal(rng: np.random.Generator, deviation: float, shape: tuple[int, ...]) -> np.ndarray:
    return deviation * rng.standard_normal(shape).clip(-ERROR_LIMIT, ERROR_LIMIT)


def radius(track: Track) -> float:
    """No true position is further than this from the middle of the area."""
    return float(np.hypot(*track.area) / 2 + 2 * ERROR_LIMIT * (track.label_noise + 2 * STRAY))


def follow(track: Track, height: float, plan: np.random.Generator, rng: np.random.Generator) -> Visit:
    """One visit. `plan` draws what every visit shares, and `rng` the rest."""
    match track:
        case Roam():
            return _roam(track, height, rng)
        case Drives():
            return _drive(track, height, plan, rng)
        case Grid():
            return _set_down(track, height, rng)


def _roam(track: Roam, height: float, rng: np.random.Generator) -> Visit:
    # A stream for each draw, so that a longer track begins with the shorter one.
    turns, headings, errors = rng.spawn(3)
    area, step = np.array(track.area), SPEED * PACKET_INTERVAL
    run = np.cumsum(turns.random(track.samples) < step / STRAIGHT_RUN)
    heading = headings.uniform(0, 2 * np.pi, run[-1] + 1)[run]
    unfolded = rng.uniform(0, area) + step * np.cumsum(np.stack([np.cos(heading), np.sin(heading)], axis=1), axis=0)
    position = _at_height(area - np.abs(unfolded % (2 * area) - area), height)
    label = position + bounded_normal(errors, track.label_noise, position.shape)
    return Visit(position, label[:, : track.axes])


def _drive(track: Drives, height: float, plan: np.random.Generator, rng: np.random.Generator) -> Visit:
    # Each route is a quadratic Bezier curve from one end of the area to the other.
    routes = plan.uniform(0, track.area, (track.routes, 3, 2))
    routes[:, 0, 0], routes[:, 2, 0] = 0, track.area[0]
    drives = track.routes * track.repeats
    driven = np.tile(routes, (track.repeats, 1, 1)) + bounded_normal(rng, STRAY, (drives, 3, 2))

    drive, along = divmod((np.arange(track.samples) + rng.random(track.samples)) * drives / track.samples, 1)
    drive = drive.astype(int)
    blend = np.stack([(1 - along) ** 2, 2 * along * (1 - along), along**2], axis=1)
    plane = np.einsum("nc,ncx->nx", blend, driven[drive])
    duration = track.area[0] / SPEED
    time = drive * (duration + PAUSE) + along * duration
    return Visit(_at_height(plane, height), plane + bounded_normal(rng, track.label_noise, plane.shape), drive, time)


def _set_down(track: Grid, height: float, rng: np.random.Generator) -> Visit:
    # The label is the mark. The antenna misses it a little, and stays there for all of its sweeps.
    marks = track.pitch * np.stack(divmod(np.arange(track.grid**2), track.grid), axis=1)
    position = _at_height(marks + bounded_normal(rng, track.label_noise, marks.shape), height)
    return Visit(np.repeat(position, track.sweeps, axis=0), np.repeat(marks, track.sweeps, axis=0))


def _at_height(plane: np.ndarray, height: float) -> np.ndarray:
    return np.column_stack([plane, np.full(len(plane), height)])
