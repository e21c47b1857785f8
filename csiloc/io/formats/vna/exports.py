"""A network analyser's CSV export: one sweep, with a row for each frequency."""

import re
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.files.source import text_head
from csiloc.io.formats.vna.sweeps import choose_traces, sweep
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import combine, needed, part_of
from csiloc.io.text.delimited import DELIMITERS, SUFFIXES, open_sheet
from csiloc.io.text.units import hertz
from csiloc.survey import Survey

FREQUENCY = re.compile(r"(?:freq(?:uency)?|stimulus|f)(?:[\W_]*(?:in )?([a-z]?hz))?\W*", re.IGNORECASE)
TRACE = re.compile(r"(?<![a-z])s_?(\d),?(\d)(?!\d)|(trc\d+)(?![\d_])", re.IGNORECASE)


def claims(path: Path) -> bool:
    lines = text_head(path, SUFFIXES).splitlines()
    return any(_is_header([cell.strip('"#!% ') for cell in re.split(f"[{DELIMITERS}]", line)]) for line in lines)


def read(path: Path, options: ReadOptions) -> Survey:
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)
    with open_sheet(path, options, _is_header, "a frequency column and traces such as S21 (dB)") as sheet:
        # Keysight closes its table with a line of its own.
        rows = [(line, cells) for line, cells in sheet.rows if cells[0].upper() != "END"]
    place, stated = next((i, found[1]) for i, cell in enumerate(sheet.header) if (found := FREQUENCY.fullmatch(cell)))
    traces = _traces(sheet.header)
    chosen = {
        name: {part: traces[name][part] for part in needed(traces[name], str(path))}
        for name in choose_traces(path, list(traces), options)
    }
    places = [place, *(column for parts in chosen.values() for column in parts.values())]
    if not rows:
        raise CsilocError(f"{path} has a header but no points.")
    for line, cells in rows:
        if len(cells) != len(sheet.header):
            raise CsilocError(f"{path}, line {line}, has {len(cells)} values, but the header has {len(sheet.header)}.")
    # Where every row ends in a delimiter, a last one without it has lost part of its last number.
    *_, before, last = path.read_bytes().splitlines(keepends=True)
    if len(rows) > 1 and before.rstrip().endswith(sheet.delimiter.encode()) and last[-1:] in b"0123456789+-.E":
        raise CsilocError(f"{path} is cut off in line {rows[-1][0]}.")
    numbers = sheet.numbers([[cells[i] for i in places] for _, cells in rows], [line for line, _ in rows])
    column: dict[int, np.ndarray] = dict(zip(places, numbers.T, strict=True))
    values = {
        name: combine({part: column[i] for part, i in parts.items()}, str(path)) for name, parts in chosen.items()
    }
    return sweep(path, column[place] * hertz(options, stated), values)


def _is_header(cells: list[str]) -> bool:
    return any(map(FREQUENCY.fullmatch, cells)) and bool(_traces(cells))


def _traces(header: list[str]) -> dict[str, dict[str, int]]:
    """The column of each part of each trace. A column that names no trace belongs to the one before it."""
    traces: dict[str, dict[str, int]] = {}
    name = ""
    for place, cell in enumerate(header):
        if found := TRACE.search(cell):
            name = found[3].upper() if found[3] else f"S{found[1]}{found[2]}"
        elif re.search(r"\d", cell):
            continue
        if part := part_of(cell):
            traces.setdefault(name, {}).setdefault(part, place)
    return traces
