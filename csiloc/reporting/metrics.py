"""Error figures, with intervals that respect groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import distance
from csiloc.inference.bursts import bursts_of
from csiloc.inference.model import Model, Per, positions
from csiloc.inference.tracking.tracker import track
from csiloc.places import means
from csiloc.selection import units
from csiloc.selection.labels import blank_zones
from csiloc.survey import Survey

Tracking = Literal["live", "smooth"]

RESAMPLES = 400
FIGURES = ("mean_error_m", "median_error_m", "rmse_m", "p90_error_m", "p99_error_m")
FEWEST_UNITS = 5
"""From fewer, not even the spread between units is known, so no interval is given."""
FOLD_DEPENDENCE = 1.25
"""Widens an interval from cross-validation. Each unit also trains the other folds' models, so their errors are
correlated, and the plain interval is too narrow (Bates, Hastie and Tibshirani, 2024)."""
LEVEL = 0.02
"""Two methods whose losses differ by less than this share are level, however steady the difference."""


def summarize(errors: np.ndarray) -> dict[str, float]:
    median, p90, p99 = np.percentile(errors, (50, 90, 99))
    values = errors.mean(), median, np.sqrt(np.square(errors).mean()), p90, p99
    return dict(zip(FIGURES, map(float, values), strict=True))


def intervals(errors: np.ndarray, unit: np.ndarray, cross_validated: bool = False) -> dict[str, list[float]]:
    """95% bootstrap intervals. Whole units are drawn, since the errors within one are alike.

    The bootstrap is too narrow on few units, by the ratio of Student's t to the normal quantile (Hesterberg, 2015).
    """
    from scipy.special import ndtri, stdtrit

    distinct, inverse = np.unique(unit, return_inverse=True)
    if (count := len(distinct)) < FEWEST_UNITS:
        return {}
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    figures = [list(summarize(errors.repeat(times[inverse])).values()) for times in draws]
    widening = stdtrit(count - 1, 0.975) / ndtri(0.975) * np.sqrt(count / (count - 1))
    widening *= FOLD_DEPENDENCE if cross_validated else 1
    middle = np.array(list(summarize(errors).values()))
    ends = middle + widening * (np.percentile(figures, (2.5, 97.5), axis=0) - middle)
    return dict(zip(FIGURES, ends.clip(0).T.tolist(), strict=True))


def accuracy_interval(right: np.ndarray, unit: np.ndarray, cross_validated: bool = False) -> list[float]:
    """The same for a share. It is never narrower than Clopper and Pearson's for units that are all right, or all wrong.

    Without a mistake among the samples, the bootstrap would draw none, and claim certainty.
    """
    if not (found := intervals(right.astype(float), unit, cross_validated)):
        return []
    (low, high), flawless = found["mean_error_m"], 0.025 ** (1 / len(np.unique(unit)))
    return [min(low, flawless), min(max(high, 1 - flawless), 1.0)]


def clearly_lower(losses: np.ndarray, others: np.ndarray, unit: np.ndarray, by_default: bool = False) -> bool:
    """Whether `losses` are lower on average by more than `LEVEL`, and by a paired t-test over units at 5%.

    With `by_default`, a mean that is under half the other is enough, however few the units.
    """
    from scipy.special import stdtrit

    losses, others = np.asarray(losses, float), np.asarray(others, float)
    if by_default and losses.mean() < others.mean() / 2:
        return True
    gains = means(others - losses, np.unique(unit, return_inverse=True)[1])
    if len(gains) < 2 or losses.mean() >= (1 - LEVEL) * others.mean():
        return False
    return bool(gains.mean() > stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / np.sqrt(len(gains)))


@dataclass(eq=False)
class Evaluation:
    """A table of predictions, set against the labelled survey that it was made for.

    seen: how many of the samples the model learned from, which makes its error look smaller than it is.
    unit, place: a key for each sample, if a split has found them already.
    distances: to the nearest surveyed place, from these samples and from a new position, if the first is longer.
    """

    survey: Survey
    predicted: Mapping[str, np.ndarray]
    seen: int = 0
    unit: np.ndarray | None = None
    place: np.ndarray | None = None
    cross_validated: bool = False
    distances: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.right_zone is None or self.has_positions:
            if "x" not in self.predicted:
                kind = "zone, and the survey has none" if "zone" in self.predicted else "environment"
                raise CsilocError(f"This model has no position error: it only classifies the {kind}.")
            if (true := self.survey.labels().shape[1]) > (own := self.estimate.shape[1]):
                raise CsilocError(f"The survey's positions have {true} axes, but the model gives {own}.")
        if not self.located.any():
            raise CsilocError("No sample could be located: each is all zeros, or holds NaN or infinity.")

    @property
    def has_positions(self) -> bool:
        return "x" in self.predicted and self.survey.position is not None

    @cached_property
    def estimate(self) -> np.ndarray:
        return positions(self.predicted)

    @cached_property
    def errors(self) -> np.ndarray:
        """The plain coordinate distance of each sample; NaN where it could not be located, or has no position."""
        if not self.has_positions:
            return np.full(len(self.survey), np.nan)
        true = self.survey.labels()
        return distance(self.estimate[:, : true.shape[1]], true)

    @cached_property
    def located(self) -> np.ndarray:
        return np.isfinite(self.errors if self.has_positions else self.predicted["zone_probability"])

    @cached_property
    def losses(self) -> np.ndarray:
        """What two methods are compared by: the errors or, for zones alone, 1 where the zone is wrong."""
        if self.has_positions or self.right_zone is None:
            return self.errors
        return np.where(self.located, ~self.right_zone, np.nan)

    @cached_property
    def places(self) -> np.ndarray:
        return units.place_numbers(self.survey) if self.place is None else self.place

    @cached_property
    def units(self) -> np.ndarray:
        return units.default_units(self.survey, self.places).key if self.unit is None else self.unit

    @cached_property
    def right_environment(self) -> np.ndarray | None:
        return self._right("environment", self.survey.environment)

    @cached_property
    def right_zone(self) -> np.ndarray | None:
        return self._right("zone", self.survey.zone)

    def _right(self, column: str, true: np.ndarray | None) -> np.ndarray | None:
        return None if true is None or column not in self.predicted else np.asarray(self.predicted[column] == true)

    def means(self, mask: np.ndarray) -> dict[str, float]:
        """Those of `metrics` that are plain means, over the located samples under the mask."""
        each = {} if self.right_zone is None else {"zone_accuracy": self.right_zone}
        if self.has_positions:
            each |= {"mean_error_m": self.errors, "radius_coverage": self.errors <= self.predicted["radius"]}
        return {name: float(values[mask & self.located].mean()) for name, values in each.items()}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        located, metrics = self.located, dict[str, Any]()
        errors = self.errors[located]
        if self.has_positions:
            radius = self.predicted["radius"][located]
            metrics = summarize(errors) | {
                "radius_coverage": float((errors <= radius).mean()),
                "median_radius_m": float(np.median(radius)),
            }
        metrics["reliable_share"] = float(self.predicted["reliable"].mean())
        if (right := self.right_environment) is not None:
            metrics["environment_accuracy"] = float(right[located].mean())
            metrics["wrong_environment_share"] = float((~right[located]).mean())
            if right.any() and self.has_positions:
                among = summarize(self.errors[right])
                metrics |= {f"right_environment_{name}": among[name] for name in ("mean_error_m", "rmse_m")}
        ranges = intervals(errors, self.units[located], self.cross_validated) if self.has_positions else {}
        if self.distances and (held := self.distances[0]):
            # Nearer the survey, an error shrinks by at most the difference, and at most in proportion.
            new = self.distances[1]
            ranges = {name: [max(low - held + new, low * new / held), high] for name, (low, high) in ranges.items()}
        if (right := self.right_zone) is not None:
            metrics["zone_accuracy"] = float(right[located].mean())
            if ends := accuracy_interval(right[located], self.units[located], self.cross_validated):
                ranges["zone_accuracy"] = ends
        return metrics | {
            "samples": len(located),
            "places": len(np.unique(self.places[located])),
            "unusable_samples": int((~located).sum()),
            "seen_samples": self.seen,
            "simulated": self.survey.simulated,
            "intervals_95": ranges,
        }


def evaluate(model: Model, survey: Survey, per: Per = "sample", tracking: Tracking | None = None) -> Evaluation:
    """With `per`, each burst or file counts as one sample, at the mean of its packets' positions."""
    if survey.zone is None or survey.position is not None:
        survey.labels()
    if model.zones and (fault := blank_zones(survey)):
        raise CsilocError(fault)
    if tracking not in (None, *get_args(Tracking)):
        raise CsilocError(f"`tracking` is {tracking!r}; it must be 'live' or 'smooth'.")
    if tracking and per != "sample":
        raise CsilocError(f"A track has a row for each sample, so tracking cannot be scored per {per}.")
    predicted = track(model, survey, tracking == "smooth") if tracking else model.predict(survey, per)
    seen = np.isin(survey.ids, model.seen)
    if per == "sample":
        return Evaluation(survey, predicted, int(seen.sum()))
    burst = bursts_of(survey, per)[1]
    position = None if survey.position is None else means(survey.position, burst)
    first = replace(survey.select(np.unique(burst, return_index=True)[1]), position=position)
    return Evaluation(first, predicted, len(np.unique(burst[seen])))
