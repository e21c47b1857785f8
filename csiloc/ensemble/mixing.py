"""The rules of Sobehy, Renault and Mühlethaler (2019) for mixing the members' positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from csiloc.ensemble.combiner import Candidates, Combined, Combiner, stacked, uncertainties
from csiloc.estimators.base import Prediction, distance
from csiloc.settings import MixingRule
from csiloc.survey import content_ids

RULES: tuple[MixingRule, ...] = get_args(MixingRule)
GRAIN = 0.05
"""As a share of the best member's error. Members that agree more closely than this are no surer for it."""


def mix(estimates: np.ndarray, rule: MixingRule, errors: np.ndarray, power: float = 4.0) -> np.ndarray:
    """(samples, members, axes) to (samples, axes). `errors` holds each member's mean error on validation data."""
    samples, members, _ = estimates.shape
    match rule:
        case "mean":
            return np.asarray(estimates.mean(1))
        case "weighted" | "power":
            accuracy = (errors.min() + 1e-12) / (errors + 1e-12)
            weights = accuracy**power if rule == "power" else accuracy
            return np.asarray(weights / weights.sum() @ estimates)
        case "median":
            apart = [distance(estimates, estimates[:, [member]]).sum(1) for member in range(members)]
            return np.asarray(estimates[np.arange(samples), np.argmin(apart, axis=0)])
        case "median-weighted":
            return (mix(estimates, "median", errors) + mix(estimates, "weighted", errors)) / 2
        case "random":
            # Drawn from the estimates to the centimetre, so that a sample's pick does not depend on its batch.
            draws = content_ids((100 * estimates[:, 0]).round().astype(np.int64))
            return np.asarray(estimates[np.arange(samples), draws % np.uint64(members)])


def best_pick(estimates: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The estimate nearest the truth: a bound for evaluation, never a way to predict."""
    return np.asarray(estimates[np.arange(len(true)), distance(estimates, true[:, None]).argmin(1)])


@dataclass(eq=False)
class Mixer(Combiner):
    """One rule, with the members' validation errors."""

    rule: MixingRule
    errors: np.ndarray
    power: float

    @classmethod
    def fit(
        cls, predictions: Sequence[Prediction], true: np.ndarray, rule: MixingRule | None, power: float = 4.0
    ) -> "Mixer":
        """Without a `rule`, takes the one with the least mean error on these validation samples."""
        estimates = stacked(predictions)
        errors = distance(estimates, true[:, None]).mean(0)
        rules = [rule] if rule else [name for name in RULES if name != "random"]
        return cls(
            min(rules, key=lambda name: distance(mix(estimates, name, errors, power), true).mean()), errors, power
        )

    def combine(self, predictions: Sequence[Prediction]) -> Combined:
        estimate = mix(stacked(predictions), self.rule, self.errors, self.power)
        spread = Candidates(predictions).spreads(estimate[:, None]).mean(1) + GRAIN * self.errors.min() + 1e-9
        scores = np.array([np.log(spread), np.log(uncertainties(predictions)).mean(1)]).T
        return Combined(estimate, np.full((len(estimate), len(predictions)), 1 / len(predictions)), scores)
