"""A Gaussian-sum filter (Alspach and Sorenson, 1972) over a few hypotheses of where the device is.

Each hypothesis is a Kalman filter for each mode of motion, updated with all of a packet's candidates by probabilistic
data association (Bar-Shalom and Tse, 1975). The chance that none is right is spread over the floor, and from it every
candidate starts a new hypothesis. Those that meet are merged (Salmond, 1990), and the least likely are dropped.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csiloc.inference.tracking import moments
from csiloc.inference.tracking.evidence import Evidence
from csiloc.inference.tracking.moments import LEAST_VARIANCE, PLANE
from csiloc.inference.tracking.motion import Motion
from csiloc.inference.tracking.parameters import TrackingParameters

HYPOTHESES = 10
MERGE_GATE = 4.0
"""Hypotheses merge within this many of the smaller one's variances, in squared distance."""
CARRIED_OFF = 1e-4
"""Per second, the chance that a device turns up anywhere."""
NEGLIGIBLE = 1e-60
"""The weight of an empty hypothesis. It keeps every division defined."""


class Belief(NamedTuple):
    """moments: (rows, moments, hypotheses), or with the modes in the second axis too. lost: (rows,) the rest."""

    moments: np.ndarray
    lost: np.ndarray


class _Packets(NamedTuple):
    """Evidence in the form in which a step takes it. The first axis of each array is the row."""

    to_squares: np.ndarray
    points: np.ndarray
    heights: np.ndarray
    variance: np.ndarray
    clutter: np.ndarray
    births: np.ndarray
    kept: np.ndarray
    transition: np.ndarray


