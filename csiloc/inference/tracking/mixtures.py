"""From the filter's beliefs to positions: live, or smoothed with those of a filter that ran backward."""

from typing import NamedTuple

import numpy as np

from csiloc.estimators.base import distance
from csiloc.inference.tracking.hypotheses import HYPOTHESES, Belief
from csiloc.inference.tracking.moments import LEAST_VARIANCE, PLANE, Gaussians

MEDIAN_STEPS = 3
"""Of Weiszfeld's algorithm, which starts from the best of the components' own positions."""


class Mixture(NamedTuple):
    """points: (rows, count, axes). weights, variance: (rows, count). lost: (rows,), the weight that is at none."""

    points: np.ndarray
    weights: np.ndarray
    variance: np.ndarray
    lost: np.ndarray

    @classmethod
    def live(cls, belief: Belief) -> "Mixture":
        each = Gaussians.of(belief.moments)
        return cls(each.mean[:, 0].swapaxes(1, 2), each.weight, np.abs(each.covariance[:, 0, 0]), belief.lost)

    @classmethod
    def smoothed(cls, forward: Belief, backward: Belief, area: np.ndarray) -> "Mixture":
        """The two-filter formula (Fraser and Potter, 1969; Kitagawa, 1994). `backward` has not seen its own row.

        Either filter may be lost, as on each side of a jump, and the other then stands alone.
        """
        past, future = Gaussians.of(forward.moments), Gaussians.of(backward.moments)
        # Seen from the future, velocities point the other way.
        future.mean[:, 1] *= -1
        future.covariance[:, [0, 1], [1, 0]] *= -1
        pp, pv = np.moveaxis(past.covariance[:, 0, ..., None], 0, 1)
        (sp, spv), (_, sv) = np.moveaxis(past.covariance[..., None] + future.covariance[..., None, :], 0, 2)
        gap, lag = np.moveaxis(future.mean[..., None, :] - past.mean[..., None], (1, 2), (0, 1))
        sp, sv = np.abs(sp), np.abs(sv)
        slope = spv / sp
        rest = np.maximum(sv - slope * spv, 1e-6 * sv)
        lag = lag - slope * gap
        gains = pp / sp, (pv - slope * pp) / rest
        points = np.moveaxis(past.mean[:, 0], 1, 0)[..., None] + gains[0] * gap + gains[1] * lag
        variance = np.abs(pp - gains[0] ** 2 * sp - gains[1] ** 2 * rest)
        agreement = np.exp(-np.minimum(np.square(gap).sum(0) / sp / 2, 200)) * area[:, None, None] / (2 * np.pi * sp)
        weights = past.weight[..., None] * future.weight[:, None] * agreement
        rows, parts = len(area), (cls.live(forward), cls.live(backward))
        both = cls(
            np.concatenate([points.reshape(len(points), rows, -1).transpose(1, 2, 0), *(p.points for p in parts)], 1),
            np.hstack(
                [weights.reshape(rows, -1), past.weight * backward.lost[:, None], future.weight * forward.lost[:, None]]
            ),
            np.hstack([variance.reshape(rows, -1), *(part.variance for part in parts)]),
            forward.lost * backward.lost,
        )
        total = both.weights.sum(1) + both.lost
        best = np.arange(rows)[:, None], np.argpartition(both.weights, -2 * HYPOTHESES)[:, -2 * HYPOTHESES :]
        return cls(both.points[best], both.weights[best] / total[:, None], both.variance[best], both.lost / total)

    def median(self, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position with the least expected error, and that error. Between two places, a mean is at neither."""
        points, weights, blur = self.points, self.weights, PLANE * self.variance + LEAST_VARIANCE
        apart = np.sqrt(np.square(points[:, None] - points[:, :, None]).sum(3) + blur[:, None])
        estimate = points[np.arange(len(points)), (apart @ weights[..., None])[..., 0].argmin(1)]
        for _ in range(MEDIAN_STEPS):
            errors = np.sqrt(distance(points, estimate[:, None]) ** 2 + blur)
            pull = weights / errors
            estimate = (pull[:, None] @ points)[:, 0] / pull.sum(1, keepdims=True)
        return estimate, np.vecdot(weights, errors) + self.lost * np.sqrt(area) / 2
