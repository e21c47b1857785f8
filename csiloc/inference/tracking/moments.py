"""Gaussians over position and velocity, held as weighted moments, in which moving and merging them are linear.

The second axis from the end lists: the weight w; w times the mean position, and the mean velocity; and w times the
expected products position . position, position . velocity (twice, to make a matrix) and velocity . velocity.
Covariances are round, and lie in the plane of the floor, however many axes the positions have.
"""

from typing import NamedTuple

import numpy as np

PLANE = 2
LEAST_VARIANCE = 1e-10
"""Square metres. It is above what rounding leaves of the difference of two moments, on a site of some kilometres."""

_LEAST_COVARIANCE = LEAST_VARIANCE * np.eye(2)[..., None]


def size(axes: int) -> int:
    return 5 + 2 * axes


def at_rest(weight: np.ndarray, points: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """(rows, moments, count), from (rows, count) weights and variances, and (rows, axes, count) points."""
    rows, axes, count = points.shape
    moments = np.zeros((rows, size(axes), count))
    moments[:, 0], moments[:, 1 : 1 + axes] = 1, points
    moments[:, -4] = np.square(points).sum(1) + PLANE * variance
    return np.asarray(moments * weight[:, None])


class Gaussians(NamedTuple):
    """weight: (rows, count). mean: (rows, 2, axes, count). covariance: (rows, 2, 2, count), along each axis.

    Along the axes of length 2, position comes before velocity.
    """

    weight: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, moments: np.ndarray) -> "Gaussians":
        rows, _, count = moments.shape
        plain = moments / moments[:, :1]
        mean = plain[:, 1:-4].reshape(rows, 2, -1, count)
        covariance = (plain[:, -4:].reshape(rows, 2, 2, count) - np.einsum("riak,rjak->rijk", mean, mean)) / PLANE
        return cls(moments[:, 0], mean, covariance + _LEAST_COVARIANCE)

    def take(self, columns: np.ndarray) -> "Gaussians":
        """Those of these (rows, count) numbers."""
        rows = np.arange(len(columns))[:, None]
        return Gaussians(*(np.moveaxis(values[rows, ..., columns], 1, -1) for values in self))
