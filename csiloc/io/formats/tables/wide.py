"""A table of signal strengths with a row for each scan and a column for each access point."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.files.limits import check_levels
from csiloc.io.formats.tables.batches import Batch
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import MISSING
from csiloc.io.text.names import ADDRESS, access_point
from csiloc.survey import Survey

UNIT = re.compile(r"[\s_]*[(\[]?dbm?[)\]]?$", re.IGNORECASE)
NUMBERED = re.compile(r"(w?ap|mac|bssid|i?beacon|anchor|gateway|router)[\s_#-]*\d+", re.IGNORECASE)
LEVEL = re.compile(r"rssi?(?![a-z]).*|.*(?<![a-z])rssi?", re.IGNORECASE)
OTHER_SENSORS = re.compile(
    r"(?i)(?<![a-z])(noise|yaw|pitch|roll|heading|azimuth|mag\w*|acc\w*|gyr\w*|lon\w*|lat\w*|[xyz])(?![a-z])"
)
LIKE_DBM = re.compile(r"[-\u2212]([1-9]\d|[12]\d\d|999)([.,]\d*)?")
LIKE_FILLER = re.compile(r"(0|100|127|-\d)([.,]\d*)?|nan|-inf")
ROWS_TO_JUDGE = 200


def name_of(column: str) -> str:
    return access_point(UNIT.sub("", column) or column)


def is_named_level(column: str, options: ReadOptions) -> bool:
    """Whether a column's name says that it is an access point's."""
    name = name_of(column)
    if options.rssi_variable:
        globs = [glob.strip().lower() for glob in options.rssi_variable.split(",")]
        return any(
            fnmatchcase(name.lower(), glob) or re.fullmatch(re.escape(glob) + r"[\W_]*\d+", name.lower())
            for glob in globs
        )
    return bool(NUMBERED.fullmatch(name) or LEVEL.fullmatch(name) or ADDRESS.search(name))


def level_places(header: Mapping[int, str], batch: Batch, options: ReadOptions) -> list[int]:
    """The access points' columns: by their names if those show it, and otherwise by their values."""
    named = [place for place, name in header.items() if is_named_level(name, options)]
    if options.rssi_variable:
        return named
    heard: list[int] = []
    silent: list[int] = []
    for place in header.keys() - named:
        cells = {cell.lower() for cell in batch.cells(place)[:ROWS_TO_JUDGE]} - MISSING
        levels = {cell for cell in cells if LIKE_DBM.fullmatch(cell)}
        odd = [cell for cell in cells - levels if not LIKE_FILLER.fullmatch(cell)]
        # A slip of the keyboard must be refused later, and not cost the whole column here.
        is_slip = len(odd) < len(levels) and not any(re.fullmatch(r"[-+\d.,e]+", cell) for cell in odd)
        if header[place] and not OTHER_SENSORS.search(header[place]) and (not odd or is_slip):
            (heard if levels else silent).append(place)
    # Beside well-named columns, one that is silent so far is more likely to be a flag or a remark.
    return sorted(named + heard) if named else sorted(heard + silent) if heard else []


class WideColumns:
    """Gathers the signal strengths, batch by batch."""

    def __init__(self, path: Path, header: Mapping[int, str], places: list[int], options: ReadOptions) -> None:
        self._path, self.places = path, places
        self._names = np.array([name_of(header[place]) for place in places])
        self._is_named = np.array([is_named_level(header[place], options) for place in places])
        self._blocks: list[np.ndarray] = []
        self._scans = 0
        names, counts = np.unique(self._names, return_counts=True)
        if (counts > 1).any():
            raise CsilocError(f"{path} has two columns for the access point '{names[counts.argmax()]}'.")

    def add(self, batch: Batch) -> None:
        self._scans += len(batch.lines)
        check_levels(str(self._path), self._scans, len(self.places))
        with np.errstate(over="ignore"):
            self._blocks.append(batch.numbers(self.places).real.astype(np.float32))

    def survey(self, labels: dict[str, Any], notes: list[str]) -> Survey:
        rssi = np.concatenate(self._blocks)
        kept = self._is_named | (rssi < 0).any(0)
        if (by_value := self._names[kept & ~self._is_named]).size:
            notes.append(f"Taken for access points, since their values look like dBm: {listing(by_value)}.")
        rssi = rssi if kept.all() else rssi[:, kept]
        return Survey(rssi=rssi, array_names=self._names[kept], notes=tuple(notes), **labels)
