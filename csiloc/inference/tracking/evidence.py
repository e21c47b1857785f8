"""Each packet's posterior as a likelihood: Gaussians at its estimate and candidates, and a floor for being wrong."""

from dataclasses import dataclass

import numpy as np

from csiloc.inference.posterior import Posterior
from csiloc.inference.tracking.moments import LEAST_VARIANCE
from csiloc.inference.tracking.parameters import TrackingParameters

CANDIDATES = 20
"""The likeliest ones of each packet. Each costs time in every step."""
KERNEL_SHARE = 0.1
"""A candidate's standard deviation over the packet's radius, where none was learned."""
NARROWEST = 0.1
"""Of a floor's length. A survey along one line still has an area."""


@dataclass(eq=False)
class Floor:
    """centre: (rows, axes), area: (rows,), of the site in which each sample is tracked."""

    centre: np.ndarray
    area: np.ndarray

    @classmethod
    def of(cls, extents: np.ndarray) -> "Floor":
        """From (rows, 2, axes) corners."""
        sides = np.sort(extents[:, 1] - extents[:, 0], axis=1)
        length = np.maximum(sides[:, -1], 1e-3)
        return cls(extents.mean(1), length * np.maximum(sides[:, -2], NARROWEST * length))


@dataclass(eq=False)
class Evidence:
    """points: (rows, axes, count), from the floor's centre. weights, variance: (rows, count). clutter, area: (rows,).

    A row's weights and clutter sum to 1. A packet that says nothing is all clutter.
    """

    points: np.ndarray
    weights: np.ndarray
    variance: np.ndarray
    clutter: np.ndarray
    area: np.ndarray

    @classmethod
    def of(cls, packets: Posterior, heard: np.ndarray, floor: Floor, parameters: TrackingParameters) -> "Evidence":
        packets, share = packets.top(CANDIDATES), parameters.estimate_share
        rows, count = packets.weights.shape
        # Batches differ in their number of candidates, and must not therefore differ in their answers.
        points, weights = np.zeros((rows, 1 + CANDIDATES, floor.centre.shape[1])), np.zeros((rows, 1 + CANDIDATES))
        points[:, 0], points[:, 1 : 1 + count] = packets.estimate - floor.centre, packets.points - floor.centre[:, None]
        weights[:, 0], weights[:, 1 : 1 + count] = share, (1 - share) * packets.weights
        clutter = np.where(heard, parameters.clutter, 1.0)
        weights *= 1 - clutter[:, None]
        width = np.empty_like(weights)
        width[:] = parameters.kernel or KERNEL_SHARE * packets.radius[:, None]
        width[:, 0] = parameters.estimate_width * packets.radius
        points[weights == 0], width[weights == 0] = 0, 1
        return cls(points.swapaxes(1, 2), weights, width**2 + LEAST_VARIANCE, clutter, floor.area)

    def __getitem__(self, rows: np.ndarray | slice) -> "Evidence":
        return Evidence(**{name: values[rows] for name, values in vars(self).items()})
