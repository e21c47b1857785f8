"""A network analyser's CSV export: one sweep, with a row for each frequency."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.files.source import text_head
from csiloc.io.formats.vna.headers import TRACE, Header, is_header, parse_header
from csiloc.io.formats.vna.sweeps import choose_traces, sweep
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import combine, needed, phase_unit
from csiloc.io.text.delimited import DELIMITERS, SUFFIXES, Row, Sheet, open_sheet, open_text, trimmed
from csiloc.io.text.units import hertz
from csiloc.survey import Survey

BLOCK_MARK = re.compile(r"(BEGIN|END)\b", re.IGNORECASE)
"""Keysight's analysers put each channel's table between such lines."""


def claims(path: Path) -> bool:
    lines = iter(text_head(path, SUFFIXES).splitlines())
    header = next((line for line in lines if is_header(_cells(line))), None)
    if header is None or TRACE.search(header):
        return header is not None
    # Samples may each have the carrier's frequency.
    first = [line.split(max(DELIMITERS, key=header.count))[0] for line in islice(lines, 2)]
    return len(set(first)) == len(first) or not first[0][:1].isdigit()


def _cells(line: str) -> list[str]:
    return [cell.strip('"#!% ') for cell in re.split(f"[{DELIMITERS}]", line)]


def read(path: Path, options: ReadOptions) -> Survey:
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)
    with open_text(path, options) as file:
        text = file.read()
    with open_sheet(path, options, is_header, "a frequency column and traces such as S21 (dB)") as sheet:
        blocks = _blocks(sheet)
    _check_complete(path, text, sheet.delimiter)
    traces: dict[str, tuple[Header, list[Row]]] = {}
    for cells, rows in blocks:
        header = parse_header(path, cells, text, options)
        traces = dict.fromkeys(header.traces, (header, rows)) | traces
    read = {name: _trace(sheet, *traces[name], name, options) for name in choose_traces(path, list(traces), options)}
    frequency, *others = (frequency for frequency, _ in read.values())
    if not all(np.array_equal(frequency, other, equal_nan=True) for other in others):
        raise CsilocError(f"{path} has traces on different frequencies. Choose one with s_parameter.")
    return sweep(path, frequency, {name: values for name, (_, values) in read.items()})


def _blocks(sheet: Sheet) -> list[tuple[list[str], list[Row]]]:
    blocks: list[tuple[list[str], list[Row]]] = [(sheet.header, [])]
    for line, cells in sheet.rows:
        if not cells[0][:1].isdigit() and is_header(trimmed(cells)):
            blocks.append((trimmed(cells), []))
        elif not cells[0].startswith(("!", "# ")) and not BLOCK_MARK.match(cells[0]):
            blocks[-1][1].append((line, trimmed(cells, len(blocks[-1][0]))))
    return blocks


def _check_complete(path: Path, text: str, delimiter: str) -> None:
    lines = text.splitlines(keepends=True)
    marks = [found[1].upper() for line in lines if (found := BLOCK_MARK.match(line.lstrip('" ')))]
    # Where every row ends in a delimiter, a last one without it has lost part of its last number.
    is_cut = len(lines) > 2 and lines[-2].rstrip().endswith(delimiter) and lines[-1][-1] in "0123456789+-.E"
    if is_cut or marks[-1:] == ["BEGIN"]:
        raise CsilocError(f"{path} is cut off in line {len(lines)}{'' if is_cut else ': it has BEGIN but no END'}.")


def _trace(
    sheet: Sheet, header: Header, rows: list[Row], name: str, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and values."""
    path = sheet.path
    if not rows:
        raise CsilocError(f"{path} has a header but no points.")
    parts = needed(header.traces[name], str(path))
    places = [header.frequency, *(header.traces[name][part] for part in parts)]
    for line, cells in rows:
        if len(cells) != header.width:
            raise CsilocError(f"{path}, line {line}, has {len(cells)} values, but the header has {header.width}.")
    frequency, *columns = sheet.numbers([[cells[i] for i in places] for _, cells in rows], [line for line, _ in rows]).T
    values = dict(zip(parts, columns, strict=True))
    if "phase" in values and (unit := options.phase_unit or phase_unit(values["phase"])):
        values["degrees" if unit == "deg" else "radians"] = values.pop("phase")
    return frequency * hertz(options, header.frequency_unit), combine(values, str(path))