@dataclass(eq=False)
class HypothesisFilter:
    motion: Motion
    parameters: TrackingParameters

    def __post_init__(self) -> None:
        self._starts = self.motion.starts()
        vague = moments.at_rest(np.full((1, 1), NEGLIGIBLE), np.zeros((1, self.motion.axes, 1)), np.ones((1, 1)))
        self._empty = self._starts @ vague

    def unknown(self, walks: int = 1) -> Belief:
        return Belief(np.tile(self._empty, (walks, 1, HYPOTHESES)), np.ones(walks))

    def run(
        self, state: Belief, evidence: Evidence, intervals: np.ndarray, lengths: np.ndarray, before: bool = False
    ) -> Belief:
        """The belief after each row, or just `before` it. `state` moves on to the end of each walk.

        The rows are walks of these lengths, one after another. All walks take each step together.
        """
        longest = np.argsort(-lengths, kind="stable")
        steps = np.arange(lengths.max())[:, None]
        active = steps < lengths[longest]
        rows = ((lengths.cumsum() - lengths)[longest] + steps)[active]
        transitions, packets = self._prepare(evidence[rows], intervals[rows])
        held, lost, size = state.moments[longest], state.lost[longest], moments.size(self.motion.axes)
        found, start = Belief(np.empty((len(rows), size, HYPOTHESES)), np.empty(len(rows))), 0
        for count in active.sum(1).tolist():
            now = slice(start, start := start + count)
            packet = _Packets(*[values[now] for values in packets])
            prior = self._predict(held[:count], lost[:count], packet, transitions)
            held[:count], lost[:count] = posterior = self._update(prior, packet)
            seen = prior if before else posterior
            found.moments[now], found.lost[now] = seen.moments.reshape(count, size, -1, HYPOTHESES).sum(2), seen.lost
        state.moments[longest], state.lost[longest] = held, lost
        order = np.argsort(rows)
        return Belief(found.moments[order], found.lost[order])

    def _prepare(self, evidence: Evidence, intervals: np.ndarray) -> tuple[np.ndarray, _Packets]:
        parameters, points = self.parameters, evidence.points
        travel = parameters.speed * intervals[:, None]
        # Errors that outlast a step are worth a fraction of an independent one, as if their variance were larger.
        variance = evidence.variance * (1 + parameters.persistence * np.sqrt(evidence.variance) / (travel + 1e-6))
        area, clutter = evidence.area[:, None], evidence.clutter[:, None]
        variance = np.minimum(variance, np.maximum(area, evidence.variance))
        heights = evidence.weights * area / (2 * np.pi)
        peaks, power = heights / variance, parameters.tempering
        born = ((peaks + clutter) ** power - clutter**power) * 2 * np.pi * variance / area
        ones = np.ones_like(variance)[:, None]
        transitions, number = self.motion.transitions(intervals)
        return transitions, _Packets(
            np.concatenate([np.square(points).sum(1, keepdims=True), -2 * points, ones], 1).swapaxes(1, 2) / -2,
            np.concatenate([ones, points], 1),
            heights[..., None],
            variance[..., None],
            clutter,
            moments.at_rest(born + NEGLIGIBLE, points, variance),
            np.exp(-CARRIED_OFF * intervals),
            number,
        )

    def _predict(self, held: np.ndarray, lost: np.ndarray, packet: _Packets, transitions: np.ndarray) -> Belief:
        moved = transitions[packet.transition] @ held
        moved *= packet.kept[:, None, None]
        moved += self._empty
        return Belief(moved, lost * packet.kept + (1 - packet.kept))

    def _update(self, prior: Belief, packet: _Packets) -> Belief:
        walks, axes = len(prior.lost), self.motion.axes
        weighted = prior.moments.reshape(walks, moments.size(axes), -1)
        plain = weighted / weighted[:, :1]
        mean, second = plain[:, 1:-4].reshape(walks, 2, axes, -1), plain[:, -4:].reshape(walks, 2, 2, -1)
        position = mean[:, 0]
        products = (mean * position[:, None]).sum(2)
        gain = (second[:, 0] - products) / PLANE
        # (walks, candidates, hypotheses x modes)
        precision = 1 / (np.abs(gain[:, :1]) + packet.variance)
        exponent = packet.to_squares @ np.concatenate([plain[:, : 1 + axes], products[:, :1]], 1) * precision
        match = np.exp(np.maximum(exponent, -60)) * precision * packet.heights
        likelihood = match.sum(1) + packet.clutter
        match *= precision
        sums = packet.points @ match / likelihood[:, None]
        pull = sums[:, 1:] - position * sums[:, :1]
        curvature = -(match * exponent).sum(1) / likelihood - sums[:, 0]
        cross = gain[:, :, None] * ((mean * pull[:, None]).sum(2) + gain * curvature[:, None])[:, None]
        second += cross + cross.swapaxes(1, 2)
        mean += gain[:, :, None] * pull[:, None]
        plain *= (weighted[:, 0] * likelihood**self.parameters.tempering)[:, None]
        births = self._starts @ packet.births * (prior.lost + NEGLIGIBLE)[:, None, None]
        everything = np.concatenate([plain.reshape(prior.moments.shape), births], 2)
        return self._reduce(everything, prior.lost * packet.clutter[:, 0] ** self.parameters.tempering)

    def _reduce(self, everything: np.ndarray, lost: np.ndarray) -> Belief:
        walks, axes, count = len(lost), self.motion.axes, everything.shape[2]
        summed = everything.reshape(walks, moments.size(axes), -1, count).sum(2)
        weight = summed[:, 0]
        position = summed[:, 1 : 1 + axes] / weight[:, None]
        products = position.swapaxes(1, 2) @ position
        squares = products.diagonal(0, 1, 2)
        gate = np.abs(summed[:, -4] / weight - squares) * (MERGE_GATE / PLANE) + LEAST_VARIANCE
        near = squares[:, None] + squares[..., None] - 2 * products <= np.minimum(gate[:, None], gate[..., None])
        joins = (near * weight[:, None]).argmax(2)[..., None]
        merged = weight[:, None] @ (joins == np.arange(count))
        kept = everything @ (joins == np.argsort(merged)[..., -HYPOTHESES:])
        merged.sort()
        total = merged.sum((1, 2)) + lost
        dropped = merged[..., :-HYPOTHESES].sum((1, 2))
        return Belief(kept / total[:, None, None] + self._empty, (lost + dropped) / total)
