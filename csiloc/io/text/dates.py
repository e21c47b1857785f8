"""Dates and times, in any spelling that can be read one way only."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError

LOOKS_LIKE_DATE = re.compile(r"\d[:/]\d|\d-\d+-\d|\d\.\d+\.\d{2}\b|\dT\d|(?i:[a-z]{3}.*\d{4})")
NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,4})([/.-])(\d\d?)\2(\d{1,4})(?![\d:])")
TIME_OF_DAY = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
UNLIKE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
"""Text that gives another moment with each of these lacks its year, month or day."""


def moments(cells: Sequence[str], lines: Sequence[int], path: Path, order: str | None) -> np.ndarray | None:
    """Seconds since 1970, in UTC unless the cells name an offset; or since midnight. None if they are not dates."""
    spellings = dict(zip(reversed(cells), reversed(lines), strict=True))
    if not any(map(LOOKS_LIKE_DATE.search, spellings)):
        return None
    order = order or _order(spellings, path)
    has_dates = not all(TIME_OF_DAY.fullmatch(cell) for cell in spellings if cell)
    seconds = {"": np.nan}
    for cell in filter(None, dict.fromkeys(cells)):
        try:
            seconds[cell] = _since_1970(cell, order) if has_dates else _since_midnight(cell)
        except (ValueError, OverflowError):
            raise CsilocError(
                f"{path}, line {spellings[cell]}: '{cell}' is neither seconds nor a whole date and time. "
                "Write it like 2024-03-01 14:30:05.25, with any time zone as an offset such as +01:00."
            ) from None
    return np.array([seconds[cell] for cell in cells])


def unix_time(moment: datetime) -> float:
    """A time without a zone is taken as UTC, so that a file reads alike on every machine."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _order(spellings: dict[str, int], path: Path) -> str:
    """The one order of day, month and year that all the dates allow."""
    dates = {found[0]: (found, line) for cell, line in spellings.items() if (found := NUMERIC_DATE.search(cell))}
    dates = {text: (found, line) for text, (found, line) in dates.items() if len(found[1]) < 4}
    # Where dots separate them, nobody writes the month first.
    is_dotted = all(found[2] == "." for found, _ in dates.values())
    readings = {}
    for order in ("dmy", "ymd") if is_dotted else ("dmy", "mdy", "ymd"):
        with suppress(ValueError):
            readings[order] = tuple(_iso(found, order) for found, _ in dates.values())
    if len(set(readings.values())) > 1:
        one, other, *_ = set(readings.values())
        line, text = min((dates[text][1], text) for text, a, b in zip(dates, one, other, strict=True) if a != b)
        raise CsilocError(
            f"{path}, line {line}: '{text}' does not show which number is the day. "
            f"Set date_order to {' or '.join(readings)}."
        )
    return next(iter(readings), "dmy")


def _iso(date: re.Match[str], order: str) -> str:
    numbers = dict(zip("ymd" if len(date[1]) == 4 else order, map(int, date.group(1, 3, 4)), strict=True))
    return datetime(numbers["y"] + 2000 * (numbers["y"] < 100), numbers["m"], numbers["d"]).date().isoformat()


def _since_midnight(cell: str) -> float:
    hours, minutes, seconds = map(float, cell.replace(",", ".").split(":"))
    return 3600 * hours + 60 * minutes + seconds


def _since_1970(cell: str, order: str) -> float:
    text = NUMERIC_DATE.sub(lambda date: _iso(date, order), cell, 1)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _in_words(text)
    return unix_time(moment)


def _in_words(text: str) -> datetime:
    """A date with the name of its month, or a time with AM or PM."""
    from dateutil.parser import parse

    def zone(name: str | None, offset: int | None) -> timezone:
        if name and offset is None:
            raise ValueError("Abbreviations of time zones are ambiguous")
        return timezone(timedelta(seconds=offset or 0))

    if not re.search(r"\d{4}", text):
        raise ValueError("A year of two digits could be the day")
    # dateutil would take UTC+2 as POSIX does, for two hours behind.
    text = re.sub(r"(UTC|GMT)(?=[+-]\d)", "", text)
    first, second = (parse(text, default=default, tzinfos=zone) for default in UNLIKE_DEFAULTS)
    if first != second:
        raise ValueError("The date is not whole")
    return first
