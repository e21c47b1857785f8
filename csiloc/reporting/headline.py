"""A training run's summary in sentences, for the terminal and MLflow. Older summaries lack some of the figures."""

from collections.abc import Mapping
from typing import Any

from csiloc.reporting.tables import cell


def scored_on(summary: Mapping[str, Any]) -> str:
    """The samples behind the figures, with the interval and the split."""
    kind = "cross-validated" if summary.get("cross_validated") else summary["scored_on"]
    words = f"{summary['samples']:,} {kind} samples"
    if summary.get("places") and "mean_error_m" in summary:
        words += f" at {summary['places']:,} places"
    for name, what, unit in (("mean_error_m", "mean", " cm"), ("zone_accuracy", "zone accuracy", "")):
        if ends := summary["intervals_95"].get(name):
            words += f"; 95% interval of the {what} {' to '.join(cell(name, end) for end in ends)}{unit}"
    return f"{words}. Split: {summary['split']}."


def conclusions(summary: Mapping[str, Any]) -> list[str]:
    return [summary[name] for name in ("newest_visit", "verdict", "advice") if summary.get(name)]


def sentences(summary: Mapping[str, Any]) -> list[str]:
    name = "mean_error_m" if "mean_error_m" in summary else "zone_accuracy"
    figure = "Mean error {} cm" if name == "mean_error_m" else "Zone accuracy {}"
    opening = f"{figure.format(cell(name, summary[name]))} on {scored_on(summary)}"
    return [*["The data is simulated."] * summary["simulated"], opening, *conclusions(summary)]
