"""The plain form: a survey from named arrays, whichever kind of file holds them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.order import sort_subcarriers
from csiloc.io.formats.arrays.axes import arrange, plain_axes
from csiloc.io.formats.arrays.on_disk import Stored
from csiloc.io.options import ReadOptions
from csiloc.io.text.units import hertz, metres
from csiloc.survey import ROW_FIELDS, Survey

Variables = Mapping[str, Callable[[], Stored]]
"""A file's arrays by name. None is opened before it is asked for."""

EXTRA, CONSTANT = "extra_", "constant_"
NAMES = ("environment", "group", "zone", "burst", "file", "array_names")
"""Fields that may hold text."""
FIELDS = ("csi", "frequency", *ROW_FIELDS, "array_names", "simulated")
COMMON_WORDS = ("rssi", "zone", "burst", "file", "array_names")
"""Beside channels, a variable of such a name may mean something else, and is read only if it fits."""


def plain_survey(path: Path, variables: Variables, options: ReadOptions) -> Survey:
    names = {field: name for field in FIELDS if (name := _variable(path, variables, field, options))}
    if not names.keys() & {"csi", "rssi"}:
        raise CsilocError(
            f"{path} has no variable 'csi' or 'rssi'. It has: {listing(list(variables), 20) or 'none'}. "
            "Name the right one with the setting csi_variable or rssi_variable."
        )
    doubtful = [
        field
        for field in COMMON_WORDS
        if field in names and "csi" in names and not getattr(options, f"{field}_variable", None)
    ]

    def load(field: str) -> Any:
        return _tidy(field, variables[names[field]]().load(), f"{path}: {names[field]}")

    fields = {field: load(field) for field in names if field not in ("csi", *doubtful)}
    notes: list[str] = []
    if "csi" in names:
        source = variables[names["csi"]]()
        axes, notes = _axes(source, fields, options)
        csi, frequency = sort_subcarriers(arrange(source, axes), fields.pop("frequency", None), options, notes)
        fields |= {"csi": csi, "frequency": None if frequency is None else frequency * hertz(options)}
        size, is_reversed, where = csi.shape[:2], axes[-1] == "samples", f"{path}, read with the axes {','.join(axes)}"
    else:
        fields["rssi"], is_reversed = _scans(fields, options, notes)
        size, where = fields["rssi"].shape, str(path)
        fields.pop("frequency", None)
        names.pop("frequency", None)
    for field, width in (("position", (2, 3)), ("valid", size[1:]), ("rssi", size[1:])):
        if field in fields and (field != "rssi" or "csi" in names):
            fields[field] = rows_first(fields[field], size[0], width, is_reversed)
    if "position" in fields:
        fields["position"] = fields["position"] * metres(options)
    for field in doubtful:
        with suppress(CsilocError):
            values = rows_first(load(field), size[0], size[1:], is_reversed) if field == "rssi" else load(field)
            fits = values.shape == {"rssi": size, "array_names": size[1:]}.get(field, size[:1])
            if fits and (field != "array_names" or len(set(values)) == len(values)):
                fields[field] = values
    read = {name for field, name in names.items() if field in fields}

    for prefix, field in ((EXTRA, "extra"), (CONSTANT, "constants")):
        fields[field] = {
            name.removeprefix(prefix): variables[name]().load() for name in variables if name.startswith(prefix)
        }
    # What has no row for each sample describes the whole survey.
    for name in [name for name, values in fields["extra"].items() if values.shape[:1] != size[:1]]:
        values = fields["extra"].pop(name)
        if values.shape == (1, size[0]):
            fields["extra"][name] = values[0]
        elif values.size == 1 and name not in fields["constants"]:
            fields["constants"][name] = values
        else:
            raise CsilocError(f"{where}: there are {size[0]} samples, but {EXTRA}{name} has shape {values.shape}.")
    if unused := [name for name in variables if name not in read and not name.startswith((EXTRA, CONSTANT))]:
        notes.append(f"Variables that were not read: {listing(unused)}.")
    fields["simulated"] = bool(np.any(fields.get("simulated", False)))
    try:
        return Survey(notes=tuple(notes), **fields)
    except CsilocError as error:
        raise CsilocError(f"{where}: {error}") from None


