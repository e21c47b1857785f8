"""From whatever a caller hands a model to a survey. The Python API and the servers share these checks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.layout import Layout
from csiloc.survey import Survey

FIELDS = ("csi", "rssi", "frequency", "valid", "array_names")


def as_survey(data: Any, layout: Layout) -> Survey:
    """`data` is a survey; an array of samples, or one sample; or a mapping of `FIELDS` to such arrays.

    Signal strengths may also be {access point: dBm} for one scan, or a list of those.
    """
    if isinstance(data, Survey):
        return data
    main = "csi" if layout.has_channels else "rssi"
    is_fields = isinstance(data, Mapping) and (layout.has_channels or not data.keys().isdisjoint(FIELDS))
    fields = dict(data) if is_fields else {main: data}
    if main not in fields or set(fields) - set(FIELDS):
        others = ", ".join(name for name in FIELDS if name != main)
        raise CsilocError(f"The request has {listing(fields) or 'no field'}; it needs {main}, and may have {others}.")
    if "rssi" in fields:
        fields |= _levels(fields["rssi"], layout)
    if "csi" in fields:
        fields["csi"] = _channels(fields["csi"], layout, len(np.atleast_1d(fields.get("array_names", ()))))
    return Survey(**fields)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "fc" else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise CsilocError(f"{name} must be a regular array of numbers: {error}") from None


def _levels(values: Any, layout: Layout) -> dict[str, Any]:
    scans = [values] if isinstance(values, Mapping) else values
    if not (isinstance(scans, list | tuple) and scans and all(isinstance(scan, Mapping) for scan in scans)):
        return {"rssi": np.atleast_2d(_numbers("rssi", values))}
    if layout.array_names is None:
        raise CsilocError("The model's survey did not name its access points, so rssi must be an array in its order.")
    levels = np.full((len(scans), layout.shape[0]), np.nan, np.float32)
    for row, scan in zip(levels, scans, strict=True):
        if known := {layout.array_numbers[name]: scan[name] for name in scan.keys() & layout.array_numbers.keys()}:
            if (heard := _numbers("rssi", list(known.values()))).ndim != 1:
                raise CsilocError("rssi must give each access point one number.")
            row[list(known)] = heard
    return {"rssi": levels}


def _channels(values: Any, layout: Layout, named_arrays: int) -> np.ndarray:
    """(samples, arrays, antennas, subcarriers). JSON has no complex numbers, so they may come as [real, imaginary]."""
    csi, shape = _numbers("csi", values), (named_arrays or layout.shape[0], *layout.shape[1:])
    may_be_paired = layout.is_complex and csi.dtype.kind != "c"
    for sample in [(*shape, 2)] * may_be_paired + [shape]:
        if csi.size and _squeezed(sample) in (_squeezed(csi.shape), _squeezed(csi.shape[1:])):
            csi = csi.reshape(-1, *sample)
            return csi if sample is shape else csi[..., 0] + 1j * csi[..., 1]
    pairs = ", with complex values or a last axis of their real and imaginary parts" * may_be_paired
    raise CsilocError(
        f"csi has shape {csi.shape}, but this model takes (any, {', '.join(map(str, shape))}): "
        f"samples, arrays, antennas, subcarriers{pairs}."
    )


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
