"""Running the filter over walks, a block of packets at a time, and reading its estimates out."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from csiloc.inference.tracking.evidence import Evidence, Walks
from csiloc.inference.tracking.hypotheses import FilterState, HypothesisFilter
from csiloc.inference.tracking.mixtures import Mixture
from csiloc.inference.tracking.motion import motion_of
from csiloc.inference.tracking.parameters import Readout, TrackingParameters
from csiloc.uncertainty.conformal import SMALLEST_ERROR

ROWS_AT_ONCE = 4096


class Path(NamedTuple):
    """The filter's (rows, axes) positions and velocities, and the (rows,) error that it expects."""

    position: np.ndarray
    velocity: np.ndarray
    spread: np.ndarray

    def pulls(self, walks: Walks) -> np.ndarray:
        """(rows, axes), from the path to each packet's own estimate."""
        return np.where(walks.heard[:, None], walks.packets.estimate - self.position, 0)

    def estimate(self, walks: Walks, readout: Readout) -> np.ndarray:
        if not (readout.lead or readout.pull):
            return self.position
        return self.position + readout.lead * self.velocity + readout.pull * self.pulls(walks)


class PathFinder:
    def __init__(self, parameters: TrackingParameters, axes: int, max_speed: float = inf) -> None:
        motion = motion_of(axes, parameters.speed, parameters.steadiness, parameters.resting, max_speed)
        self.parameters, self.filter = parameters, HypothesisFilter(motion, parameters.echo)

    def live(self, walks: Walks, state: FilterState | None = None) -> Path:
        """From each walk's past. `state` has a row for each walk, and moves on to its end."""
        return _path([Mixture.live(posterior).median(each) for each, posterior in self._states(walks, state)], walks)

    def smoothed(self, walks: Walks) -> Path:
        future = [posterior for _, posterior in self._states(walks.backward(), before=True)]
        moments, lost = (np.concatenate(values)[::-1] for values in zip(*future, strict=True))
        medians = [
            Mixture.smoothed(past, FilterState(moments[rows], lost[rows]), evidence.area).median(evidence)
            for rows, (evidence, past) in zip(_blocks(walks), self._states(walks), strict=True)
        ]
        return _path(medians, walks)

    def _states(
        self, walks: Walks, state: FilterState | None = None, before: bool = False
    ) -> Iterator[tuple[Evidence, FilterState]]:
        state = state or self.filter.unknown(walks.walk[-1] + 1)
        for rows in _blocks(walks):
            block = walks[rows] if len(walks) > ROWS_AT_ONCE else walks
            evidence = Evidence.of(block, self.parameters)
            yield evidence, self.filter.run(state, evidence, block.intervals, block.walk, before)


def _blocks(walks: Walks) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(walks), ROWS_AT_ONCE)]


def _path(medians: list[tuple[np.ndarray, np.ndarray]], walks: Walks) -> Path:
    means, spread = medians[0] if len(medians) == 1 else map(np.concatenate, zip(*medians, strict=True))
    return Path(means[:, 0] + walks.centre, means[:, 1], spread + SMALLEST_ERROR)
