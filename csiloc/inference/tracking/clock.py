"""From a device's time stamps, however untidy, to the seconds between its samples."""

from dataclasses import dataclass
from math import isfinite, nan

import numpy as np

PACE_MEMORY = 0.2
"""The weight of each new sample in the running pace."""


@dataclass(eq=False)
class Clock:
    """Samples with a missing or repeated time are taken to come at the recent pace.

    A step backward counts as one forward: a short one if two packets were swapped, and a gap if the clock was reset.
    pace: the recent seconds per sample. stamp: the last time given. untimed: the samples since then.
    """

    pace: float
    stamp: float = nan
    untimed: int = 0

    def intervals(self, times: np.ndarray) -> np.ndarray:
        return np.array([self._interval(time) for time in times.tolist()])

    def _interval(self, time: float) -> float:
        if not isfinite(time) or time == self.stamp:
            self.untimed += 1
            return self.pace
        elapsed, samples = abs(time - self.stamp), self.untimed + 1
        self.stamp, self.untimed = time, 0
        if not isfinite(elapsed):
            return self.pace
        interval = max(elapsed - (samples - 1) * self.pace, elapsed / samples)
        # A gap says little of the pace, so no step counts for more than twice the last.
        self.pace += min(PACE_MEMORY * samples, 1) * (min(elapsed / samples, 2 * self.pace) - self.pace)
        return interval
