"""Delimited text as people and spreadsheets save it: finding the header, and reading numbers."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.source import head
from csiloc.io.options import HERTZ, METRES, SECONDS, ReadOptions

SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 200
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+(?:[{mark}]\d*)?") for mark, other in (".,", ",.")
}
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
SPACES_AND_MINUS = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " "})
UNITS = {*METRES, *SECONDS, *HERTZ, "db", "dbm", "deg", "°", "rad"}

Row = tuple[int, list[str]]


@contextmanager
def open_text(path: Path, options: ReadOptions, errors: str = "strict") -> Iterator[TextIO]:
    is_utf8 = codecs.lookup(options.encoding).name in ("utf-8", "utf-8-sig")
    fix = "Save it as UTF-8, or name its encoding with the setting encoding"
    start = head(path, 4)
    if is_utf8 and (start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or start.count(0) == 2):
        raise CsilocError(f"{path} looks like UTF-16 text, not UTF-8. {fix} (utf-16).")
    try:
        with path.open(encoding="utf-8-sig" if is_utf8 else options.encoding, errors=errors) as file:
            yield file
    except UnicodeError as error:
        raise CsilocError(f"{path} is not {options.encoding} text ({error}). {fix}, such as cp1252.") from None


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
        try:
            if self.decimal != "comma":
                return np.array(cells, float)
        except ValueError:
            pass
        texts = [[cell.translate(SPACES_AND_MINUS).strip() for cell in row] for row in cells]
        marks = {_mark(text) for row in texts for text in row} - {None}
        # Lists are separated by semicolons where the comma is the decimal mark.
        marks = marks or ({","} if self.delimiter == ";" and any("," in "".join(row) for row in texts) else set())
        return np.array([[self._number(text, marks, n) for text in row] for row, n in zip(texts, lines, strict=True)])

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

    def moments(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray | None:
        """ISO dates and times as seconds since 1970, UTC unless they name a zone. None if the cells are not dates."""
        if not any(re.search(r"\d[:/]\d|\d-\d+-\d|\d\.\d+\.\d{4}", cell) for cell in cells):
            return None
        seconds = []
        for cell, line in zip(cells, lines, strict=True):
            try:
                moment = datetime.fromisoformat(cell) if cell else None
            except ValueError:
                raise CsilocError(
                    f"{self.path}, line {line}: '{cell}' is neither seconds nor a time like 2024-03-01T14:30:05.25Z."
                ) from None
            seconds.append(np.nan if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        return np.array(seconds)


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
                    header = _trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
                    if is_header(header):
                        header, rows = _with_units(header, _rows(file, delimiter, header, number))
                        yield Sheet(path, header, rows, delimiter, options.decimal)
                        return
        except csv.Error as error:
            raise CsilocError(f"{path} is not a table: {error}.") from None
    raise CsilocError(f"{path} has no header line with {wanted}, separated by commas, semicolons or tabs.")


def _with_units(header: list[str], rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    """Take a row of units under the header into it."""
    first = list(islice(rows, 1))
    units = [cell.strip("()[]-") for _, cells in first for cell in cells]
    if len(units) != len(header) or not any(units) or not {unit.lower() for unit in units} <= UNITS | {""}:
        return header, chain(first, rows)
    pairs = zip(header, units, strict=True)
    return [f"{name} ({unit})" if unit and not name.endswith((")", "]")) else name for name, unit in pairs], rows


def _rows(file: TextIO, delimiter: str, header: list[str], offset: int) -> Iterator[Row]:
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = _trimmed(row, len(header))
        is_comment = bool(cells) and cells[0].startswith(("#", "!")) and len(_trimmed(cells)) < len(header)
        if any(cells) and not is_comment and cells != header:
            yield offset + reader.line_num, cells


def _trimmed(row: list[str], keep: int = 0) -> list[str]:
    """Without padding, and without the empty cells that follow the first `keep`."""
    cells = [cell.strip() if cell.isascii() else normalize("NFC", cell).strip() for cell in row]
    while len(cells) > keep and not cells[-1]:
        cells.pop()
    return cells
