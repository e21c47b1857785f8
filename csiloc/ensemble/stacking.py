"""Stacking (Wolpert, 1992) with weights that vary by sample, by how sure each member is and which agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from csiloc.ensemble.combiner import Candidates, Combined, Combiner, softmax, stacked, uncertainties
from csiloc.estimators.base import Prediction, distance

MEDIAN_STEPS = 4
"""Of Weiszfeld's algorithm: enough to leave the gap between two clusters of estimates."""
AGREEMENT = 10
"""Estimates within this many grains of each other are averaged."""
RIDGE = 1.0
"""Per independent unit of evidence, so that a stacker with little to learn from stays close to its prior."""


@cache
def _pairs(members: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(members, 1)


def _evidence(
    predictions: Sequence[Prediction], candidates: Candidates, estimates: np.ndarray, grain: float
) -> np.ndarray:
    """(samples, 2 members + pairs) logarithms: each member's uncertainty and spread, and each pair's disagreement."""
    first, second = _pairs(len(predictions))
    apart = distance(estimates.take(first, 1), estimates.take(second, 1))
    return np.log(np.concatenate([uncertainties(predictions), candidates.spreads(estimates) + grain, apart + grain], 1))


@dataclass(eq=False)
class Stacker(Combiner):
    """A softmax that is linear in the logarithms of the evidence, so its weights are power laws of it.

    grain: metres; disagreement finer than this means nothing.
    """

    grain: float
    centre: np.ndarray
    scale: np.ndarray
    slopes: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, predictions: Sequence[Prediction], true: np.ndarray, importance: np.ndarray, units: int) -> "Stacker":
        """Minimise the `importance`-weighted mean error of held-out predictions from so many independent units."""
        from scipy.optimize import minimize

        estimates, count = stacked(predictions), len(predictions)
        offsets = estimates - true[:, None]
        errors = distance(estimates, true[:, None])
        grain = float(np.quantile(errors, 0.25, axis=0).min()) + 1e-4
        evidence = _evidence(predictions, Candidates(predictions), estimates, grain)
        centre, scale = evidence.mean(0), evidence.std(0) + 0.05
        design = np.column_stack([(evidence - centre) / scale, np.ones(len(true))])
        share = importance / (importance @ errors.min(1) + grain * importance.sum())
        penalty = np.append(np.full(len(centre), RIDGE / units), 0.01 / units)[:, None]

        # Before any evidence, a member counts for less when it is more uncertain, or more spread out, than usual.
        usual = np.log(np.median(errors, 0) + grain)
        prior = np.vstack(
            [-np.eye(count), -np.eye(count) / 2, np.zeros((len(centre) - 2 * count, count)), usual.mean() - usual]
        )
        prior[:-1] *= np.minimum(2 * scale, 1)[:, None]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = flat.reshape(-1, count)
            weights = softmax(design @ parameters)
            offset = np.einsum("nm,nmd->nd", weights, offsets)
            error = np.sqrt(np.vecdot(offset, offset) + (0.1 * grain) ** 2)
            pull = np.einsum("nmd,nd->nm", offsets - offset[:, None], offset) * weights * (share / error)[:, None]
            away = parameters - prior
            return share @ error + (penalty * away**2).sum() / 2, (design.T @ pull + penalty * away).ravel()

        best = minimize(loss, prior.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 150}).x.reshape(-1, count)
        return cls(grain, centre, scale, best[:-1], best[-1])

    def combine(self, predictions: Sequence[Prediction]) -> Combined:
        estimates, candidates = stacked(predictions), Candidates(predictions)
        evidence = (_evidence(predictions, candidates, estimates, self.grain) - self.centre) / self.scale
        weights = softmax(evidence @ self.slopes + self.bias)
        estimate = (weights[:, None] @ estimates)[:, 0]
        # Towards the weighted geometric median: where members name different places, their mean is at none of them.
        for _ in range(MEDIAN_STEPS):
            pull = weights / (distance(estimates, estimate[:, None]) + AGREEMENT * self.grain)
            estimate = (pull[:, None] @ estimates)[:, 0] / pull.sum(1, keepdims=True)
        both = np.array([candidates.spreads(estimate[:, None]), evidence[:, : len(predictions)]])
        (spread, uncertainty), (mean_spread, mean_uncertainty) = np.vecdot(both, weights), both.mean(2)
        scores = [np.log(spread + self.grain), np.log(mean_spread + self.grain), uncertainty, mean_uncertainty]
        return Combined(estimate, weights, np.array([*scores, *weights.T]).T)
