"""Tables for spreadsheets and for people."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from csiloc.files import replacing

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 10_000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write_csv(columns: "Mapping[str, Any] | pd.DataFrame", target: str | PathLike[str] | IO[str]) -> None:
    """Write UTF-8 CSV to a stream, or to a file that appears whole or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone.
    """
    if isinstance(target, str | PathLike):
        with replacing(Path(target)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(columns, file)
        return
    csv.writer(target, lineterminator="\n").writerow(map(_inert, columns))
    append_csv(columns, target)


def append_csv(columns: "Mapping[str, Any] | pd.DataFrame", stream: IO[str]) -> None:
    """Further rows of a table that `write_csv` began."""
    arrays = [np.asarray(columns[name], object if isinstance(columns[name], list) else None) for name in columns]
    for start in range(0, max(map(len, arrays), default=0), ROWS_AT_ONCE):
        cells = (_cells(values[start : start + ROWS_AT_ONCE]) for values in arrays)
        csv.writer(stream, lineterminator="\n").writerows(zip(*cells, strict=True))


def _cells(values: np.ndarray) -> list[Any]:
    # As a Python float, a float32 would gain digits that it never had.
    cells = (values.astype(str) if values.dtype == np.float32 else values).tolist()
    if values.dtype.kind not in "biuf":
        cells = list(map(_inert, cells))
    for row in np.flatnonzero(values != values):
        cells[row] = ""
    return list(cells)


def records(columns: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """A table's rows as plain values. JSON has no NaN, so that is None."""
    cells = (
        (np.where(np.isfinite(values), values, None) if values.dtype.kind == "f" else values).tolist()  # type: ignore[call-overload]
        for values in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Before Python 3.13 a lone carriage return is not quoted, and would start a new row.
    return ("'" if _FORMULA.match(value) else "") + re.sub(r"\r\n?", "\n", value)


@dataclass(frozen=True)
class LengthUnit:
    """How lengths are shown to people. Every method takes metres."""

    symbol: str
    per_metre: float

    def number(self, metres: float) -> str:
        """Three significant digits, down to a hundredth of the unit."""
        value = self.per_metre * metres
        return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"

    def length(self, metres: float) -> str:
        return f"{self.number(metres)} {self.symbol}"


METRES, CENTIMETRES = LengthUnit("m", 1), LengthUnit("cm", 100)


def unit_for(mean_error: float | None) -> LengthUnit:
    """The unit of all lengths that are shown with a model's mean error. Zones alone have none, and show no lengths."""
    return METRES if mean_error is not None and mean_error >= 1 else CENTIMETRES


def heading(column: str, unit: LengthUnit) -> str:
    """'mean_error_m' as 'Mean error (cm)'."""
    words = column.removesuffix("_m").replace("_", " ").replace("rmse", "RMSE")
    return (words[:1].upper() + words[1:] if len(words) > 1 else words) + f" ({unit.symbol})" * column.endswith("_m")


def cell(column: str, value: Any, unit: LengthUnit) -> str:
    """A value as people read it. Columns ending in `_m` hold metres, and in `_share` or `accuracy` fractions."""
    match value.item() if isinstance(value, np.generic) else value:
        case bool(ticked):
            return "✓" if ticked else ""
        case None:
            return ""
        case int(number) | float(number):
            if np.isnan(number):
                return ""
            if column.endswith("_m"):
                return unit.number(number)
            if column.endswith(("_share", "accuracy", "coverage")):
                return f"{number:.1%}"
            if column.endswith("seconds"):
                return f"{number:,.1f}"
            return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
    return str(value)
