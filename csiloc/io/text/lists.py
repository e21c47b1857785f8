"""Lists in a table's cells, as pandas, NumPy and MATLAB print them. Each stands for numbered columns."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from math import prod

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.text.delimited import Row, Sheet

UNSIGNED = r"(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|nan|NaN|inf|Inf)"
VALUE = re.compile(rf"(?<![\w.])[+-]?{UNSIGNED}(?:[ij]| *[+-] *{UNSIGNED}[ij])?|None|null|True|False")
"""A real or complex number. The 64 of `np.float64(1.5)` is not one."""


def is_list(cell: str) -> bool:
    return cell.startswith(("[", "array([")) and cell.endswith(("]", ")"))


def numbered(name: str, shape: tuple[int, ...]) -> list[str]:
    return ["_".join([name, *map(str, index)]) for index in np.ndindex(shape)]


def with_lists_spread(sheet: Sheet, is_wanted: Callable[[str], bool]) -> Sheet:
    """The wanted columns of lists, with a column for each value. A row whose list is of another length is ragged."""
    first = list(islice(sheet.rows, 1))
    shapes = {
        place: _shape(cell, f"{sheet.path}, line {line}")
        for line, cells in first
        for place, (name, cell) in enumerate(zip(sheet.header, cells, strict=False))
        if is_list(cell) and is_wanted(name)
    }

    def spread(rows: Iterator[Row]) -> Iterator[Row]:
        for line, cells in rows:
            pieces = [VALUE.findall(cell) if place in shapes else [cell] for place, cell in enumerate(cells)]
            fits = all(place < len(cells) and len(pieces[place]) == prod(shape) for place, shape in shapes.items())
            yield line, list(chain.from_iterable(pieces)) if fits else []

    header = [name for place, stem in enumerate(sheet.header) for name in numbered(stem, shapes.get(place, ()))]
    rows = chain(first, sheet.rows)
    return replace(sheet, header=header, rows=spread(rows) if shapes else rows)


def _shape(cell: str, where: str) -> tuple[int, ...]:
    if "..." in cell:
        raise CsilocError(f"{where}: NumPy shortened a list to '...' when it was saved. Save it with `.tolist()`.")
    opened: dict[int, int] = {}
    depth = 0
    for bracket in re.findall(r"[][]", cell):
        depth += 1 if bracket == "[" else -1
        if bracket == "[":
            opened[depth] = opened.get(depth, 0) + 1
    counts = [*opened.values(), len(VALUE.findall(cell))]
    shape = tuple(inner // outer for outer, inner in pairwise(counts))
    if prod(shape) != counts[-1] or not counts[-1]:
        raise CsilocError(f"{where}: a list is empty, or its rows differ in length.")
    return shape
