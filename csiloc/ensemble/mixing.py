"""The first paper's rules for mixing the members' positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, get_args

import numpy as np

from csiloc.estimators.base import Belief, distance
from csiloc.persistence.storage import Stored
from csiloc.settings import MixingRule
from csiloc.survey import content_ids

RULES: tuple[MixingRule, ...] = get_args(MixingRule)


class Combiner(Protocol):
    def combine(self, beliefs: Sequence[Belief]) -> tuple[np.ndarray, np.ndarray]:
        """The (samples, axes) estimate, and (samples, any) signs of how far off it is."""
        ...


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


def stacked(beliefs: Sequence[Belief]) -> np.ndarray:
    """(samples, members, axes) estimates."""
    return np.stack([belief.estimate for belief in beliefs], 1)


def spread(belief: Belief, around: np.ndarray) -> np.ndarray:
    """How far from `around` the belief expects each sample to be."""
    return np.asarray(np.vecdot(distance(belief.points, around[:, None]), belief.weights))


@dataclass(eq=False)
class Mixer(Stored):
    """One rule, with the members' validation errors."""

    rule: MixingRule
    errors: np.ndarray
    power: float

    @classmethod
    def fit(cls, beliefs: Sequence[Belief], true: np.ndarray, rule: MixingRule | None, power: float = 4.0) -> "Mixer":
        """Without a `rule`, takes the one with the least mean error on these validation samples."""
        estimates = stacked(beliefs)
        errors = distance(estimates, true[:, None]).mean(0)
        rules = [rule] if rule else [name for name in RULES if name != "random"]
        return cls(
            min(rules, key=lambda name: distance(mix(estimates, name, errors, power), true).mean()), errors, power
        )

    def combine(self, beliefs: Sequence[Belief]) -> tuple[np.ndarray, np.ndarray]:
        estimate = mix(stacked(beliefs), self.rule, self.errors, self.power)
        doubt = np.mean([np.log(belief.doubt) for belief in beliefs], 0)
        spreads = [spread(belief, estimate) for belief in beliefs]
        return estimate, np.column_stack([np.log(np.mean(spreads, 0) + 0.05 * self.errors.min() + 1e-9), doubt])
