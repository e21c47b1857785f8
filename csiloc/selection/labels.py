"""Labels that can be read, but neither learned from nor scored against."""

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.selection.units import by_environment
from csiloc.survey import Survey

DEGREES_SPAN = 0.02
"""About 2 km in degrees. In metres, it is less than any survey covers."""


def check_labels(survey: Survey) -> None:
    if fault := blank_zones(survey) or in_degrees(survey):
        raise CsilocError(fault)


def blank_zones(survey: Survey) -> str | None:
    """Says so if some samples lack their zone, which would otherwise be a zone of its own."""
    if survey.zone is not None and (blank := np.flatnonzero(survey.zone == "")).size:
        return f"The zone is empty in samples {listing(blank)} (counting from 0). Name it, or leave them out."
    return None


def in_degrees(survey: Survey) -> str | None:
    """Says so if the positions are latitude and longitude."""
    if survey.position is None:
        return None
    for rows in by_environment(survey):
        known = survey.position[rows][np.isfinite(survey.position[rows]).all(1)]
        if len(known) and _looks_geographic(known):
            return (
                f"The positions lie around ({known[0, 0]:.6g}, {known[0, 1]:.6g}) and hardly differ, so they "
                "look like latitude and longitude. Positions are in metres: project them first, to UTM for example."
            )
    return None


def _looks_geographic(position: np.ndarray) -> bool:
    """Whether these are degrees of latitude and longitude: within their range, far from 0, and hardly apart."""
    span, centre = np.ptp(position[:, :2], axis=0).max(), np.abs(position[:, :2]).mean(0)
    return bool(0 < span < DEGREES_SPAN and 1 < centre.max() <= 180 and centre.min() <= 90)
