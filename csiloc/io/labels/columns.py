"""The columns that label samples, in a label table or beside the measurements."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.labels.degrees import LATITUDE, LONGITUDE, refuse_degrees
from csiloc.io.options import METRES, SECONDS, ReadOptions
from csiloc.io.text.dates import moments
from csiloc.io.text.delimited import Sheet
from csiloc.io.text.names import UNDECODED, plain_name
from csiloc.io.text.units import from_spreadsheet_days, from_unix_ticks, metres, seconds, symbol

ALIASES = {
    "file": ("file", "filename", "file_name", "path", "capture"),
    **{axis: (axis, f"pos_{axis}", f"position_{axis}", f"position_{i}") for i, axis in enumerate("xyz")},
    "longitude": LONGITUDE,
    "latitude": LATITUDE,
    **{name: (name,) for name in ("environment", "group", "zone", "room", "burst", "place", "array", "antenna")},
    **{name: (name, f"{name}id", f"{name}_id") for name in ("building", "floor")},
    "time": ("time", "timestamp", "t"),
    "start": ("start", "start_time"),
}
NUMERIC = ("x", "y", "z", "time", "start")
STAND_INS = ("longitude", "latitude", "room")
UNIT = re.compile(rf"(.*?)(?:[\s_]*[(\[/]\s*([^)\]]*?)\s*[)\]]?|[\s_]+(?:in[\s_]+)?({'|'.join(METRES | SECONDS)}))")

Columns = Mapping[str, tuple[int, str | None]]
"""For each known column, its place in the header and the unit that the header gives it."""


def split_unit(cell: str) -> tuple[str, str | None]:
    """A column's name in lower case with underscores, and the unit that follows it."""
    split = UNIT.fullmatch(cell.lower())
    stem, unit = (split[1], split[2] or split[3]) if split else (cell.lower(), None)
    return re.sub(r"[\s-]+", "_", stem), unit and symbol(unit)


def find_columns(header: Sequence[str], options: ReadOptions, path: Path | None = None) -> Columns:
    """With `path`, a header that names a column twice, or lacks a stated one, is refused."""
    spellings = [(cell.lower(), *split_unit(cell)) for cell in header]
    stated = _stated(options, {name for whole, stem, _ in spellings for name in (whole, stem)}, path)
    known = {alias: name for name, aliases in ALIASES.items() if name not in stated for alias in aliases}
    known |= {alias: name for name, alias in stated.items()}
    found: dict[str, tuple[int, str | None]] = {}
    for place, (whole, stem, unit) in enumerate(spellings):
        if name := known.get(whole) or known.get(stem):
            if name in found and path and name not in STAND_INS:
                raise CsilocError(
                    f"{path} has two columns for {name}: '{header[found[name][0]]}' and '{header[place]}'."
                )
            found[name] = place, unit if whole not in known or unit in METRES | SECONDS else None
    longitude, latitude, room = (found.pop(name, None) for name in STAND_INS)
    if longitude and latitude and not found.keys() & set("xy") and options.labels != "none":
        found |= {"x": longitude, "y": latitude}
    if room and not found.keys() & {"x", "zone", "floor"}:
        found["zone"] = room
    if path and found.keys() & set("xyz") and not found.keys() >= set("xy"):
        raise CsilocError(f"{path} needs both an x and a y column.")
    return {name: at for name, at in found.items() if "zone" not in found or name not in ("building", "floor")}


def _stated(options: ReadOptions, present: set[str], path: Path | None) -> dict[str, str]:
    """The columns that the options name. Those that came with a model, or name an array elsewhere, may be absent."""
    stated: dict[str, str] = {}
    for name in ("position", "environment", "group", "zone", "array", "time"):
        if not (given := (getattr(options, f"{name}_variable") or "").lower()):
            continue
        wanted, is_optional = {name: given}, options.is_inherited(f"{name}_variable")
        if name == "position" and "," in given:
            wanted = dict(zip("xyz", (axis.strip() for axis in given.split(",")), strict=False))
        elif name == "position":
            wanted = {axis: f"{given}_{i}" for i, axis in enumerate("xyz") if i < 2 or f"{given}_{i}" in present}
            is_optional = True
        if not (absent := [alias for alias in wanted.values() if alias not in present]):
            stated |= wanted
        elif path and not is_optional:
            raise CsilocError(f"{path} has no column '{absent[0]}'.")
    return stated


def parse_columns(
    sheet: Sheet, columns: Columns, cells: Mapping[str, Sequence[str]], lines: Sequence[int], options: ReadOptions
) -> dict[str, np.ndarray]:
    """Whole columns: coordinates as one `position` in metres, times in seconds, and the rest as text."""
    dates = {
        name: moments(cells[name], lines, sheet.path, options.date_order)
        for name in ("time", "start")
        if name in columns
    }
    parsed = {name: values for name, values in dates.items() if values is not None}
    numeric = [name for name in NUMERIC if name in columns and name not in parsed]
    rows = list(zip(*(cells[name] for name in numeric), strict=True))
    numbers = dict(zip(numeric, sheet.numbers(rows, lines).T, strict=True)) if numeric else {}
    for name in numbers.keys() & {"time", "start"}:
        unit = columns[name][1]
        parsed[name] = numbers[name] * seconds(unit) if unit else from_spreadsheet_days(from_unix_ticks(numbers[name]))
    if axes := [axis for axis in "xyz" if axis in numbers]:
        # A unit that is written on one coordinate holds for the others.
        shared = next((unit for axis in axes if (unit := columns[axis][1])), None)
        if shared not in METRES:
            names = [sheet.header[columns[axis][0]] for axis in "xy"]
            refuse_degrees(np.column_stack([numbers["x"], numbers["y"]]), names, str(sheet.path), options)
        parsed["position"] = np.column_stack(
            [numbers[axis] * metres(options, columns[axis][1] or shared) for axis in axes]
        )
    parsed |= {name: texts(cells[name], lines, sheet.path) for name in columns if name not in NUMERIC}
    return tidy_labels(parsed, lines, sheet.path)


def texts(cells: Sequence[str], lines: Sequence[int], path: Path) -> np.ndarray:
    names = {cell: plain_name(cell) for cell in dict.fromkeys(cells)}
    if unread := next((cell for cell in names if UNDECODED in cell), None):
        raise CsilocError(
            f"{path}, line {lines[cells.index(unread)]}: '{unread}' is not Unicode text. Save the file as UTF-8, or "
            "name its encoding with the setting encoding, such as cp1252."
        )
    return np.array([names[cell] for cell in cells], str)


def tidy_labels(values: Mapping[str, np.ndarray], lines: Sequence[int], path: Path) -> dict[str, np.ndarray]:
    """Without the columns that were left empty, with numbered groups as numbers, and with floors as zones."""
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
    for name in tidy.keys() & {"group", "burst", "zone", "building", "floor"}:
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0+)?", str(text)) for text in np.unique(tidy[name])):
            tidy[name] = tidy[name].astype(float).astype(np.int64)
    building, floor = tidy.pop("building", None), tidy.pop("floor", None)
    if building is not None and floor is not None:
        tidy["zone"] = "b" + building.astype(str) + "f" + floor.astype(str)
    elif (either := floor if building is None else building) is not None:
        tidy["zone"] = either
    return tidy
