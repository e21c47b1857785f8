"""A Gaussian-sum filter (Alspach and Sorenson, 1972) over a few hypotheses of where the device is.

Each hypothesis is a Kalman filter for each mode of motion, updated with all of a packet's candidates by probabilistic
data association (Bar-Shalom and Tse, 1975). The chance that none is right is spread over the floor, and from it every
candidate starts a new hypothesis. Those that meet are merged (Salmond, 1990), and the least likely are dropped.
"""

from typing import NamedTuple

import numpy as np

from csiloc.inference.tracking import moments
from csiloc.inference.tracking.evidence import CANDIDATES, Evidence
from csiloc.inference.tracking.moments import LEAST_VARIANCE, PLANE
from csiloc.inference.tracking.motion import Motion

HYPOTHESES = 8
MERGE_GATE = 8.0
"""Hypotheses merge within this many of the narrower one's variances, in squared distance."""
CARRIED_OFF = 1e-4
"""Per second, the chance that a device turns up anywhere. With more, the dot leaves for places that look alike."""
LEAST_POWER = 0.02
"""Packets that were buffered, and stamped together, still count for something."""
NEGLIGIBLE, LEAST_EXPONENT = 1e-60, -60.0
"""The weight of an empty hypothesis, and the limit of a mismatch. They keep every division defined, and quick."""

_COMPETITORS = np.arange(HYPOTHESES + 1 + CANDIDATES)


class FilterState(NamedTuple):
    """moments: (rows, moments, hypotheses), or with the modes in the second axis too. lost: (rows,), the rest."""

    moments: np.ndarray
    lost: np.ndarray


class _Packets(NamedTuple):
    """All of a step that can be worked out beforehand, for many rows at once. The first axis of each is the row.

    to_exponents: times a column (1, x, x . x), gives minus half the squared distance from x to each candidate.
    sums: for each candidate, 1 and its position. heights: its weight, over that of a uniform floor and 2 pi.
    power: of the likelihood. missed: the clutter to that power. births: the moments of the candidates themselves.
    kept: the chance of not being carried off. transition: the number of the interval's matrix.
    """

    to_exponents: np.ndarray
    sums: np.ndarray
    heights: np.ndarray
    variance: np.ndarray
    clutter: np.ndarray
    power: np.ndarray
    missed: np.ndarray
    births: np.ndarray
    kept: np.ndarray
    transition: np.ndarray


