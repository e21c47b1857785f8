"""Stated units, turned into metres, hertz and seconds."""

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions

UNIX_TIMES = (1e9, 4e9)
"""The years 2001 to 2096, in seconds."""


def metres(options: ReadOptions, stated: str | None = None) -> float:
    """The length of one unit of position; `stated` is what a header says."""
    return _factor(METRES, "position_unit", _chosen(options, "position_unit", stated), stated)


def hertz(options: ReadOptions, stated: str | None = None) -> float:
    """The size of one unit of frequency; `stated` is what a header says."""
    return _factor(HERTZ, "frequency_unit", _chosen(options, "frequency_unit", stated), stated)


def seconds(stated: str | None) -> float:
    """The length of the unit of time that a header states."""
    return _factor(SECONDS, "", None, stated)


def from_unix_ticks(time: np.ndarray) -> np.ndarray:
    """Seconds, from times without a unit that can only be Unix time in milli-, micro- or nanoseconds."""
    known = time[np.isfinite(time)]
    for ticks in (1e3, 1e6, 1e9):
        if known.size and known.min() >= UNIX_TIMES[0] * ticks and known.max() <= UNIX_TIMES[1] * ticks:
            return time / ticks
    return time


def _chosen(options: ReadOptions, setting: str, stated: str | None) -> str | None:
    return None if stated and options.is_inherited(setting) else getattr(options, setting)


def _factor(units: dict[str, float], setting: str, chosen: str | None, stated: str | None) -> float:
    if stated and stated.lower() not in units:
        raise CsilocError(f"The header gives the unit '{stated}'; the known ones are {', '.join(units)}.")
    if stated and chosen and stated.lower() != chosen.lower():
        raise CsilocError(f"The header gives the unit '{stated}', but {setting} is '{chosen}'.")
    return units.get((stated or chosen or "").lower(), 1.0)
