"""Stated units, turned into metres, hertz and seconds."""

import re

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions

PREFIXES = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "kilo": "k", "mega": "m", "giga": "g", "": ""}
DAY = 86_400.0
SPREADSHEET_DAYS, UNIX_DAY = (40_000, 55_000), 25_569
"""The years 2009 to 2050, and 1 January 1970, in a spreadsheet's days."""
SHORTEST_STEP = 1e-4
"""No survey is sampled faster than this, in seconds."""
LONG_TIMES = {"minutes": 60.0, "hours": 3600.0, "days": DAY}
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


def from_spreadsheet_days(time: np.ndarray) -> np.ndarray:
    """Seconds, from times without a unit that can only be the days by which a spreadsheet counts dates."""
    known = np.unique(time[np.isfinite(time)])
    if len(known) < 3 or known[0] < SPREADSHEET_DAYS[0] or known[-1] > SPREADSHEET_DAYS[1]:
        return time
    # As seconds, these would be impossibly close, or whole multiples of 1/86,400 by chance.
    are_whole_seconds = (np.abs((known * DAY + 0.5) % 1 - 0.5) < 0.05).all() and (known.round(4) != known).sum() >= 3
    is_days = are_whole_seconds or np.median(np.diff(known)) < SHORTEST_STEP
    return ((time - UNIX_DAY) * DAY).round(0 if are_whole_seconds else 3) if is_days else time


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
