"""A table of signal strengths with a row for each reading: `scan, ap, rssi, x, y`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import check_levels
from csiloc.io.files.source import natural_key
from csiloc.io.formats.tables.batches import Batch
from csiloc.io.labels.columns import split_unit, texts
from csiloc.io.options import ReadOptions
from csiloc.io.text.names import access_point, usual_spellings
from csiloc.survey import Survey

ALIASES = {
    "scan": (
        "scan",
        "scan_id",
        "scanid",
        "scan_no",
        "scan_number",
        "fingerprint",
        "fingerprint_id",
        "sample",
        "sample_id",
    ),
    "array": (
        *("bssid", "ap", "ap_id", "ap_mac", "ap_name", "access_point", "array", "beacon", "beacon_id", "anchor"),
        *("sensor", "gateway", "mac", "mac_address", "address", "ssid"),
    ),
    "rssi": ("rssi", "rss", "rssi_dbm", "signal_strength", "signal", "signal_level", "level", "dbm"),
}
"""The names that each column may have. Where a table has several of them, the earliest in this list is read."""
WINDOW_SECONDS = 1.0
"""Readings that arrive one by one, as a beacon's do, are gathered for this long: about the time that a scan takes."""
LONGEST_SCAN = 10.0
"""Seconds that a phone may take to scan every channel."""


def long_columns(header: Mapping[int, str], options: ReadOptions) -> dict[str, int]:
    places = {spelling: place for place, name in header.items() for spelling in (name.lower(), split_unit(name)[0])}
    found = {}
    for role, aliases in ALIASES.items():
        stated = (getattr(options, f"{role}_variable") or "").lower()
        wanted = (stated,) if stated and not options.is_inherited(f"{role}_variable") else (stated, *aliases)
        if alias := next((alias for alias in wanted if alias and alias in places), None):
            found[role] = places[alias]
    return found


class LongColumns:
    """Gathers the readings, batch by batch, and sorts them into scans."""

    def __init__(self, path: Path, columns: Mapping[str, int]) -> None:
        self._path, self._columns, self.places = path, columns, list(columns.values())
        self._cells: dict[str, list[str]] = {role: [] for role in columns if role != "rssi"}
        self._levels: list[np.ndarray] = []
        self._lines: list[int] = []

    def add(self, batch: Batch) -> None:
        self._lines += batch.lines
        self._levels.append(batch.numbers([self._columns["rssi"]])[:, 0].real)
        for role, cells in self._cells.items():
            cells += batch.cells(self._columns[role])

    def survey(self, labels: dict[str, Any], notes: list[str]) -> Survey:
        level = np.concatenate(self._levels)
        sources = texts(self._cells["array"], self._lines, self._path)
        written, which, counts = np.unique(sources, return_inverse=True, return_counts=True)
        spelled = usual_spellings(list(map(access_point, written.tolist())), counts.tolist())
        names = {name: i for i, name in enumerate(sorted(set(spelled) - {""}, key=natural_key))}
        array = np.array([names.get(name, -1) for name in spelled])[which]
        if (nameless := (array < 0) & np.isfinite(level)).any():
            raise CsilocError(f"{self._path}, line {self._lines[nameless.argmax()]}: the access point is empty.")
        scan = self._scans(labels, array, notes)
        first = np.unique(scan, return_index=True)[1]
        check_levels(str(self._path), len(first), len(names))

        # A filler such as 127 must not be averaged with true readings.
        heard = np.isfinite(level) & ((level < 0) | ~(level < 0).any())
        cells, cell = np.unique(scan[heard] * len(names) + array[heard], return_inverse=True)
        rssi = np.full((len(first), len(names)), np.nan, np.float32)
        rssi.flat[cells] = np.bincount(cell, level[heard]) / np.bincount(cell)
        if repeats := heard.sum() - len(cells):
            notes.append(f"{repeats:,} readings repeat an access point within their scan, and were averaged.")
        fields: dict[str, Any] = {name: values[first] for name, values in labels.items()}
        if "position" in labels:
            moved = labels["position"] - fields["position"][scan]
            fields["position"] += (
                np.column_stack([np.bincount(scan, axis) for axis in moved.T]) / np.bincount(scan)[:, None]
            )
        return Survey(rssi=rssi, array_names=np.array(list(names)), notes=tuple(notes), **fields)

    def _scans(self, labels: Mapping[str, np.ndarray], array: np.ndarray, notes: list[str]) -> np.ndarray:
        """Each reading's scan, numbered in the order in which they begin."""
        visit = [values for name, values in labels.items() if name not in ("position", "time")]
        place = list(labels["position"].T) if "position" in labels else []
        time = labels.get("time")
        if "scan" in self._cells:
            numbers = texts(self._cells["scan"], self._lines, self._path)
            if (numbers == "").any():
                raise CsilocError(f"{self._path}, line {self._lines[(numbers == '').argmax()]}: the scan is empty.")
            scan = _numbered([numbers, *visit])
            # Scans are often counted afresh at each place; but a walker also moves within one.
            is_one_moment = (
                time is not None
                and (np.abs(time - time[np.unique(scan, return_index=True)[1]][scan]) <= LONGEST_SCAN).all()
            )
            return (
                scan if is_one_moment and _numbered([scan, array]).max() + 1 == len(scan) else _numbered([scan, *place])
            )
        if time is None or not np.isfinite(time).all():
            notes.append("There is no column `scan`, so one ends where the labels change or an access point repeats.")
            return _runs(_numbered([np.zeros(len(array)), *visit, *place]), array)
        scan = _numbered([time, *visit, *place])
        if 2 * (scan.max() + 1) <= len(scan):
            return scan
        notes.append(f"There is no column `scan`, so the readings of each {WINDOW_SECONDS:g} s were made one.")
        stays = _numbered([np.zeros(len(array)), *place])
        is_standing = 2 * (stays.max() + 1) <= len(np.unique(time // WINDOW_SECONDS))
        return _numbered([time // WINDOW_SECONDS, *visit, *(place if is_standing else [])])


def _numbered(columns: list[np.ndarray]) -> np.ndarray:
    """A number for each distinct row, counting in the order of first appearance."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, first, codes = np.unique(
            codes * len(column) + np.unique(column, return_inverse=True)[1], return_index=True, return_inverse=True
        )
    return np.argsort(np.argsort(first))[codes]


def _runs(visit: np.ndarray, array: np.ndarray) -> np.ndarray:
    starts, seen, current = [], set(), -1
    for here, heard in zip(visit.tolist(), array.tolist(), strict=True):
        starts.append(here != current or heard in seen)
        if starts[-1]:
            seen, current = set[int](), here
        seen.add(heard)
    return np.cumsum(starts) - 1
