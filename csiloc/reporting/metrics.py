"""Error figures, with intervals that respect groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import distance
from csiloc.inference.model import positions
from csiloc.selection.units import default_keys
from csiloc.survey import Survey

RESAMPLES = 400
FIGURES = ("mean_error_m", "median_error_m", "rmse_m", "p90_error_m", "p99_error_m")


def summarize(errors: np.ndarray) -> dict[str, float]:
    median, p90, p99 = np.percentile(errors, (50, 90, 99))
    values = errors.mean(), median, np.sqrt(np.square(errors).mean()), p90, p99
    return dict(zip(FIGURES, map(float, values), strict=True))


def intervals(errors: np.ndarray, unit: np.ndarray) -> dict[str, list[float]]:
    """95% bootstrap intervals. Whole units are drawn, since the errors within one are alike."""
    distinct, inverse = np.unique(unit, return_inverse=True)
    if len(distinct) < 2:
        return {}
    rng = np.random.default_rng(0)
    counts = (
        np.bincount(rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct)) for _ in range(RESAMPLES)
    )
    figures = [list(summarize(errors.repeat(count[inverse])).values()) for count in counts]
    return dict(zip(FIGURES, np.percentile(figures, (2.5, 97.5), axis=0).T.tolist(), strict=True))


@dataclass(eq=False)
class Evaluation:
    """A table of predictions, set against the labelled survey that it was made for.

    seen: how many of the samples the model learned from, which makes its error look smaller than it is.
    """

    survey: Survey
    predicted: Mapping[str, np.ndarray]
    seen: int = 0

    def __post_init__(self) -> None:
        if "x" not in self.predicted:
            raise CsilocError("This model only names the environment, so it has no position error.")
        if (true := self.survey.labels().shape[1]) > (own := self.estimate.shape[1]):
            raise CsilocError(f"The survey's positions have {true} axes, but the model gives {own}.")
        if not self.located.any():
            raise CsilocError("No sample could be located: each is all zeros, or holds NaN or infinity.")

    @cached_property
    def estimate(self) -> np.ndarray:
        return positions(self.predicted)

    @cached_property
    def errors(self) -> np.ndarray:
        """The plain coordinate distance of each sample; NaN where it could not be located."""
        true = self.survey.labels()
        return distance(self.estimate[:, : true.shape[1]], true)

    @cached_property
    def located(self) -> np.ndarray:
        return np.isfinite(self.errors)

    @cached_property
    def right_environment(self) -> np.ndarray | None:
        if self.survey.environment is None or "environment" not in self.predicted:
            return None
        return np.asarray(self.predicted["environment"] == self.survey.environment)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        located = self.located
        errors = self.errors[located]
        metrics: dict[str, Any] = summarize(errors) | {
            "radius_coverage": float((errors <= self.predicted["radius"][located]).mean()),
            "median_radius_m": float(np.median(self.predicted["radius"][located])),
            "reliable_share": float(self.predicted["reliable"].mean()),
        }
        if (right := self.right_environment) is not None:
            metrics |= {"environment_accuracy": float(right.mean()), "wrong_environment_share": float((~right).mean())}
            if right.any():
                among = summarize(self.errors[right])
                metrics |= {f"right_environment_{name}": among[name] for name in ("mean_error_m", "rmse_m")}
        return metrics | {
            "samples": len(located),
            "unusable_samples": int((~located).sum()),
            "seen_samples": self.seen,
            "simulated": self.survey.simulated,
            "intervals_95": intervals(errors, default_keys(self.survey)[located]),
        }
