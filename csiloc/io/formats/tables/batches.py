"""A table of measurements in batches of rows, from delimited text, a workbook or Parquet."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from math import prod
from operator import itemgetter
from pathlib import Path
from sys import intern
from typing import Any, Protocol

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.files.limits import check_channels
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import Sheet
from csiloc.io.text.lists import numbered, with_lists_spread
from csiloc.io.text.workbooks import open_table

PARQUET = (".parquet", ".pq")
BATCH_CELLS = 2**18
TRUTH = {"true": "1", "false": "0"}


class Batch(Protocol):
    """Some rows. Columns go by their places in the header."""

    @property
    def lines(self) -> Sequence[int]: ...

    def cells(self, place: int) -> list[str]: ...

    def numbers(self, places: Sequence[int]) -> np.ndarray:
        """(rows, places), real or complex."""


@dataclass(frozen=True)
class _TextBatch:
    sheet: Sheet
    lines: Sequence[int]
    rows: Sequence[list[str]]

    def cells(self, place: int) -> list[str]:
        return [intern(row[place]) for row in self.rows]

    def numbers(self, places: Sequence[int]) -> np.ndarray:
        pick: Any = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
        cells = list(map(pick, self.rows))
        if any(cell.lower() in TRUTH for cell in cells[0]):
            cells = [[TRUTH.get(cell.lower(), cell) for cell in row] for row in cells]
        try:
            return self.sheet.numbers(cells, self.lines)
        except CsilocError:
            if not any(re.search(r"[\d.][ij]\)?$", cell) for row in cells for cell in row):
                raise
        # Python's 1+2j, or MATLAB's 1+2i.
        return np.array(
            [[complex(re.sub(r"i\b", "j", cell.replace(" ", "")) or "nan") for cell in row] for row in cells]
        )


@dataclass(frozen=True)
class _ArrowBatch:
    lines: Sequence[int]
    columns: Sequence[np.ndarray]

    def cells(self, place: int) -> list[str]:
        return ["" if value is None or value != value else intern(str(value)) for value in self.columns[place].tolist()]

    def numbers(self, places: Sequence[int]) -> np.ndarray:
        return np.column_stack([self.columns[place] for place in places]).astype(float)


@contextmanager
def open_batches(
    path: Path,
    options: ReadOptions,
    is_header: Callable[[list[str]], bool],
    is_wanted: Callable[[str], bool],
    notes: list[str],
) -> Iterator[tuple[Sheet, Iterator[Batch]]]:
    """The header and the rows. A wanted column of lists counts as a numbered column for each of its values."""
    if path.suffix.lower() in PARQUET:
        from pyarrow.parquet import ParquetFile

        with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            header, batches = _parquet(path, file, is_wanted)
            yield Sheet(path, header, iter(()), ",", "point"), batches
        return
    with open_table(path, options, is_header, "channel columns such as re_0 and im_0, or signal strengths") as sheet:
        sheet = with_lists_spread(sheet, is_wanted)
        yield sheet, _text(sheet, notes)


def _text(sheet: Sheet, notes: list[str]) -> Iterator[Batch]:
    width, ragged = len(sheet.header), []
    while batch := list(islice(sheet.rows, max(BATCH_CELLS // width, 1))):
        ragged += [line for line, cells in batch if len(cells) != width]
        if complete := [(line, cells) for line, cells in batch if len(cells) == width]:
            lines, rows = zip(*complete, strict=True)
            yield _TextBatch(sheet, lines, rows)
    if ragged:
        notes.append(
            f"Left out {len(ragged)} rows that do not have the header's {width} values: lines {listing(ragged)}."
        )


def _parquet(path: Path, file: Any, is_wanted: Callable[[str], bool]) -> tuple[list[str], Iterator[Batch]]:
    from pyarrow.types import is_nested

    about = file.metadata
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    cells = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    width = max(cells // max(about.num_rows, 1), 1)
    check_channels(str(path), (about.num_rows, width), 4)
    names = [field.name for field in file.schema_arrow if not is_nested(field.type) or is_wanted(field.name)]
    unread = [name for name in file.schema_arrow.names if name not in names]
    tables = (
        [_values(path, name, batch[name]) for name in names] + [np.full(len(batch), "[]")] * len(unread)
        for batch in file.iter_batches(max(16 * BATCH_CELLS // width, 1), columns=names)
    )
    first = list(islice(tables, 1))
    shapes = [values.shape[1:] for arrays in first for values in arrays]

    def batches() -> Iterator[Batch]:
        done = 0
        for arrays in chain(first, tables):
            if shapes != [values.shape[1:] for values in arrays]:
                raise CsilocError(f"{path} has lists whose length changes after row {done}.")
            columns = [column for values in arrays for column in values.reshape(len(values), prod(values.shape[1:])).T]
            yield _ArrowBatch(range(done + 1, done + len(arrays[0]) + 1), columns)
            done += len(arrays[0])

    return [
        cell for name, shape in zip(names + unread, shapes, strict=False) for cell in numbered(name, shape)
    ], batches()


def _values(path: Path, name: str, column: Any) -> np.ndarray:
    from pyarrow import FixedSizeListArray, LargeListArray, ListArray

    shape = [len(column)]
    while isinstance(column, ListArray | LargeListArray | FixedSizeListArray):
        lengths = column.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise CsilocError(f"The lists in column '{name}' of {path} differ in length: {listing(lengths)}.")
        shape.append(lengths[0])
        column = column.flatten()
    values = column.to_numpy(zero_copy_only=False).reshape(shape)
    return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if values.dtype.kind == "M" else values
