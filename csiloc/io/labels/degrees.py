"""Telling latitude and longitude from metres that only bear those names, as UJIIndoorLoc's do."""

import re
from collections.abc import Sequence

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.options import ReadOptions

LONGITUDE = ("longitude", "lon", "lng", "long")
LATITUDE = ("latitude", "lat")
GEOGRAPHIC = re.compile(r"(?<![a-z])(lat(itude)?|lo?ng|lon(gitude)?|lat_?lo?ng?|lo?ng?_?lat)(?![a-z])", re.IGNORECASE)
SMALLEST_SITE = 0.1
"""Stated coordinates that span less than this are degrees after all: a tenth of one is 11 km."""


def refuse_degrees(position: np.ndarray, names: Sequence[str], where: str, options: ReadOptions) -> None:
    """`names` are those of the columns or variables that the position came from."""
    known = position[np.isfinite(position).all(1), :2]
    if not any(map(GEOGRAPHIC.search, names)) or not len(known):
        return
    if np.abs(known).max() > 360 or np.abs(known).max(0).min() > 90:
        return
    span = np.ptp(known, axis=0).max()
    if not options.position_variable or 0 < span < SMALLEST_SITE:
        raise CsilocError(
            f"{where} gives latitude and longitude in degrees ({', '.join(names)}), but csiloc needs metres. Project "
            "them first, to UTM for example. If they are metres despite their names, name them in position_variable."
        )
