"""Tables for spreadsheets and for people."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from csiloc.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write_csv(columns: "Mapping[str, Any] | pd.DataFrame", target: str | PathLike[str] | IO[str]) -> None:
    """Write UTF-8 CSV to a stream, or to a file that appears whole or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone.
    """
    import pandas as pd

    frame = pd.DataFrame(columns).rename(columns=_inert)
    for name in frame.columns[[dtype.kind not in "biuf" for dtype in frame.dtypes]]:
        frame[name] = frame[name].astype(object).map(_inert)
    if isinstance(target, str | PathLike):
        with replacing(Path(target)) as draft:
            frame.to_csv(draft, index=False, lineterminator="\n")
    else:
        frame.to_csv(target, index=False, lineterminator="\n")


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Before Python 3.13 a lone carriage return is not quoted, and would start a new row.
    return ("'" if _FORMULA.match(value) else "") + re.sub(r"\r\n?", "\n", value)


def centimetres(metres: float) -> str:
    """Three significant digits, down to a hundredth of a centimetre."""
    value = 100 * metres
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def heading(column: str) -> str:
    """'mean_error_m' as 'Mean error (cm)'."""
    words = column.removesuffix("_m").replace("_", " ").replace("rmse", "RMSE")
    return (words[:1].upper() + words[1:] if len(words) > 1 else words) + (" (cm)" if column.endswith("_m") else "")


def cell(column: str, value: Any) -> str:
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
                return centimetres(number)
            if column.endswith(("_share", "accuracy", "coverage")):
                return f"{number:.1%}"
            if column.endswith("seconds"):
                return f"{number:,.1f}"
            return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
    return str(value)
