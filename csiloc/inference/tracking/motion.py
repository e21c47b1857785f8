"""How a device moves: in one of several modes, from standing to hurrying, between which it switches.

In each, the velocity is an Ornstein-Uhlenbeck process (Singer, 1970; Johnson et al., 2008). At a switch it is drawn
anew, as at a corner, a start or a stop. The modes interact as in Blom and Bar-Shalom (1988).
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import inf, log

import numpy as np

from csiloc.inference.tracking import moments

SPEEDS = np.array([0.02, 0.3, 1.0, 3.0])
"""Of the modes, over the usual speed."""
STEADINESS = np.array([1.0, 1.0, 1.0, 1 / 3])
"""Of the modes, over the usual. A device that hurries along the same path turns sooner."""
HURRYING = 0.1
"""The share of the switches that lead to the fastest mode."""
MODE_LIFE = 3.0
"""The time between switches, over the usual steadiness."""
SHORTEST, LONGEST, STEP = 1e-4, 1e5, 0.02
"""Intervals are rounded to steps of 2% within these seconds, so that few transitions need to be kept."""


@lru_cache(maxsize=4)
def motion_of(axes: int, speed: float, steadiness: float, resting: float, max_speed: float = inf) -> "Motion":
    """Trackers of one model share it, and so the transitions that it has worked out."""
    shares = np.array([resting / 2, resting / 2, 1 - resting - HURRYING, HURRYING])
    # A mode exceeds twice its root mean square speed 2% of the time.
    speeds = np.minimum(speed * SPEEDS, max_speed / 2)
    return Motion(axes, speeds, steadiness * STEADINESS, shares, MODE_LIFE * steadiness)


@dataclass(eq=False)
class Motion:
    """For each mode: its root mean square speed, the seconds that a velocity lasts, and its share of the switches."""

    axes: int
    speeds: np.ndarray
    steadiness: np.ndarray
    shares: np.ndarray
    mode_life: float
    _transitions: dict[int, np.ndarray] = field(default_factory=dict)

    def transitions(self, intervals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Matrices that carry (moments x modes) over an interval, and the number of each interval's."""
        keys = [round(log(min(max(seconds, SHORTEST), LONGEST)) / STEP) for seconds in intervals.tolist()]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        if missing := [key for key in numbers if key not in self._transitions]:
            self._transitions.update(zip(missing, self._over(np.exp(STEP * np.array(missing))), strict=True))
        return np.array([self._transitions[key] for key in numbers]), np.array([numbers[key] for key in keys])

    @cached_property
    def starts(self) -> np.ndarray:
        """(moments x modes, moments): gives a position every mode, each with its own spread of velocities."""
        return np.einsum("m,mij->imj", self.shares, self._redrawn()).reshape(-1, moments.size(self.axes))

    @cached_property
    def summed(self) -> np.ndarray:
        """(moments, moments x modes): adds up the modes."""
        return np.eye(moments.size(self.axes)).repeat(len(self.shares), 1)

    def _redrawn(self) -> np.ndarray:
        """(modes, moments, moments): keeps the position, and forgets the velocity."""
        redrawn = np.zeros((len(self.shares), *[moments.size(self.axes)] * 2))
        kept = [*range(1 + self.axes), -4]
        redrawn[:, kept, kept] = 1
        redrawn[:, -1, 0] = self.speeds**2
        return redrawn

    def _over(self, seconds: np.ndarray) -> np.ndarray:
        count, modes, size = len(seconds), len(self.shares), moments.size(self.axes)
        ratio = seconds[:, None] / self.steadiness
        lost = -np.expm1(-ratio)
        step = np.zeros((count, modes, 2, 2))
        step[..., 0, 0], step[..., 0, 1], step[..., 1, 1] = 1, self.steadiness * lost, 1 - lost
        drift = self.steadiness * lost**2
        noise = [self.steadiness**2 * (2 * (ratio - lost) - lost**2).clip(0), drift, drift, lost * (2 - lost)]
        moved = np.zeros((count, modes, size, size))
        moved[..., 0, 0] = 1
        moved[..., 1:-4, 1:-4] = np.kron(step, np.eye(self.axes))
        moved[..., -4:, -4:] = np.einsum("nmij,nmkl->nmikjl", step, step).reshape(count, modes, 4, 4)
        moved[..., -4:, 0] = np.stack(noise, -1) * self.speeds[:, None] ** 2
        switch = -np.expm1(-seconds / self.mode_life)
        stays = np.einsum("n,nmij,ms->nimjs", 1 - switch, moved, np.eye(modes))
        switches = np.einsum("n,m,nmij->nimj", switch, self.shares, moved @ self._redrawn())
        return np.asarray(stays + switches[..., None]).reshape(count, size * modes, size * modes)
