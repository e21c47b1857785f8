"""Delimited text as people and spreadsheets save it: finding the header, and reading numbers."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.source import head
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions
from csiloc.io.text.names import plain_name

SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 200
MAX_CELL_CHARACTERS = 2**26
"""A cell may hold the list of a whole sample's values."""
SUMMARIES = {"total", "totals", "grand total"}
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+(?:[{mark}]\d*)?") for mark, other in (".,", ",.")
}
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
SPACES_AND_MINUS = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " "})
UNITS = {
    *METRES,
    *SECONDS,
    *HERTZ,
    "db",
    "dbm",
    "deg",
    "degrees",
    "°",
    "rad",
    "radians",
    "metres",
    "meters",
    "seconds",
    "ft",
    "feet",
}

Row = tuple[int, list[str]]


csv.field_size_limit(MAX_CELL_CHARACTERS)


@contextmanager
def open_text(path: Path, options: ReadOptions, errors: str = "replace") -> Iterator[TextIO]:
    """Unicode in any of its forms, or the stated encoding. A stray byte matters only where a value is taken from it."""
    encoding = json.detect_encoding(head(path, 4)) if options.encoding == "utf-8" else options.encoding
    with path.open(encoding=encoding, errors=errors) as file:
        yield file


@dataclass
class Sheet:
    """A table's header, and the rows under it as (line number, cells). Blank rows and comments are left out."""

    path: Path
    header: list[str]
    rows: Iterator[Row]
    delimiter: str
    decimal: str | None

    def numbers(self, cells: Sequence[Sequence[str]], lines: Sequence[int]) -> np.ndarray:
        """Rows of cells as floats; an empty cell is NaN."""
        if self.decimal != "comma":
            with suppress(ValueError):
                return np.fromiter(map(float, chain.from_iterable(cells)), float).reshape(len(cells), -1)
        # Each spelling is parsed once: a table of signal strengths has millions of cells, and a hundred spellings.
        first_lines: dict[str, int] = {}
        for row, line in zip(reversed(cells), reversed(lines), strict=True):
            first_lines.update(dict.fromkeys(row, line))
        texts = {
            cell: normalize("NFKC", cell).translate(SPACES_AND_MINUS).strip()
            for cell in sorted(first_lines, key=first_lines.__getitem__)
        }
        marks = set(map(_mark, texts.values())) - {None}
        # Lists are separated by semicolons where the comma is the decimal mark.
        marks = marks or ({","} if self.delimiter == ";" and "," in "".join(texts) else set())
        values = {cell: self._number(text, marks, first_lines[cell]) for cell, text in texts.items()}
        return np.fromiter(map(values.__getitem__, chain.from_iterable(cells)), float).reshape(len(cells), -1)

    def _number(self, text: str, marks: set[str | None], line: int) -> float:
        if text.lower() in MISSING:
            return np.nan
        mark = _mark(text)
        if unclear := AMBIGUOUS.fullmatch(text):
            if not self.decimal and (marks or {"."}) != {unclear[1]}:
                raise CsilocError(
                    f"{self.path}, line {line}: '{text}' may have a decimal mark or a thousands separator. "
                    "Set decimal to 'point' or 'comma'."
                )
            mark = unclear[1] if not self.decimal else "," if self.decimal == "comma" else "."
        plain = re.sub(rf"[^\d{mark}+-]", "", text) if GROUPED[mark or "."].fullmatch(text) else text
        try:
            return float(plain.replace(mark or ".", "."))
        except ValueError:
            raise CsilocError(f"{self.path}, line {line}: '{text}' is not a number.") from None


def _mark(text: str) -> str | None:
    """The decimal mark that a number shows by itself."""
    found = re.findall(r"[.,]", text)
    if not found or AMBIGUOUS.fullmatch(text):
        return None
    return found[-1] if found.count(found[-1]) == 1 else "." if found[-1] == "," else ","


@contextmanager
def open_sheet(
    path: Path, options: ReadOptions, is_header: Callable[[list[str]], bool], wanted: str
) -> Iterator[Sheet]:
    """The table under the first line that `is_header` accepts, which also shows the delimiter."""
    with open_text(path, options) as file:
        try:
            for number, line in enumerate(islice(file, MAX_TITLE_LINES), 1):
                line = line.strip(" \n\ufeff").lstrip("#!% ")
                for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
                    header = trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
                    if is_header(header):
                        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                        rows = ((number + reader.line_num, row) for row in reader)
                        yield sheet_of(path, header, rows, delimiter, options.decimal)
                        return
        except csv.Error as error:
            raise CsilocError(f"{path} is not a table: {error}.") from None
    raise CsilocError(f"{path} has no header line with {wanted}, separated by commas, semicolons or tabs.")


def sheet_of(path: Path, header: list[str], rows: Iterator[Row], delimiter: str, decimal: str | None) -> Sheet:
    """A sheet without the rows that hold no data, and with a row of units taken into its header."""
    rows = _data_rows(header, rows)
    first = list(islice(rows, 1))
    units = [cell.strip("()[]-") for _, cells in first for cell in cells]
    if len(units) != len(header) or not _are_units(units, first[0][1]):
        return Sheet(path, header, chain(first, rows), delimiter, decimal)
    pairs = zip(header, units, strict=True)
    named = [
        f"{name} ({unit})" if unit.lower() in UNITS and not name.endswith((")", "]")) else name for name, unit in pairs
    ]
    return Sheet(path, named, rows, delimiter, decimal)


def _are_units(cells: list[str], written: list[str]) -> bool:
    """Some known units, and otherwise dashes or words such as 'text' and 'a.u.'."""
    known = [cell.lower() in UNITS for cell in cells if cell]
    has_number = any(re.search(r"\d", cell) for cell in cells)
    return not has_number and any(written) and (all(known) or sum(known) > 1)


def _data_rows(header: list[str], rows: Iterator[Row]) -> Iterator[Row]:
    for line, row in rows:
        cells = trimmed(row, len(header))
        if not any(cells) or cells == header or cells[0].lower().rstrip(":") in SUMMARIES:
            continue
        if not cells[0].startswith(("#", "!", "```")) or len(trimmed(cells)) >= len(header):
            yield line, cells


def trimmed(row: list[str], keep: int = 0) -> list[str]:
    """Without padding, and without the empty cells that follow the first `keep`."""
    whole = "".join(row)
    if not (whole.isascii() and whole.isprintable()):
        cells = list(map(plain_name, row))
    else:
        cells = list(map(str.strip, row)) if " " in whole else list(row)
    while len(cells) > keep and not cells[-1]:
        cells.pop()
    return cells
