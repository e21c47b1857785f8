"""From whatever a caller hands a model to a survey. The Python API and the servers share these checks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.text.names import access_point, plain_name
from csiloc.layout import Layout
from csiloc.survey import Survey

if TYPE_CHECKING:
    from csiloc.inference.model import Model

FIELDS = ("csi", "rssi", "frequency", "valid", "array_names")
MAX_SERVED_SAMPLES = 10_000
"""An empty scan takes three bytes to send and a row to hold, so the body's size alone does not bound the work."""
MAX_LEVEL = 2**16
"""On any scale. Some receivers count signal strength in positive steps of their own."""
MAX_NAMES, MAX_NAME_LENGTH = 2**16, 256


def served_survey(request: Any, model: "Model") -> Survey:
    """`as_survey` for a request that came over the network, and that no reader has seen."""
    fields = request if isinstance(request, Mapping) else {}
    for scans in (request, fields.get("rssi")):
        if isinstance(scans, list | np.ndarray) and len(scans) and isinstance(scans[0], Mapping):
            _check_count(len(scans))
    # Numbers past float32's range become infinite, and their samples unusable.
    with np.errstate(over="ignore", invalid="ignore"):
        survey = as_survey(request, model.layout)
    _check_count(len(survey))
    if survey.rssi is None or not (reading := model.about.get("reading")):
        return survey
    from csiloc.io.channels.levels import STRONGEST, WEAKEST

    # The model's survey went through a reader, which took such values for 'not heard'.
    levels = survey.rssi
    is_filler = ((levels > STRONGEST) | (levels < WEAKEST)) & (levels < 0).any(1, keepdims=True)
    is_filler |= levels > MAX_LEVEL
    return replace(survey, rssi=np.where(is_filler | (levels == reading.get("unheard", np.nan)), np.nan, levels))


def _check_count(samples: int) -> None:
    if samples > MAX_SERVED_SAMPLES:
        raise CsilocError(f"The request has {samples:,} samples; the limit is {MAX_SERVED_SAMPLES:,}.")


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
    fields = {name: values for name, values in fields.items() if values is not None or name == main}
    if "array_names" in fields:
        fields["array_names"] = _names(fields["array_names"], layout)
    for name in fields.keys() & {"frequency", "valid"}:
        fields[name] = _numbers(name, fields[name])
    if "rssi" in fields:
        fields |= _levels(fields["rssi"], layout)
    if "csi" in fields:
        fields["csi"] = _channels(fields["csi"], layout, len(fields.get("array_names", ())))
    return Survey(**fields)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        if isinstance(values, list | tuple):
            # Left to choose the type, NumPy would make every cell as wide as one long text among them.
            return np.asarray(values, complex if any(map(_starts_complex, values)) else float)
        array = np.asarray(values)
        return array if array.dtype.kind in "fc" else array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise CsilocError(f"{name} must be a regular array of numbers: {str(error)[:MAX_NAME_LENGTH]}") from None


def _starts_complex(values: Any) -> bool:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return isinstance(values, complex) or (isinstance(values, np.ndarray | np.generic) and values.dtype.kind == "c")


def _names(values: Any, layout: Layout) -> list[str]:
    names = values.tolist() if isinstance(values, np.ndarray) else values
    if not (isinstance(names, list | tuple) and all(isinstance(name, str | int) for name in names)):
        raise CsilocError("array_names must be a list of names.")
    if len(names) > MAX_NAMES or any(len(str(name)) > MAX_NAME_LENGTH for name in names):
        raise CsilocError(f"array_names takes at most {MAX_NAMES:,} names of {MAX_NAME_LENGTH} characters each.")
    return [spelled_like(name, layout) for name in names]


def spelled_like(name: Any, layout: Layout) -> str:
    """As the model has it. The readers give each MAC address one spelling, and each scanning app has its own."""
    return str(name) if name in layout.array_numbers else access_point(plain_name(str(name)))


def _levels(values: Any, layout: Layout) -> dict[str, Any]:
    scans = [values] if isinstance(values, Mapping) else values
    if not (isinstance(scans, list | tuple) and scans and all(isinstance(scan, Mapping) for scan in scans)):
        if (levels := np.atleast_2d(_numbers("rssi", values))).dtype.kind == "c":
            raise CsilocError("rssi must be real, in dBm.")
        return {"rssi": levels}
    if layout.array_names is None:
        raise CsilocError("The model's survey did not name its access points, so rssi must be an array in its order.")
    levels = np.full((len(scans), layout.shape[0]), np.nan, np.float32)
    for row, scan in zip(levels, scans, strict=True):
        known = {layout.array_numbers.get(spelled_like(name, layout), -1): level for name, level in scan.items()}
        known.pop(-1, None)
        if known:
            if (heard := _numbers("rssi", list(known.values()))).ndim != 1:
                raise CsilocError("rssi must give each access point one number.")
            # Beside levels in dBm, tools write 0 or 100 for an access point that they did not hear.
            row[list(known)] = np.where((heard >= 0) & (heard < 0).any(), np.nan, heard)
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
