"""Stated units, turned into metres, hertz and seconds."""

from csiloc.errors import CsilocError
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions


def metres(options: ReadOptions, stated: str | None = None) -> float:
    """The length of one unit of position; `stated` is what a header says."""
    return _factor(METRES, "position_unit", options.position_unit, stated)


def hertz(options: ReadOptions, stated: str | None = None) -> float:
    """The size of one unit of frequency; `stated` is what a header says."""
    return _factor(HERTZ, "frequency_unit", options.frequency_unit, stated)


def seconds(stated: str | None) -> float:
    """The length of the unit of time that a header states."""
    return _factor(SECONDS, "", None, stated)


def _factor(units: dict[str, float], setting: str, chosen: str | None, stated: str | None) -> float:
    if stated and stated.lower() not in units:
        raise CsilocError(f"The header gives the unit '{stated}'; the known ones are {', '.join(units)}.")
    if stated and chosen and stated.lower() != chosen.lower():
        raise CsilocError(f"The header gives the unit '{stated}', but {setting} is '{chosen}'.")
    return units.get((stated or chosen or "").lower(), 1.0)
