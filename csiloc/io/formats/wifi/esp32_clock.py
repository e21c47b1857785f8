"""The time of each line of an ESP32's log, from up to three clocks.

The radio's counter `local_timestamp` is exact, but wraps. The ESP32 CSI Tool also prints `real_timestamp`: its older
firmware without the microseconds' leading zeros (1.9911 is 1.009911 s), its newer with six digits in all, which grow
coarse with uptime. A script on the host may add Unix time, which is the clock that a track is likely to be on.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from math import floor, log10
from typing import NamedTuple

from csiloc.io.formats.wifi.packets import MicrosecondClock
from csiloc.io.text.dates import unix_time

UNIX_TIME = re.compile(rb"(?<![\d.])([1-3]\d{9})(\d{9}|\d{6}|\d{3}|)(?:\.(\d+))?(?![\d.])")
"""Seconds since 1970, or milli-, micro- or nanoseconds."""
DATE = re.compile(rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?")
PRINTED_DIGITS = 6
COARSE_FROM = 100.0
"""The uptime in seconds from which six digits miss milliseconds."""


class Stamps(NamedTuple):
    """What a line says of its time. `around` is the text before and after what the firmware printed."""

    counter: int
    printed: bytes | None
    around: bytes


class _Reading(NamedTuple):
    counter: float
    decimal: float
    unpadded: float


class LineClock:
    def __init__(self) -> None:
        self._counter = MicrosecondClock()
        self._last: _Reading | None = None
        self._evidence = 0.0
        """By how many seconds reading the microseconds as unpadded has fitted the counter better."""
        self._has_all_digits = self._counts = False
        self._offset: float | None = None
        self._host_offset: float | None = None

    @property
    def notes(self) -> set[str]:
        if self._host_offset is not None:
            return {"Times are the host's, which the log has beside each packet."}
        return {"The firmware prints microseconds without leading zeros."} if self._evidence > 0 else set()

    def times(self, lines: Sequence[Stamps]) -> list[float]:
        """The times of the next lines. The more are given at once, the better the first ones are known."""
        readings = [self._read(line) for line in lines]
        times = [reading.unpadded if self._evidence > 0 else reading.decimal for reading in readings]
        if self._counts and not self._has_all_digits and self._evidence <= 0:
            times = self._refined(readings)
        for row, line in enumerate(lines):
            if (host := _host_time(line.around)) is not None:
                self._host_offset, times[row] = host - times[row], host
            elif self._host_offset is not None:
                times[row] += self._host_offset
        return times

    def _read(self, line: Stamps) -> _Reading:
        counter = self._counter(line.counter % 2**32)
        if line.printed is None:
            return _Reading(counter, counter, counter)
        seconds, _, fraction = line.printed.partition(b".")
        decimal = float(line.printed)
        may_be_unpadded = fraction.isdigit() and len(fraction) < 6 and not fraction.startswith(b"0")
        reading = _Reading(counter, decimal, int(seconds) + int(fraction) / 1e6 if may_be_unpadded else decimal)
        digits = (seconds + fraction).lower().partition(b"e")[0].lstrip(b"0")
        self._has_all_digits |= len(digits) > PRINTED_DIGITS
        if last := self._last:
            step = counter - last.counter
            self._counts |= step > 0
            for sign, seen in ((1, decimal - last.decimal), (-1, reading.unpadded - last.unpadded)):
                # Rounding explains a misfit of one last digit. Where the counter stands, only a step back is wrong.
                misfit = abs(seen - step) - _resolution(decimal) if step > 0 else -seen
                self._evidence += sign * min(max(misfit, 0), 1)
        self._last = reading
        return reading

    def _refined(self, readings: list[_Reading]) -> list[float]:
        """The counter, moved no more than it takes to round to each printed time."""
        if self._offset is None:
            # Only later lines show where within its last digit the first one lies.
            for reading in reversed(readings):
                self._fitted(reading)
        return [self._fitted(reading) for reading in readings]

    def _fitted(self, reading: _Reading) -> float:
        if reading.decimal < COARSE_FROM:
            return reading.decimal
        shown, slack = reading.decimal - reading.counter, _resolution(reading.decimal) / 2
        self._offset = shown if self._offset is None else min(max(self._offset, shown - slack), shown + slack)
        return reading.counter + self._offset


def _resolution(seconds: float) -> float:
    """The last of six digits; for a Unix time, which the newer firmware never prints, a microsecond."""
    return float(10.0 ** (floor(log10(seconds)) + 1 - PRINTED_DIGITS)) if 1 <= seconds < 1e9 else 1e-6


def _host_time(text: bytes) -> float | None:
    if found := UNIX_TIME.search(text):
        return float(found[1] + b"." + found[2] + (found[3] or b""))
    try:
        moment = datetime.fromisoformat(found[0].decode()) if (found := DATE.search(text)) else None
    except ValueError:
        return None
    return None if moment is None else unix_time(moment)
