"""Stated units, turned into metres, hertz and seconds."""

import re

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions

PREFIXES = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "kilo": "k", "mega": "m", "giga": "g", "": ""}
LONG_TIMES = {"minutes": 60.0, "hours": 3600.0, "days": 86_400.0}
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
    return _factor(SECONDS | LONG_TIMES, "", None, stated)


def from_unix_ticks(time: np.ndarray) -> np.ndarray:
    """Seconds, from times without a unit that can only be Unix time in milli-, micro- or nanoseconds."""
    known = time[np.isfinite(time)]
    for ticks in (1e3, 1e6, 1e9):
        if known.size and known.min() >= UNIX_TIMES[0] * ticks and known.max() <= UNIX_TIMES[1] * ticks:
            return time / ticks
    return time


def symbol(unit: str) -> str:
    """'mm' for 'Millimetres'."""
    spelled = re.fullmatch(r"(nano|micro|milli|centi|kilo|mega|giga|)(meter|metre|second|hertz)s?", unit.lower())
    return PREFIXES[spelled[1]] + ("hz" if spelled[2] == "hertz" else spelled[2][0]) if spelled else unit.lower()


def _chosen(options: ReadOptions, setting: str, stated: str | None) -> str | None:
    return None if stated and options.is_inherited(setting) else getattr(options, setting)


def _factor(units: dict[str, float], setting: str, chosen: str | None, stated: str | None) -> float:
    stated = stated and symbol(stated)
    if stated and stated not in units:
        raise CsilocError(f"The file gives the unit '{stated}'; the known ones are {', '.join(units)}.")
    if stated and chosen and stated != chosen.lower():
        raise CsilocError(f"The file gives the unit '{stated}', but {setting} is '{chosen}'.")
    return units.get((stated or chosen or "").lower(), 1.0)
