"""From the filter's states to positions: live, or smoothed with those of a filter that ran backward."""

from typing import NamedTuple

import numpy as np

from csiloc.inference.tracking.evidence import Evidence
from csiloc.inference.tracking.hypotheses import HYPOTHESES, FilterState
from csiloc.inference.tracking.moments import LEAST_VARIANCE, PLANE, Gaussians

MEDIAN_STEPS = 2
"""Of Weiszfeld's algorithm, which starts from the best of the components' own positions."""

_AT_REST = np.array([1.0, 0.0])[:, None, None]


class Mixture(NamedTuple):
    """Gaussians, and the weight that is `lost`: at none of them.

    means: (rows, 2, axes, count), positions and velocities. weights, variance: (rows, count). lost: (rows,).
    """

    means: np.ndarray
    weights: np.ndarray
    variance: np.ndarray
    lost: np.ndarray

    @classmethod
    def live(cls, posterior: FilterState) -> "Mixture":
        each = Gaussians.of(posterior.moments)
        return cls(each.mean, each.weight, np.abs(each.covariance[:, 0, 0]), posterior.lost)

    @classmethod
    def smoothed(cls, forward: FilterState, backward: FilterState, area: np.ndarray) -> "Mixture":
        """The two-filter formula (Fraser and Potter, 1969; Kitagawa, 1994). `backward` has not seen its own row.

        Either filter may be lost, as on each side of a jump, and the other then stands alone.
        """
        past, future = Gaussians.of(forward.moments), Gaussians.of(backward.moments)
        # Seen from the future, velocities point the other way.
        future.mean[:, 1] *= -1
        future.covariance[:, [0, 1], [1, 0]] *= -1
        row, pairs = np.arange(len(area))[:, None], HYPOTHESES**2
        apart = np.square(past.mean[:, 0, ..., None] - future.mean[:, 0, :, None]).sum(1)
        spread = np.abs(past.covariance[:, 0, 0, :, None] + future.covariance[:, 0, 0, None])
        agreement = np.exp(-np.minimum(apart / spread / 2, 200)) * area[:, None, None] / (2 * np.pi * spread)
        weights = (past.weight[..., None] * future.weight[:, None] * agreement).reshape(-1, pairs)
        best = np.argpartition(weights, -HYPOTHESES)[:, -HYPOTHESES:]
        mean, covariance = _product(past.take(best // HYPOTHESES), future.take(best % HYPOTHESES))
        weights = np.hstack(
            [weights[row, best], past.weight * backward.lost[:, None], future.weight * forward.lost[:, None]]
        )
        lost = forward.lost * backward.lost
        total = weights.sum(1) + lost
        return cls(
            np.concatenate([mean, past.mean, future.mean], 3),
            weights / total[:, None],
            np.abs(np.hstack([each[:, 0, 0] for each in (covariance, past.covariance, future.covariance)])),
            lost / total,
        )

    def median(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """(rows, 2, axes), the position with the least expected error and the velocity there; and that error.

        Between two places, a mean would be at neither. As far as the filter is lost, the packet's own estimate counts.
        """
        means = np.concatenate([self.means, evidence.points[:, None, :, :1] * _AT_REST], 3)
        own = self.lost * (evidence.clutter < 1)
        weights = np.concatenate([self.weights, own[:, None]], 1)
        blur = PLANE * np.concatenate([self.variance, evidence.variance[:, :1]], 1) + LEAST_VARIANCE
        points = means[:, 0]
        errors = np.sqrt(np.square(points[..., None] - points[:, :, None]).sum(1) + blur[:, None])
        errors = errors[np.arange(len(errors)), np.vecdot(errors, weights[:, None]).argmin(1)]
        for _ in range(MEDIAN_STEPS):
            pull = weights / errors
            median = np.vecdot(means, (pull / pull.sum(1, keepdims=True))[:, None, None])
            errors = np.sqrt(np.square(points - median[:, 0, :, None]).sum(1) + blur)
        return median, np.vecdot(weights, errors) + (self.lost - own) * np.sqrt(evidence.area)


def _product(first: Gaussians, second: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of each pair's product: a Kalman update of one with the other."""
    (position, cross), (_, velocity) = np.moveaxis(first.covariance + second.covariance, 0, 2)
    determinant = np.maximum(np.abs(position * velocity - cross**2), 1e-9 * np.abs(position * velocity))
    inverse = np.array([[velocity, -cross], [-cross, position]]) / determinant
    gain = np.einsum("rijk,jlrk->rilk", first.covariance, inverse)
    mean = first.mean + np.einsum("rijk,rjak->riak", gain, second.mean - first.mean)
    return mean, np.einsum("rijk,rjlk->rilk", gain, second.covariance)
