"""A training run's summary in sentences, for the terminal and MLflow. Older summaries lack some of the figures."""

from collections.abc import Mapping
from typing import Any

from csiloc.reporting.tables import cell, unit_for


def scored_on(summary: Mapping[str, Any]) -> str:
    """The samples behind the figures, with the interval and the split."""
    kind = "cross-validated" if summary.get("cross_validated") else summary["scored_on"]
    words = f"{summary['samples']:,} {kind} samples"
    if summary.get("places") and "mean_error_m" in summary:
        words += f" at {summary['places']:,} places"
    unit = unit_for(summary.get("mean_error_m"))
    for name, what, symbol in (("mean_error_m", "mean", f" {unit.symbol}"), ("zone_accuracy", "zone accuracy", "")):
        if ends := summary["intervals_95"].get(name):
            words += f"; 95% interval of the {what} {' to '.join(cell(name, end, unit) for end in ends)}{symbol}"
    return f"{words}. Split: {summary['split']}."


def conclusions(summary: Mapping[str, Any]) -> list[str]:
    return [summary[name] for name in ("newest_visit", "verdict", "advice") if summary.get(name)]


def sentences(summary: Mapping[str, Any]) -> list[str]:
    if (error := summary.get("mean_error_m")) is not None:
        figure = f"Mean error {unit_for(error).length(error)}"
    else:
        figure = f"Zone accuracy {summary['zone_accuracy']:.1%}"
    opening = f"{figure} on {scored_on(summary)}"
    return [*["The data is simulated."] * summary["simulated"], opening, *conclusions(summary)]
