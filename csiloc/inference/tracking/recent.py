"""Running means over a device's recent packets."""

from dataclasses import dataclass
from math import exp, isnan, nan

import numpy as np

RECENT_SECONDS, FEWEST_PACKETS, STALE_SECONDS = 1.5, 6, 60.0
"""The mean reaches so far back, but over so many packets at least, unless those are older than the last figure."""


@dataclass(eq=False)
class RunningMean:
    mean: float = nan
    weight: float = 0.0

    def over(self, values: np.ndarray, intervals: np.ndarray) -> list[float]:
        """The mean after each value. NaN leaves it as it is."""
        means = []
        for value, interval in zip(values.tolist(), intervals.tolist(), strict=True):
            self.weight *= exp(-max(min(interval / RECENT_SECONDS, 1 / FEWEST_PACKETS), interval / STALE_SECONDS))
            if not isnan(value):
                self.mean = (self.weight * self.mean + value) / (self.weight + 1) if self.weight else value
                self.weight += 1
            means.append(self.mean)
        return means
