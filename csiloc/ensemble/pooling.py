"""A linear opinion pool (Stone, 1961) of the members' candidates, for surveys with little to learn weights from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from csiloc.ensemble.combiner import Candidates, Combined, Combiner, softmax, stacked, uncertainties
from csiloc.estimators.base import Prediction, distance
from csiloc.estimators.candidates import draws, geometric_median

RIDGE = 10.0
"""Over the squared number of independent units: with a handful, the pool stays close to its prior."""
PRIOR_SLOPES = (-0.7, -0.7, 0.0)
"""Before any evidence, a member counts for more where it is surer, or less spread out, than it usually is."""
EVIDENCE_LIMIT, LEAST_SCALE = 4.0, 0.1
"""Evidence counts up to so many standard deviations, and a change by a tenth is never more than one."""
GRAIN = 0.05
"""As a share of the best member's expected error. A spread finer than this means nothing."""
SOFT_STEPS = 3
AT_ONCE = 256
"""Samples whose candidates stay in the processor's cache."""
MOST_ROWS, DRAWS, ITERATIONS = 3000, 4, 30


def _evidence(predictions: Sequence[Prediction], candidates: Candidates, grain: float) -> np.ndarray:
    """(samples, members, 2) logarithms of each member's uncertainty and spread."""
    return np.log([uncertainties(predictions), candidates.spreads(stacked(predictions)) + grain]).transpose(1, 2, 0)


def _shares(design: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    return softmax(np.einsum("nme,me->nm", design, slopes))


def _disagreement(predictions: Sequence[Prediction], rng: np.random.Generator) -> np.ndarray:
    """(samples, members, members), an unbiased estimate of the distance between two members' candidates."""
    row = np.arange(len(predictions[0].estimate))[:, None]
    first, second = (
        np.stack([each.points[row, draws(each.weights, DRAWS, rng.random(row.shape))] for each in predictions], 1)
        for _ in range(2)
    )
    first, second = (
        np.moveaxis(each.reshape(len(row), -1, each.shape[-1]), 2, 0).astype("f4") for each in (first, second)
    )
    gaps = np.sqrt(sum(np.square(one[:, :, None] - other[:, None]) for one, other in zip(first, second, strict=True)))
    averaging = np.repeat(np.eye(len(predictions), dtype=np.float32), DRAWS, 0) / DRAWS
    means = averaging.T @ gaps @ averaging
    return np.asarray((means + means.swapaxes(1, 2)) / 2, float)


@dataclass(eq=False)
class Pool(Combiner):
    """Each member's share is a power law of its own uncertainty and spread. The estimate is the pool's median.

    grain: metres. centre, scale: (members, 2), of the evidence. slopes: (members, 3), the last being the bias.
    """

    grain: float
    centre: np.ndarray
    scale: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(
        cls,
        predictions: Sequence[Prediction],
        true: np.ndarray,
        importance: np.ndarray,
        units: int,
        favour: Sequence[float] | None = None,
    ) -> "Pool":
        """Minimise the `importance`-weighted energy score of held-out predictions from so many independent units.

        That score is proper (Gneiting and Raftery, 2007), so it rewards candidates that are calibrated as well as near.
        `favour` is proportional to each member's share before any evidence; by default they are equal.
        """
        from scipy.optimize import minimize

        rng = np.random.default_rng(0)
        rows = rng.permutation(len(true))[:MOST_ROWS]
        predictions, true, share = [each[rows] for each in predictions], true[rows], importance[rows]
        share = share / share.sum()
        candidates = Candidates(predictions)
        errors, apart = candidates.spreads(true[:, None]), _disagreement(predictions, rng)
        grain = GRAIN * float((share @ errors).min()) + 1e-6
        evidence = _evidence(predictions, candidates, grain)
        prior = np.tile(PRIOR_SLOPES, (len(predictions), 1))
        prior[:, 2] = np.log(favour or 1)
        pool = cls(grain, np.median(evidence, 0), evidence.std(0) + LEAST_SCALE, prior)
        design = pool._design(evidence)
        # In units of the plain average's score, so that the ridge means the same on any floor.
        share /= max(share @ (errors.mean(1) - apart.mean((1, 2)) / 2), grain)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            away = flat.reshape(prior.shape)
            weights = _shares(design, prior + away)
            others = np.einsum("nmk,nk->nm", apart, weights)
            slope = errors - others
            pull = weights * (slope - np.vecdot(weights, slope)[:, None]) * share[:, None]
            value = share @ np.vecdot(weights, errors - others / 2) + RIDGE / units**2 * (flat @ flat) / 2
            return value, (np.einsum("nm,nme->me", pull, design) + RIDGE / units**2 * away).ravel()

        options = {"maxiter": ITERATIONS, "ftol": 1e-5}
        best = minimize(loss, np.zeros(prior.size), jac=True, method="L-BFGS-B", options=options).x
        pool.slopes = prior + best.reshape(prior.shape)
        return pool

    def _design(self, evidence: np.ndarray) -> np.ndarray:
        design = np.ones((*evidence.shape[:2], 3))
        design[..., :2] = ((evidence - self.centre) / self.scale).clip(-EVIDENCE_LIMIT, EVIDENCE_LIMIT)
        return design

    def _estimate(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return geometric_median(points, weights)

    def combine(self, predictions: Sequence[Prediction]) -> Combined:
        if (count := len(predictions[0].estimate)) <= AT_ONCE:
            return self._combined(predictions)
        blocks = [slice(start, start + AT_ONCE) for start in range(0, count, AT_ONCE)]
        parts = [self._combined([each[rows] for each in predictions]) for rows in blocks]
        return Combined(*map(np.concatenate, zip(*parts, strict=True)))

    def _combined(self, predictions: Sequence[Prediction]) -> Combined:
        candidates = Candidates(predictions)
        design = self._design(_evidence(predictions, candidates, self.grain))
        shares = _shares(design, self.slopes)
        points, weights = candidates.points, candidates.shared(shares.astype(np.float32))
        estimate = self._estimate(points, weights)
        gaps = distance(points, estimate[:, None])
        # The mean square is the more sensitive to a far place that is unlikely, as the radius must be.
        spreads = np.array([np.vecdot(gaps, weights), np.sqrt(np.vecdot(gaps * gaps, weights))])
        return Combined(estimate, shares, np.array([*np.log(spreads + self.grain), design[..., 0].mean(1)]).T)


class SoftPool(Pool):
    """Its estimate is the mean of candidates within the usual error of each other, and the median of those further.

    Levels change smoothly, so a scan that resembles several neighbouring places was taken between them.
    """

    def _estimate(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        estimate = weights[:, None] @ points
        for _ in range(SOFT_STEPS):
            pull = weights / np.sqrt(np.square(distance(points, estimate)) + (self.grain / GRAIN) ** 2)
            estimate = pull[:, None] @ points / pull.sum(1)[:, None, None]
        return np.asarray(estimate[:, 0])