def _scans(fields: Mapping[str, np.ndarray], options: ReadOptions, notes: list[str]) -> tuple[np.ndarray, bool]:
    """Signal strengths with a row per scan, and whether the file has a column for each instead."""
    rssi = np.atleast_2d(fields["rssi"])

    def fits(shape: tuple[int, ...]) -> bool:
        return _have_rows(fields, shape[0]) and len(fields.get("array_names", range(shape[1]))) == shape[1]

    is_reversed = options.axes.endswith("samples") if options.axes else fits(rssi.shape[::-1]) and not fits(rssi.shape)
    if is_reversed and not options.axes:
        notes.append("The signal strengths' axes are reversed, and were read as arrays,samples.")
    return rssi.T if is_reversed else rssi, is_reversed


def _have_rows(fields: Mapping[str, np.ndarray], samples: int) -> bool:
    """Whether the labels are of this many samples."""
    return all(
        values.size in (2 * samples, 3 * samples) if field == "position" else values.size == samples
        for field, values in fields.items()
        if field in ("position", "environment", "group", "time", "zone")
    )


def rows_first(values: np.ndarray, samples: int, widths: tuple[int, ...], is_reversed: bool = False) -> np.ndarray:
    """A table with a row per sample, which the file may hold transposed or, for one sample, flat."""
    if values.ndim == 1:
        return values[None] if samples == 1 else values[:, None] if widths == (1,) else values
    if values.ndim != 2 or values.shape[0] not in widths:
        return values
    fits = values.shape[1] in widths and values.shape[0] == samples
    return values.T if not fits or (is_reversed and values.shape[1] == samples) else values


def _variable(path: Path, variables: Variables, field: str, options: ReadOptions) -> str | None:
    stated = getattr(options, f"{field}_variable", None)
    wanted = stated.strip("/") if stated else field
    found = [wanted] if wanted in variables else [name for name in variables if name.lower() == wanted.lower()]
    if len(found) == 1:
        return found[0]
    if stated:
        raise CsilocError(
            f"{path} has no variable '{wanted}'. It has: {listing(list(variables), 20) or 'none'}. "
            f"Name the right one with the setting {field}_variable."
        )
    return None


def _tidy(field: str, values: np.ndarray, name: str) -> Any:
    """Undo what formats do to a column: MATLAB's second axis, text as bytes, dates as a type of their own."""
    if field == "time" and values.dtype.kind == "M":
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8")
    if field not in NAMES and values.dtype.kind not in "biuf":
        raise CsilocError(f"{name} holds {values.dtype}, not real numbers.")
    if field in ("position", "frequency"):
        values = values.astype(float)
    if field in ("position", "valid", "rssi"):
        return values
    values = np.atleast_1d(values.squeeze())
    if field == "frequency" and values.ndim > 2:
        raise CsilocError(f"{name} has shape {values.shape}; expected (subcarriers,) or (arrays, subcarriers).")
    # MATLAB saves whole numbers as doubles, and a group must not depend on the format that it came in.
    whole = field in NAMES and values.dtype.kind == "f" and np.isfinite(values).all()
    return (
        values.astype(np.int64) if whole and (values % 1 == 0).all() and abs(values).max(initial=0) < 2**63 else values
    )


def _axes(source: Stored, fields: Mapping[str, np.ndarray], options: ReadOptions) -> tuple[tuple[str, ...], list[str]]:
    """The stated axes; or the plain ones, reversed if only then the other variables fit."""
    if options.axes:
        return tuple(options.axes.split(",")), []
    frequency = fields.get("frequency")
    subcarriers = None if frequency is None else max(frequency.shape)
    is_real = source.dtype.kind in "iuf"
    forward = plain_axes(source.shape, is_real, subcarriers)
    backward = plain_axes(source.shape[::-1], is_real, subcarriers)

    def fits(axes: tuple[str, ...]) -> bool:
        sizes = dict(zip(axes, source.shape, strict=True))
        has_grid = frequency is None or sizes.get("subcarriers", 1) in frequency.shape
        return has_grid and _have_rows(fields, sizes.get("samples", 1))

    if backward and fits(backward[::-1]) and not (forward and fits(forward)):
        return backward[::-1], [f"The channels' axes are reversed, and were read as {','.join(backward[::-1])}."]
    if forward is None:
        raise CsilocError(f"{source.name} has shape {source.shape}. Say what its axes are with the setting axes.")
    return forward, ["The channels' last axis was read as real and imaginary parts."] * ("parts" in forward)
