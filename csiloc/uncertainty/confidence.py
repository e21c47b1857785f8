"""How far to trust a position: a conformal radius, and a guard against channels unlike any surveyed."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from csiloc.estimators.base import Belief, Blocks
from csiloc.estimators.projection import Projection, principal_axes
from csiloc.persistence.storage import Stored

COVERAGE = 0.9
FALSE_ALARMS = 0.008
"""For each of the guard's three signs."""
GUARD_AXES = 32
SMALLEST_ERROR = 1e-4


def conformal_quantile(scores: np.ndarray, level: float) -> float:
    """The value that a further, exchangeable score stays under with probability `level`; the largest if too few."""
    return float(np.sort(scores)[min(ceil((len(scores) + 1) * level), len(scores)) - 1])


@dataclass(eq=False)
class ErrorScale(Stored):
    """Predicts the error's 90th percentile from a combiner's signs, up to the factor that calibration finds."""

    centre: np.ndarray
    slopes: np.ndarray
    offset: float

    @classmethod
    def fit(cls, signs: np.ndarray, errors: np.ndarray) -> "ErrorScale":
        """Quantile regression of the log error, by reweighted ridge regression."""
        centre, spread = signs.mean(0), signs.std(0) + 1e-6
        design = np.column_stack([(signs - centre) / spread, np.ones(len(signs))])
        target = np.log(errors + SMALLEST_ERROR)
        penalty = np.diag([*[4.0] * signs.shape[1], 0.0])
        weights = np.ones(len(target))
        for _ in range(50):
            solution = np.linalg.solve(design.T * weights @ design + penalty, design.T @ (weights * target))
            residual = target - design @ solution
            weights = np.where(residual > 0, COVERAGE, 1 - COVERAGE) / np.maximum(np.abs(residual), 0.05)
        return cls(centre, solution[:-1] / spread, float(solution[-1]))

    def predict(self, signs: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(((signs - self.centre) @ self.slopes + self.offset).clip(np.log(SMALLEST_ERROR), 30)))


class Guard(Stored):
    """Tells channels unlike any surveyed: they leave the surveyed ones' subspace, lie far out in it, or match nothing.

    limits: for each of those three signs, the most that held-out samples of the survey showed, but for a few.
    """

    def __init__(self, blocks: Blocks) -> None:
        self.projection = Projection().fit(blocks)
        vectors = self.projection.transform(blocks)
        self.axes, variance = principal_axes(vectors, min(GUARD_AXES, 1 + vectors.shape[1] // 2))
        self.precision = (1 / variance).astype(np.float32)
        self.limits = np.full(3, np.inf)

    def shape_signs(self, blocks: Blocks) -> np.ndarray:
        vectors = self.projection.transform(blocks)
        inside, total = np.square(vectors @ self.axes), np.vecdot(vectors, vectors)
        return np.column_stack([np.maximum(total - inside.sum(1), 1e-4 * total), inside @ self.precision])

    def admits(self, blocks: Blocks, lead: Belief) -> np.ndarray:
        return np.asarray((np.column_stack([self.shape_signs(blocks), lead.doubt]) <= self.limits).all(1))
