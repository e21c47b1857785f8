"""The plain form: a survey from named arrays, whichever kind of file holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.order import ascending_index, reordered
from csiloc.io.formats.arrays.axes import arrange, plain_axes
from csiloc.io.formats.arrays.on_disk import Stored
from csiloc.io.options import ReadOptions
from csiloc.io.text.units import hertz, metres
from csiloc.survey import ROW_FIELDS, Rows, Survey

Variables = Mapping[str, Callable[[], Stored]]
"""A file's arrays by name. None is opened before it is asked for."""

EXTRA, CONSTANT = "extra_", "constant_"
FIELDS = ("csi", "frequency", *ROW_FIELDS, "simulated")


def plain_survey(path: Path, variables: Variables, options: ReadOptions) -> Survey:
    names = {field: _variable(path, variables, field, options) for field in FIELDS}
    fields = {field: variables[name]().load() for field, name in names.items() if name and field != "csi"}
    for field, values in fields.items():
        fields[field] = _tidy(field, values, f"{path}: {names[field]}")
    source = variables[names["csi"] or ""]()
    axes, notes = _axes(source, fields, options)
    csi: Rows = arrange(source, axes)
    for field, width in (("position", (2, 3)), ("valid", csi.shape[1:2])):
        if field in fields:
            fields[field] = rows_first(fields[field], csi.shape[0], width, axes[-1] == "samples")
    if "position" in fields:
        fields["position"] = fields["position"] * metres(options)
    csi, frequency = sort_subcarriers(csi, fields.pop("frequency", None), options, notes)

    further = {
        prefix: {name.removeprefix(prefix): variables[name]().load() for name in variables if name.startswith(prefix)}
        for prefix in (EXTRA, CONSTANT)
    }
    if unused := [name for name in variables if name not in names.values() and not name.startswith((EXTRA, CONSTANT))]:
        notes.append(f"Variables that were not read: {listing(unused)}.")
    simulated = bool(np.any(fields.pop("simulated", False)))
    try:
        return Survey(
            csi,
            frequency=None if frequency is None else frequency * hertz(options),
            extra=further[EXTRA],
            constants=further[CONSTANT],
            simulated=simulated,
            notes=tuple(notes),
            **fields,
        )
    except CsilocError as error:
        raise CsilocError(f"{path}, read with the axes {','.join(axes)}: {error}") from None


def rows_first(values: np.ndarray, samples: int, widths: tuple[int, ...], is_reversed: bool = False) -> np.ndarray:
    """A table with a row per sample, which the file may hold transposed or, for one sample, flat."""
    if values.ndim == 1:
        return values[None] if samples == 1 else values[:, None] if widths == (1,) else values
    if values.ndim != 2 or values.shape[0] not in widths:
        return values
    fits = values.shape[1] in widths and values.shape[0] == samples
    return values.T if not fits or (is_reversed and values.shape[1] == samples) else values


def sort_subcarriers(
    csi: Rows, frequency: np.ndarray | None, options: ReadOptions, notes: list[str]
) -> tuple[Rows, np.ndarray | None]:
    """Ascending subcarriers: by their frequencies if those are out of order, otherwise as the user states."""
    subcarriers = csi.shape[-1]
    if frequency is not None and frequency.shape == (subcarriers, csi.shape[1]) != (csi.shape[1], subcarriers):
        frequency = frequency.T
    if frequency is not None and frequency.shape[-1] == subcarriers and (np.diff(frequency) < 0).any():
        index = np.argsort(frequency.reshape(-1, subcarriers)[0])
        notes.append("Subcarriers were sorted by their frequencies.")
        return reordered(csi, index), frequency[..., index]
    if options.subcarrier_order in ("fft", "descending"):
        notes.append(f"Subcarriers were taken to be in {options.subcarrier_order} order, as stated, and now ascend.")
    return reordered(csi, ascending_index(options.subcarrier_order, subcarriers)), frequency


def _variable(path: Path, variables: Variables, field: str, options: ReadOptions) -> str | None:
    stated = getattr(options, f"{field}_variable", None)
    wanted = stated.strip("/") if stated else field
    found = [wanted] if wanted in variables else [name for name in variables if name.lower() == wanted.lower()]
    if len(found) == 1:
        return found[0]
    if stated or field == "csi":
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
    if field not in ("environment", "group") and values.dtype.kind not in "biuf":
        raise CsilocError(f"{name} holds {values.dtype}, not real numbers.")
    if field in ("position", "frequency"):
        values = values.astype(float)
    if field in ("position", "valid"):
        return values
    values = np.atleast_1d(values.squeeze())
    if field == "frequency" and values.ndim > 2:
        raise CsilocError(f"{name} has shape {values.shape}; expected (subcarriers,) or (arrays, subcarriers).")
    # MATLAB saves whole numbers as doubles, and a group must not depend on the format that it came in.
    whole = field in ("environment", "group") and values.dtype.kind == "f" and np.isfinite(values).all()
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
        samples = sizes.get("samples", 1)
        return (frequency is None or sizes.get("subcarriers", 1) in frequency.shape) and all(
            values.size in (2 * samples, 3 * samples) if field == "position" else values.size == samples
            for field, values in fields.items()
            if field in ("position", "environment", "group", "time")
        )

    if backward and fits(backward[::-1]) and not (forward and fits(forward)):
        return backward[::-1], [f"The channels' axes are reversed, and were read as {','.join(backward[::-1])}."]
    if forward is None:
        raise CsilocError(f"{source.name} has shape {source.shape}. Say what its axes are with the setting axes.")
    return forward, ["The channels' last axis was read as real and imaginary parts."] * ("parts" in forward)
