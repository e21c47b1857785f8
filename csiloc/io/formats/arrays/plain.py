"""The plain form: a survey from named arrays, whichever kind of file holds them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.levels import as_magnitudes
from csiloc.io.channels.order import sort_subcarriers
from csiloc.io.formats.arrays.axes import arrange
from csiloc.io.formats.arrays.on_disk import FileArray, Paired
from csiloc.io.formats.arrays.orientation import channel_axes, rows_first, scans_are_columns
from csiloc.io.formats.arrays.variables import (
    CONSTANT,
    EXTRA,
    SIGNATURE,
    Variables,
    find_fields,
    load_field,
    split_names,
)
from csiloc.io.labels.degrees import refuse_degrees
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey

COMMON_WORDS = ("rssi", "zone", "burst", "file", "array_names")
"""Beside channels, a variable of such a name may mean something else, and is read only if it fits."""


def plain_survey(path: Path, variables: Variables, options: ReadOptions) -> Survey:
    names = find_fields(path, variables, options)
    if SIGNATURE in variables:
        options = _as_written(options, "csi" in names and len(variables[names["csi"][0]]().shape) == 4)
        names = find_fields(path, variables, options)
    elif _is_laid_out_otherwise(names, options):
        options = options.without_inherited()
        names = find_fields(path, variables, options)

    def load(field: str) -> np.ndarray:
        return load_field(field, [variables[name]() for name in names[field]], options)

    doubtful = [field for field in names if _is_doubtful(field, names, options)]
    fields: dict[str, Any] = {field: load(field) for field in names if field not in ("csi", *doubtful)}
    notes: list[str] = []
    if "csi" in names:
        source, *imaginary = (variables[name]() for name in names["csi"])
        axes, is_unusual = _add_channels(fields, Paired(source, *imaginary) if imaginary else source, options, notes)
        size = fields["csi"].shape[:2]
    else:
        is_unusual = scans_are_columns(variables[names["rssi"][0]](), fields, options)
        axes = ("arrays", "samples") if is_unusual else ("samples", "arrays")
        fields["rssi"] = fields["rssi"].T if is_unusual else np.atleast_2d(fields["rssi"])
        size = fields["rssi"].shape
        fields.pop("frequency", None)
    if is_unusual and not options.axes:
        notes.append(f"The axes were read as {','.join(axes)}.")

    def shaped(field: str, values: np.ndarray) -> np.ndarray:
        widths = {"position": (2, 3), "valid": size[1:], "rssi": size[1:]}.get(field, ())
        is_upright = not widths or len(names[field]) > 1 or (field == "rssi" and "csi" not in names)
        return values if is_upright else rows_first(values, size[0], widths, axes[-1] == "samples")

    fields = {field: shaped(field, values) for field, values in fields.items()}
    for field in doubtful:
        with suppress(CsilocError):
            values = shaped(field, load(field))
            shape = {"rssi": size, "array_names": size[1:], "position": (size[0], len(names[field]))}.get(
                field, size[:1]
            )
            if values.shape == shape and (field != "array_names" or len(set(values)) == len(values)):
                fields[field] = values
    if "position" in fields and fields["position"].ndim == 2:
        refuse_degrees(fields["position"], names["position"], str(path), options)
    read = {SIGNATURE, *(name for field in fields for name in names[field])}
    if unused := [name for name in variables if name not in read and not name.startswith((EXTRA, CONSTANT))]:
        notes.append(f"Variables that were not read: {listing(unused)}.")
    fields["simulated"] = bool(np.any(fields.get("simulated", False)))
    reading = {"axes": ",".join(axes)} if is_unusual else {}
    try:
        return Survey(notes=tuple(notes), reading=reading, **fields, **_carried(variables, size[0]))
    except CsilocError as error:
        raise CsilocError(f"{path}, read with the axes {','.join(axes)}: {error}") from None


def _as_written(options: ReadOptions, has_channels: bool) -> ReadOptions:
    """A file that csiloc wrote is in the plain form already, whatever the one that it came from was."""
    own = options.without_inherited()
    as_they_are = {"axes": "samples,arrays,antennas,subcarriers", "decibels": False} if has_channels else {}
    return own.model_copy(update={name: value for name, value in as_they_are.items() if getattr(own, name) is None})


def _is_laid_out_otherwise(names: dict[str, list[str]], options: ReadOptions) -> bool:
    """Whether the measurements go by another name than in the training data, which some other program then wrote."""
    field = "csi" if "csi" in names else "rssi"
    setting = f"{field}_variable"
    return options.is_inherited(setting) and names[field][0].lower() not in split_names(
        getattr(options, setting).lower()
    )


def _is_doubtful(field: str, names: dict[str, list[str]], options: ReadOptions) -> bool:
    if getattr(options, f"{field}_variable", None):
        return False
    return (field in COMMON_WORDS and "csi" in names) or (field == "position" and len(names[field]) > 1)


def _add_channels(
    fields: dict[str, Any], source: FileArray, options: ReadOptions, notes: list[str]
) -> tuple[tuple[str, ...], bool]:
    axes, is_unusual = channel_axes(source, fields, options)
    if "parts" in axes and not (options.axes or is_unusual or isinstance(source, Paired)):
        notes.append("The channels' last axis was read as real and imaginary parts.")
    if (source.unit or "").lower() in ("db", "dbm"):
        options = options.model_copy(update={"decibels": True})
    csi = as_magnitudes(arrange(source, axes), options, source.name)
    fields["csi"], frequency = sort_subcarriers(csi, fields.pop("frequency", None), options, notes)
    if frequency is not None:
        fields["frequency"] = frequency
    return axes, is_unusual


def _carried(variables: Variables, samples: int) -> dict[str, Any]:
    """The extras and constants. An extra that is a single value describes the whole survey, and so is a constant."""
    extra, constants = (
        {name.removeprefix(prefix): variables[name]().load() for name in variables if name.startswith(prefix)}
        for prefix in (EXTRA, CONSTANT)
    )
    for name, values in list(extra.items()):
        if values.shape == (1, samples) != (1, 1):
            extra[name] = values[0]
        elif values.size == 1 and values.shape[:1] != (samples,):
            constants.setdefault(name, extra.pop(name))
    return {"extra": extra, "constants": constants}
