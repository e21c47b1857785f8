"""Each packet's posterior as a likelihood: Gaussians at its estimate and candidates, and a floor for being wrong."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csiloc.inference.posterior import Posterior
from csiloc.inference.tracking.parameters import TrackingParameters
from csiloc.uncertainty.conformal import SMALLEST_ERROR

CANDIDATES = 11
"""The likeliest ones of each packet. Each costs time in every step, and more of them tracked no better."""
KERNEL_SHARE = 0.1
"""A candidate's standard deviation over the packet's radius, where none was learned."""
NARROWEST = 0.1
"""Of a floor's length. A survey along one line still has an area."""


def area_of(extent: np.ndarray) -> float:
    """Of the floor of a box with these (2, axes) corners."""
    width, length = np.sort(extent[1] - extent[0]).clip(SMALLEST_ERROR)[-2:]
    return float(length * max(width, NARROWEST * length))


@dataclass(eq=False)
class Walks:
    """The packets of one walk after another. Each array has a row for each packet.

    walk: the walk's number, ascending. intervals: the seconds since its last packet.
    heard: false for a packet that is unusable, or in another environment than its device.
    centre, area: of the floor that the device is on.
    """

    packets: Posterior
    walk: np.ndarray
    intervals: np.ndarray
    heard: np.ndarray
    centre: np.ndarray
    area: np.ndarray

    def __len__(self) -> int:
        return len(self.walk)

    def __getitem__(self, rows: slice) -> "Walks":
        return Walks(**{name: values[rows] for name, values in vars(self).items()})

    def backward(self) -> "Walks":
        ends = np.append(self.walk[1:] != self.walk[:-1], True)
        # A walk's first interval only says how much its first packet is worth.
        intervals = np.where(ends, self.intervals, np.roll(self.intervals, -1))
        return replace(self, walk=self.walk[-1] - self.walk, intervals=intervals)[::-1]


class Evidence(NamedTuple):
    """points: (rows, axes, count), from the floor's centre; the first is the packet's own estimate.

    weights, variance: (rows, count). clutter, area: (rows,). A row's weights and clutter sum to 1.
    """

    points: np.ndarray
    weights: np.ndarray
    variance: np.ndarray
    clutter: np.ndarray
    area: np.ndarray

    @classmethod
    def of(cls, walks: Walks, parameters: TrackingParameters) -> "Evidence":
        """A packet that was not heard is all clutter."""
        packets, share = walks.packets.top(CANDIDATES), parameters.estimate_share
        rows, count = packets.weights.shape
        # Batches differ in their number of candidates, and must not therefore differ in their answers.
        points, weights = np.zeros((rows, 1 + CANDIDATES, walks.centre.shape[1])), np.zeros((rows, 1 + CANDIDATES))
        points[:, 0], points[:, 1 : 1 + count] = packets.estimate, packets.points
        points -= walks.centre[:, None]
        weights[:, 0], weights[:, 1 : 1 + count] = share, (1 - share) * packets.weights
        clutter = np.where(walks.heard, parameters.clutter, 1.0)
        weights *= 1 - clutter[:, None]
        width = np.empty_like(weights)
        width[:] = parameters.kernel or KERNEL_SHARE * packets.radius[:, None]
        width[:, 0] = parameters.estimate_width * packets.radius
        absent = weights == 0
        points[absent], width[absent] = 0, 1
        return cls(points.swapaxes(1, 2), weights, width * width + SMALLEST_ERROR**2, clutter, walks.area)
