"""Finding a survey's fields among a file's named arrays, and loading each in the survey's units."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.formats.arrays.on_disk import FileArray
from csiloc.io.labels.degrees import LATITUDE, LONGITUDE
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import part_of
from csiloc.io.text.dates import moments
from csiloc.io.text.names import access_point, plain_name
from csiloc.io.text.units import from_unix_ticks, hertz, metres, seconds
from csiloc.survey import ROW_FIELDS

Variables = Mapping[str, Callable[[], FileArray]]
"""A file's arrays by name. None is opened before it is asked for."""

EXTRA, CONSTANT = "extra_", "constant_"
SIGNATURE = "csiloc_plain_form"
"""The variable that marks a file which csiloc wrote, and which therefore needs no options."""
FIELDS = ("csi", "frequency", *ROW_FIELDS, "array_names", "simulated")
NAMES = ("environment", "group", "zone", "burst", "file", "array_names")
"""Fields that may hold text."""
IN_PIECES: dict[str, list[tuple[str, ...]]] = {
    "csi": [("csi_real", "csi_imag"), ("csi_re", "csi_im"), ("real", "imag"), ("re", "im")],
    "position": [("x", "y", "z"), ("x", "y"), *((east, north) for east in LONGITUDE for north in LATITUDE)],
}
"""Fields that may be kept as several variables."""


def find_fields(path: Path, variables: Variables, options: ReadOptions) -> dict[str, list[str]]:
    """The variable, or variables, of each field that the file has."""

    def matching(wanted: str) -> str | None:
        found = [wanted] if wanted in variables else [name for name in variables if name.lower() == wanted.lower()]
        return found[0] if len(found) == 1 else None

    fields = {}
    for field in FIELDS:
        setting = f"{field}_variable"
        stated = getattr(options, setting, None)
        choices = [split_names(stated)] if stated else []
        if not stated or options.is_inherited(setting):
            choices += [(field,), *(() if field == "position" and options.labels else IN_PIECES.get(field, ()))]
        if whole := next((choice for choice in choices if all(map(matching, choice))), None):
            fields[field] = [str(matching(name)) for name in whole]
        elif stated and not options.is_inherited(setting):
            raise _lacking(path, variables, f"'{stated}'", setting)
    if not fields.keys() & {"csi", "rssi"}:
        raise _lacking(path, variables, "'csi' or 'rssi'", "csi_variable or rssi_variable")
    if len(parts := fields.get("csi", [""])) > 1 and list(map(part_of, parts)) != ["real", "imaginary"]:
        raise CsilocError(f"Two channel variables must be named as a real and an imaginary part, not {listing(parts)}.")
    return fields


def split_names(stated: str) -> tuple[str, ...]:
    return tuple(name.strip("/ ") for name in stated.split(","))


def _lacking(path: Path, variables: Variables, wanted: str, setting: str) -> CsilocError:
    return CsilocError(
        f"{path} has no variable {wanted}. It has: {listing(list(variables), 20) or 'none'}. "
        f"Name the right one with the setting {setting}."
    )


def load_field(field: str, arrays: list[FileArray], options: ReadOptions) -> np.ndarray:
    pieces = [_load(field, array, options) for array in arrays]
    if len(pieces) == 1:
        return pieces[0]
    if len({piece.size for piece in pieces}) > 1 or any(piece.squeeze().ndim > 1 for piece in pieces):
        raise CsilocError(f"{listing([array.name for array in arrays])} must each have one value for each sample.")
    return np.column_stack([piece.ravel() for piece in pieces])


def _load(field: str, array: FileArray, options: ReadOptions) -> np.ndarray:
    """Undo what formats do to a column: MATLAB's second axis, text as bytes, dates as a type of their own."""
    values = array.load()
    if field == "time" and values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8")
    if field not in NAMES and values.dtype.kind not in "biuf":
        raise CsilocError(f"{array.name} holds {values.dtype}, not real numbers.")
    if field == "position":
        return values.astype(float) * metres(options, None if "degree" in (array.unit or "") else array.unit)
    if field in ("valid", "rssi"):
        return values
    values = np.atleast_1d(values.squeeze())
    if field == "frequency" and values.ndim > 2:
        raise CsilocError(f"{array.name} has shape {values.shape}; expected (subcarriers,) or (arrays, subcarriers).")
    if field == "frequency":
        return values.astype(float) * hertz(options, array.unit)
    if field == "time":
        return _seconds(values.astype(float), array)
    if field == "array_names" and values.dtype.kind == "U" and values.ndim == 1:
        return np.array([access_point(plain_name(name)) for name in values.tolist()])
    # MATLAB saves whole numbers as doubles, and a group must not depend on the format that it came in.
    whole = field in NAMES and values.dtype.kind == "f" and np.isfinite(values).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if whole and abs(values).max(initial=0) < 2**63 else values


def _seconds(time: np.ndarray, array: FileArray) -> np.ndarray:
    """The unit may be like 'hours since 2024-03-01', as the CF conventions have it."""
    if not array.unit:
        return from_unix_ticks(time)
    unit, *origin = re.split(r"\s+since\s+", array.unit)
    start = moments(origin, [1] * len(origin), Path(array.name), "ymd")
    return time * seconds(unit) + (0 if start is None else start[0])
