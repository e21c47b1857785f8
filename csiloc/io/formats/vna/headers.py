"""Which column of an analyser's export holds which part of which trace."""

import re
from pathlib import Path
from typing import NamedTuple

from csiloc.errors import CsilocError, listing
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import part_of
from csiloc.io.text.names import UNDECODED

FREQUENCY = re.compile(
    r"(?:[#!] *)?(data )?(?:freq(?:uency)?|stimulus|f)(?:[\W_]*(?:in )?([a-z]?hz))?\W*", re.IGNORECASE
)
"""A FieldFox has its header in a comment that starts with DATA, and its units in two more."""
FIELDFOX_UNITS = r"(?im)^\W*{} UNIT\s+([^\r\n]*)"
TRACE = re.compile(r"(?<![a-z])s_?(\d),?(\d)(?!\d)|(trc\d+)(?![\d_])", re.IGNORECASE)
FORMATTED = "formatted data"
"""What an ENA calls its columns, whatever they hold."""


class Header(NamedTuple):
    width: int
    frequency: int
    frequency_unit: str | None
    traces: dict[str, dict[str, int]]


def is_header(cells: list[str]) -> bool:
    if not (found := next(filter(None, map(FREQUENCY.fullmatch, cells)), None)):
        return False
    others = [cell for cell in cells if cell and not FREQUENCY.fullmatch(cell)]
    has_parameters, is_first = any(map(TRACE.search, others)), found.string == cells[0]
    if is_first and others and (found[1] or has_parameters or FORMATTED in others[0].lower()):
        return True
    # A table of samples may have a frequency and numbered parts too, but then has labels beside them.
    is_bare = all(map(part_of, others))
    return any(part_of(cell) and (is_bare or TRACE.search(cell) or not re.search(r"\d", cell)) for cell in others)


def parse_header(path: Path, cells: list[str], text: str, options: ReadOptions) -> Header:
    place, found = next((i, found) for i, cell in enumerate(cells) if (found := FREQUENCY.fullmatch(cell)))
    # A degree sign from Windows is not UTF-8.
    cells, unit = [cell.replace(UNDECODED, "°") for cell in cells], found[2]
    if found[1]:
        unit = unit or next(iter(_fieldfox_units(text, "FREQ")), None)
        units = _fieldfox_units(text, "DATA") or [""]
        cells = [cell if part_of(cell) else f"{cell} ({units[min(i, len(units)) - 1]})" for i, cell in enumerate(cells)]
    columns = {i: cell for i, cell in enumerate(cells) if i != place}
    if unnamed := [i for i, cell in columns.items() if FORMATTED in cell.lower()]:
        traces = {"": dict(zip(_stated_parts(path, [cells[i] for i in unnamed], options), unnamed, strict=False))}
    elif not (traces := _traces(columns)):
        bare = {i: cell for i, cell in columns.items() if TRACE.search(cell)} or columns
        part = "db" if options.decibels else "magnitude"
        if options.decibels is None:
            raise CsilocError(
                f"{path} is a sweep, but does not say what its traces {listing(list(bare.values()))} hold. "
                "Set decibels (or --no-decibels, for magnitudes), or name the columns like S21 (dB), S21 (deg)."
            )
        traces = _traces({i: f"{cell} {part}" for i, cell in bare.items()})
    return Header(len(cells), place, unit, traces)


def _fieldfox_units(text: str, of: str) -> list[str]:
    found = re.search(FIELDFOX_UNITS.format(of), text)
    return re.findall(r'[^,;\s"]+', found[1].replace(UNDECODED, "°")) if found else []


def _stated_parts(path: Path, cells: list[str], options: ReadOptions) -> list[str]:
    if options.decibels is None:
        raise CsilocError(
            f"{path} is a sweep whose columns are called '{cells[0]}', which may be dB and degrees, or real and "
            "imaginary parts. Set decibels for the first, --no-decibels for the second, or name them like S21 (dB)."
        )
    if not options.decibels and not options.phase_unit and len(cells) > 1:
        return ["real", "imaginary"]
    return ["db" if options.decibels else "magnitude", "radians" if options.phase_unit == "rad" else "degrees"]


def _traces(columns: dict[int, str]) -> dict[str, dict[str, int]]:
    """The column of each part of each trace. A column that names no trace belongs to the one before it."""
    parts = {place: part for place, cell in columns.items() if (part := part_of(cell))}
    has_parameters = any(TRACE.search(cell) for cell in columns.values())
    has_own_names = not has_parameters and len(set(parts.values())) < len(parts)
    traces: dict[str, dict[str, int]] = {}
    name = ""
    for place, cell in columns.items():
        if found := TRACE.search(cell):
            name = found[3].upper() if found[3] else f"S{found[1]}{found[2]}"
        elif has_own_names:
            name = "".join(word for word in re.findall(r"[^\W\d_]+|\d+", cell) if not part_of(word)).upper() or name
        elif has_parameters and re.search(r"\d", cell):
            continue
        if place in parts:
            traces.setdefault(name, {}).setdefault(parts[place], place)
    return traces
