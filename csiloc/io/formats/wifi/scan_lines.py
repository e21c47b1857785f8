"""Scans of signal strength as JSON lines: {"time": 1.5, "device": "phone", "rssi": {"access point": -60}}."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from math import isfinite, nan
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.levels import WEAKEST
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_levels, check_size
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.framing import CUT_OFF, Lines, Losses
from csiloc.io.options import METRES, ReadOptions
from csiloc.io.text.dates import unix_time
from csiloc.io.text.delimited import open_text
from csiloc.io.text.names import access_point, plain_name
from csiloc.io.text.units import UNIX_TIMES, from_unix_ticks
from csiloc.survey import Survey

SCAN = re.compile(rb'\{[^\n]*?"rssi"\s*:\s*\{')
DECODER = json.JSONDecoder()
SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", ".log", "")
NAMES = {"group": ("group", "device"), "zone": ("zone",), "environment": ("environment",)}
"""The survey's fields, and the keys that can give each."""
KEYS = {"rssi", "time", "x", "y", "z", *(key for keys in NAMES.values() for key in keys)}
MOST_UNREAD_KEYS = 100


def recognizes(start: bytes) -> bool:
    lines = start.replace(b"\0", b"").splitlines()
    return any(SCAN.match(line.lstrip(b"[ \t\xef\xbb\xbf\xff\xfe")) for line in lines)


def claims(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and recognizes(head(path, 2**16))


def read(path: Path, options: ReadOptions) -> Survey:
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)
    parser = ScanParser(str(path), options)
    with open_text(path, options) as file:
        for text in iter(partial(file.read, 2**18), ""):
            parser.feed(text.encode())
    parser.feed(b"", True)
    survey, notes = parser.take(), parser.losses.take()
    if survey is None:
        raise CsilocError(f"{path} has no scan with a reading. {' '.join(notes)}".strip())
    if parser.unread_keys:
        notes.append(f"Keys that were not read: {listing(sorted(map(_name, parser.unread_keys)))}.")
    return replace(survey, notes=tuple(notes))


class ScanParser:
    """Takes UTF-8 as it arrives, like the parsers of captures."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self._metres = name, METRES[options.position_unit or "m"]
        self._unheard = options.unheard
        self.losses = Losses("line")
        self.unread_keys: set[str] = set()
        self.arrival = nan
        self._lines = Lines(self.losses)
        self._scans: list[dict[str, Any]] = []

    def feed(self, data: bytes, is_last: bool = False) -> None:
        for number, line in self._lines.split(data, is_last):
            text, end = line.decode(errors="replace"), 0
            try:
                while (start := text.find("{", end)) >= 0:
                    values, end = DECODER.raw_decode(text, start)
                    self._add(number, values)
            except (ValueError, RecursionError):
                self.losses.add("not in JSON" if text.rstrip().endswith("}") else CUT_OFF, [number])

    def feed_datagram(self, data: bytes) -> None:
        self.feed(data, True)

    def pause(self) -> None:
        """A scan ends with its line, so nothing is held back."""

    def take(self, access_points: Sequence[str] | None = None) -> Survey | None:
        """The scans that are complete, with a column for each of these access points, or for each that was heard."""
        scans, self._scans = self._scans, []
        names = access_points or sorted({name for scan in scans for name in scan["rssi"]})
        if not scans or not names:
            return None
        check_levels(self.name, len(scans), len(names))
        column = {name: place for place, name in enumerate(names)}
        rssi = np.full((len(scans), len(names) + 1), np.nan, np.float32)
        for row, scan in zip(rssi, scans, strict=True):
            row[[column.get(name, -1) for name in scan["rssi"]]] = list(scan["rssi"].values())
        fields: dict[str, Any] = {
            field: [scan[field] for scan in scans] for field in NAMES if any(scan[field] for scan in scans)
        }
        time = np.array([scan["time"] for scan in scans])
        position = np.array([scan["position"] for scan in scans]) * self._metres
        axes = 2 if np.isnan(position[:, 2]).all() else 3
        return Survey(
            rssi=np.ascontiguousarray(rssi[:, :-1]),
            array_names=np.array(names),
            time=None if np.isnan(time).all() else time,
            position=None if np.isnan(position).all() else position[:, :axes],
            **fields,
        )

    def _add(self, number: int, values: dict[str, Any]) -> None:
        try:
            self._scans.append(self._scan(values))
        except CsilocError as error:
            self.losses.add(str(error), [number])

    def _scan(self, values: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(values.get("rssi"), dict):
            raise CsilocError("without an object `rssi`")
        levels = {access_point(_name(name)): _number(level, "rssi") for name, level in values["rssi"].items()}
        if (time := seconds(values.get("time"))) > UNIX_TIMES[1]:
            # Android and JavaScript count milliseconds.
            time = float(from_unix_ticks(np.array([time]))[0])
        if len(self.unread_keys) < MOST_UNREAD_KEYS:
            self.unread_keys |= values.keys() - KEYS
        return {
            # Tools write 0, 100 or null for an access point that they did not hear.
            "rssi": {name: level for name, level in levels.items() if WEAKEST <= level < 0 and level != self._unheard},
            "time": time if isfinite(time) else self.arrival,
            "position": [_number(values.get(axis), axis) for axis in "xyz"],
            **{
                field: next((_name(values[key]) for key in keys if values.get(key) is not None), "")
                for field, keys in NAMES.items()
            },
        }


def _name(value: Any) -> str:
    return plain_name(str(value).encode(errors="replace").decode())


def _number(value: Any, key: str) -> float:
    try:
        return nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise CsilocError(f"in which `{key}` is not a number") from None


def seconds(value: Any) -> float:
    if not (isinstance(value, str) and ":" in value):
        return _number(value, "time")
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise CsilocError("in which `time` is neither seconds nor like 2024-03-01T14:30:05Z") from None
    return unix_time(moment)