class HypothesisFilter:
    """`echo` is the time for which packets repeat each other's mistakes. Closer ones count as fractions of a packet."""

    def __init__(self, motion: Motion, echo: float) -> None:
        self.motion, self.echo, self._size = motion, echo, moments.size(motion.axes)
        vague = moments.at_rest(np.full((1, 1), NEGLIGIBLE), np.zeros((1, motion.axes, 1)), np.ones((1, 1)))
        self._empty = np.tile(motion.starts @ vague, HYPOTHESES)

    def unknown(self, walks: int = 1) -> FilterState:
        return FilterState(self._empty.repeat(walks, 0), np.ones(walks))

    def run(
        self, state: FilterState, evidence: Evidence, intervals: np.ndarray, walk: np.ndarray, before: bool = False
    ) -> FilterState:
        """The state after each row, or just `before` it. `state` has a row for each walk, and moves on to its end.

        All walks take each step together, since a step of one costs little less than a step of many.
        """
        transitions, packets = self._prepare(evidence, intervals)
        found = FilterState(np.empty((len(walk), self._size, HYPOTHESES)), np.empty(len(walk)))
        for rows, walks in _steps(walk):
            packet = _Packets._make([values[rows] for values in packets])
            prior = self._predict(state.moments[walks], state.lost[walks], packet, transitions)
            state.moments[walks], state.lost[walks] = posterior = self._update(prior, packet)
            by_mode, found.lost[rows] = prior if before else posterior
            found.moments[rows] = self.motion.summed @ by_mode
        return found

    def _prepare(self, evidence: Evidence, intervals: np.ndarray) -> tuple[np.ndarray, _Packets]:
        points, area, clutter = evidence.points, evidence.area[:, None], evidence.clutter[:, None]
        power = np.maximum(-np.expm1(intervals[:, None] / -self.echo), LEAST_POWER)
        # A power of a mixture has no closed form. Each Gaussian widens by it, and each hypothesis's weight takes it.
        variance, missed = evidence.variance / power, clutter**power
        heights = evidence.weights * area / (2 * np.pi)
        born = ((heights / variance + clutter) ** power - missed) * (2 * np.pi / area) * variance
        ones = np.ones((len(points), 1, points.shape[2]))
        terms = np.concatenate([np.square(points).sum(1, keepdims=True) / -2, points, ones / -2], 1)
        transitions, number = self.motion.transitions(intervals)
        return transitions, _Packets(
            terms.swapaxes(1, 2), np.concatenate([ones, points], 1), heights[..., None],
            variance[..., None], clutter, power, missed[:, 0], moments.at_rest(born + NEGLIGIBLE, points, variance),
            np.exp(-CARRIED_OFF * intervals), number,
        )  # fmt: skip

    def _predict(self, held: np.ndarray, lost: np.ndarray, packet: _Packets, transitions: np.ndarray) -> FilterState:
        moved = transitions[packet.transition] @ held
        moved *= packet.kept[:, None, None]
        moved += self._empty
        return FilterState(moved, 1 - (1 - lost) * packet.kept)

    def _update(self, prior: FilterState, packet: _Packets) -> FilterState:
        """The last axis runs over the modes of every hypothesis."""
        walks, axes = len(prior.lost), self.motion.axes
        weighted = prior.moments.reshape(walks, self._size, -1)
        plain = weighted / weighted[:, :1]
        mean, second = plain[:, 1:-4].reshape(walks, 2, axes, -1), plain[:, -4:].reshape(walks, 2, 2, -1)
        position = mean[:, 0]
        products = np.add.reduce(mean * position[:, None], 2)
        # Of position and velocity, with position.
        covariance = (second[:, 0] - products) / PLANE
        precision = 1 / (np.abs(covariance[:, :1]) + packet.variance)
        exponent = packet.to_exponents @ np.concatenate([plain[:, : 1 + axes], products[:, :1]], 1)
        exponent *= precision
        match = np.exp(np.maximum(exponent, LEAST_EXPONENT)) * precision * packet.heights
        likelihood = np.add.reduce(match, 1) + packet.clutter
        # The moments move by the likelihood's first and second derivatives (Masreliez, 1975).
        match *= precision
        sums = packet.sums @ match / likelihood[:, None]
        slope = (sums[:, 1:] - position * sums[:, :1])[:, None]
        bend = np.add.reduce(match * exponent, 1) / likelihood + sums[:, 0]
        cross = covariance[:, :, None] * (np.add.reduce(mean * slope, 2) - covariance * bend[:, None])[:, None]
        second += cross + cross.swapaxes(1, 2)
        mean += covariance[:, :, None] * slope
        plain *= (weighted[:, 0] * likelihood**packet.power)[:, None]
        births = self.motion.starts @ (packet.births * (prior.lost + NEGLIGIBLE)[:, None, None])
        return self._reduce(np.concatenate([plain.reshape(prior.moments.shape), births], 2), prior.lost * packet.missed)

    def _reduce(self, competitors: np.ndarray, lost: np.ndarray) -> FilterState:
        """Each joins the likeliest near it. The weight of those that are dropped is lost."""
        summed = self.motion.summed @ competitors
        weight = summed[:, :1]
        plain = summed / weight
        position = plain[:, 1 : 1 + self.motion.axes]
        products = position.swapaxes(1, 2) @ position
        squares = products.diagonal(0, 1, 2)
        gate = np.abs(plain[:, -4] - squares) * (MERGE_GATE / PLANE) + LEAST_VARIANCE
        within = squares[:, None] - 2 * products <= (gate - squares)[..., None]
        joins = ((within & within.swapaxes(1, 2)) * weight).argmax(2, keepdims=True)
        kept = joins == (weight @ (joins == _COMPETITORS)).argsort()[..., -HYPOTHESES:]
        total = np.add.reduce(weight, (1, 2)) + lost
        kept = kept / total[:, None, None]
        return FilterState(competitors @ kept + self._empty, np.abs(1 - np.add.reduce(weight @ kept, (1, 2))))


def _steps(walk: np.ndarray) -> list[tuple[np.ndarray | slice, np.ndarray | slice]]:
    """For each step, its rows and their walks."""
    if (first := walk[0]) == walk[-1]:
        return [(slice(row, row + 1), slice(first, first + 1)) for row in range(len(walk))]
    step = np.arange(len(walk)) - np.searchsorted(walk, walk)
    return [(rows, walk[rows]) for rows in np.split(np.argsort(step, kind="stable"), np.bincount(step).cumsum()[:-1])]
