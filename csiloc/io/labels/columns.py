"""The columns that label samples, in a label table or beside the channels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.options import METRES, SECONDS, ReadOptions
from csiloc.io.text.delimited import Sheet
from csiloc.io.text.units import metres, seconds

ALIASES = {
    "file": ("file", "filename", "file_name", "path", "capture"),
    **{axis: (axis, f"pos_{axis}", f"position_{axis}", f"position_{i}") for i, axis in enumerate("xyz")},
    "environment": ("environment",),
    "group": ("group",),
    "zone": ("zone",),
    "array": ("array",),
    "time": ("time", "timestamp", "t"),
    "start": ("start", "start_time"),
}
UNIT = re.compile(rf"(.*?)(?:[\s_]*[(\[/]\s*([^)\]]*?)\s*[)\]]?|[\s_]+(?:in[\s_]+)?({'|'.join(METRES | SECONDS)}))")
SPELLED = {"metres": "m", "meters": "m", "metre": "m", "meter": "m", "seconds": "s"}

Columns = Mapping[str, tuple[int, str | None]]
"""For each known column, its place in the header and the unit that the header gives it."""


def find_columns(header: Sequence[str], options: ReadOptions, path: Path | None = None) -> Columns:
    """With `path`, a header that names a column twice, or lacks a stated one, is refused."""
    stated = {name: given.lower() for name in ALIASES if (given := getattr(options, f"{name}_variable", None))}
    known = {alias: name for name, aliases in ALIASES.items() if name not in stated for alias in aliases}
    known |= {alias: name for name, alias in stated.items()}
    found: dict[str, tuple[int, str | None]] = {}
    for place, cell in enumerate(header):
        stem, unit = cell.lower(), None
        if stem not in known and (split := UNIT.fullmatch(stem)):
            stem, unit = split[1], split[2] or split[3]
        if name := known.get(stem) or known.get(re.sub(r"[\s-]+", "_", stem)):
            if name in found and path:
                raise CsilocError(f"{path} has two columns for {name}: '{header[found[name][0]]}' and '{cell}'.")
            found[name] = place, SPELLED.get(unit or "", unit)
    if path and (absent := [alias for name, alias in stated.items() if name not in found]):
        raise CsilocError(f"{path} has no column '{absent[0]}'.")
    if path and found.keys() & set("xyz") and not found.keys() >= set("xy"):
        raise CsilocError(f"{path} needs both an x and a y column.")
    return found


def parse_columns(
    sheet: Sheet, columns: Columns, rows: Sequence[Sequence[str]], lines: Sequence[int], options: ReadOptions
) -> dict[str, np.ndarray]:
    """The known columns of these rows: numbers for coordinates and times, text for the rest."""
    cells = {name: [row[place] for row in rows] for name, (place, _) in columns.items()}
    values = {name: sheet.moments(cells[name], lines) for name in ("time", "start") if name in cells}
    parsed: dict[str, np.ndarray] = {name: moments for name, moments in values.items() if moments is not None}
    numeric = [name for name in ("x", "y", "z", "time", "start") if name in cells and name not in parsed]
    numbers = sheet.numbers(list(zip(*(cells[name] for name in numeric), strict=True)), lines) if numeric else None
    parsed |= in_si_units({} if numbers is None else dict(zip(numeric, numbers.T, strict=True)), columns, options)
    return parsed | {
        name: np.array(cells[name], str) for name in ("file", "environment", "group", "zone", "array") if name in cells
    }


def in_si_units(numbers: Mapping[str, np.ndarray], columns: Columns, options: ReadOptions) -> dict[str, np.ndarray]:
    """Coordinates as one `position` in metres, and times in seconds."""
    scaled = {name: numbers[name] * seconds(columns[name][1]) for name in ("time", "start") if name in numbers}
    if axes := [axis for axis in "xyz" if axis in numbers]:
        # A unit that is written on one coordinate holds for the others.
        shared = next((unit for axis in axes if (unit := columns[axis][1])), None)
        scaled["position"] = np.column_stack(
            [numbers[axis] * metres(options, columns[axis][1] or shared) for axis in axes]
        )
    return scaled


def tidy_labels(
    values: Mapping[str, np.ndarray], lines: Sequence[int] | np.ndarray, path: Path
) -> dict[str, np.ndarray]:
    """Whole columns, without those that were left empty, and with numbered groups as numbers."""
    tidy = dict(values)
    if "position" in tidy and np.isnan(tidy["position"]).all():
        del tidy["position"]
    elif "position" in tidy and np.isnan(tidy["position"][:, 2:]).all():
        tidy["position"] = tidy["position"][:, :2]
    for name, column in values.items():
        if name == "position":
            continue
        empty = column == "" if column.dtype.kind == "U" else np.isnan(column.astype(float))
        if empty.all():
            del tidy[name]
        elif empty.any() and name != "time":
            raise CsilocError(f"{path}, line {lines[int(empty.argmax())]}: the {name} is empty.")
    groups = tidy.get("group")
    if groups is not None and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0)?", str(name)) for name in np.unique(groups)):
        tidy["group"] = groups.astype(float).astype(np.int64)
    return tidy
