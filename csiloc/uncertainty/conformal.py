"""The radius: a predicted size of the error, scaled by conformal prediction (Lei et al., 2018)."""

from dataclasses import dataclass
from math import ceil

import numpy as np

COVERAGE = 0.9
SMALLEST_ERROR = 1e-4
"""Metres. It keeps the logarithm of an exact hit finite."""
RIDGE = 4.0
"""In independent units of evidence: with few units, the radius stays close to one size for all."""
ITERATIONS, SMOOTHING = 30, 0.05
"""Of the reweighted least squares. Residuals below the second count as that large, which keeps the weights finite."""


def conformal_quantile(scores: np.ndarray, level: float) -> float:
    """The value that a further, exchangeable score stays under with probability `level`; the largest if too few."""
    return float(np.sort(scores)[min(ceil((len(scores) + 1) * level), len(scores)) - 1])


@dataclass(eq=False)
class ErrorScale:
    """Predicts the error's 90th percentile from a combiner's scores, up to the factor that calibration finds."""

    centre: np.ndarray
    slopes: np.ndarray
    offset: float

    @classmethod
    def fit(cls, scores: np.ndarray, errors: np.ndarray, units: int | None = None) -> "ErrorScale":
        """Quantile regression (Koenker and Bassett, 1978) of the log error, in samples from so many units.

        scikit-learn's QuantileRegressor solves a linear program, which takes 200 times as long on 6,000 rows.
        """
        centre, spread = scores.mean(0), scores.std(0) + 1e-6
        design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])
        target = np.log(errors + SMALLEST_ERROR)
        penalty = np.diag([*[RIDGE * len(errors) / (units or len(errors))] * scores.shape[1], 0.0])
        weights = np.ones(len(target))
        for _ in range(ITERATIONS):
            solution = np.linalg.solve(design.T * weights @ design + penalty, design.T @ (weights * target))
            residual = target - design @ solution
            weights = np.where(residual > 0, COVERAGE, 1 - COVERAGE) / np.maximum(np.abs(residual), SMOOTHING)
        return cls(centre, solution[:-1] / spread, float(solution[-1]))

    def predict(self, scores: np.ndarray) -> np.ndarray:
        log_error = (scores - self.centre) @ self.slopes + self.offset
        return np.asarray(np.exp(log_error.clip(np.log(SMALLEST_ERROR), 30)))
