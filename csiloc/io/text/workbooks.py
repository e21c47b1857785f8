"""A table in an Excel workbook or in delimited text, as one kind of sheet."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import AMBIGUOUS, MAX_TITLE_LINES, Sheet, open_sheet, sheet_of, trimmed

WORKBOOKS = (".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def open_table(
    path: Path, options: ReadOptions, is_header: Callable[[list[str]], bool], wanted: str
) -> AbstractContextManager[Sheet]:
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise CsilocError(f"{path} is a kind of workbook that csiloc does not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in WORKBOOKS:
        return _open_workbook(path, is_header, wanted)
    return open_sheet(path, options, is_header, wanted)


@contextmanager
def _open_workbook(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Iterator[Sheet]:
    """The first visible worksheet that has such a header. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), sum(member.file_size for member in archive.infolist()), MAX_TEXT_BYTES)
        # Its warnings are about styles and extensions, which hold no values.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for worksheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                worksheet.reset_dimensions()  # Some programs declare too few rows.
                rows = enumerate(([_text(value) for value in row] for row in worksheet.values), 1)
                for _, cells in islice(rows, MAX_TITLE_LINES):
                    if is_header(header := trimmed(cells)):
                        whole = ((line, row + [""] * (len(header) - len(row))) for line, row in rows)
                        yield sheet_of(path, header, ((line, row[: len(header)]) for line, row in whole), "\t", None)
                        return
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise CsilocError(f"{path} is not a whole .xlsx workbook, or has a password: {error}.") from None
    raise CsilocError(f"{path} has no sheet with {wanted}.")


def _text(value: Any) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, float) and AMBIGUOUS.fullmatch(str(value)):
        return f"{value}0"  # Unlike text, a number cannot have a thousands separator.
    return "" if value is None else str(value)
