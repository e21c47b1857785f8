"""How far to trust a position: a conformal radius, and a guard against channels unlike any surveyed."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from csiloc.models.base import Blocks
from csiloc.models.neighbours import Index
from csiloc.models.projection import Projection
from csiloc.storage import Stored

COVERAGE = 0.9
FALSE_ALARMS = 0.02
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
    """Measures how unlike the surveyed channels a channel is."""

    def __init__(self, blocks: Blocks) -> None:
        self.projection = Projection(64).fit(blocks)
        self.index = Index(self.projection.transform(blocks))
        self.limit = np.inf

    def strangeness(self, blocks: Blocks) -> np.ndarray:
        return self.index.search(self.projection.transform(blocks), 1)[1][:, 0]
