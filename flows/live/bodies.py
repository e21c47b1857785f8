"""From the bytes of an HTTP request to the samples, the device and the times that it holds."""

from dataclasses import replace
from io import BytesIO
from math import prod
from time import time as now
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from pydantic_core import from_json

from csiloc.errors import CsilocError
from csiloc.inference.model import Model
from csiloc.inference.requests import MAX_NAME_LENGTH, served_survey
from csiloc.io.formats.wifi.scan_lines import seconds
from csiloc.io.text.names import plain_name
from csiloc.survey import Survey

MAX_BODY_BYTES = 2**25
"""About 280 samples of 16 x 924 as .npy, or 50 as JSON."""
MAX_DEPTH = 200
"""The JSON parser's own limit."""
MAX_SECONDS = 1e11
"""A Unix time past this is in milliseconds, and would make every step look like a long gap."""


def survey_of(body: bytes, stated: dict[str, Any], model: Model) -> Survey:
    """`stated` is the query's `device` and `time`. With a device, the survey has a `group` and a `time`."""
    if body.startswith(npy.MAGIC_PREFIX):
        data: Any = _array(body)
    else:
        data = _json(body)
        if isinstance(data, dict):
            stated = {name: data.pop(name, None) for name in ("device", "time")} | stated
            # As MLflow's server takes it.
            data = data["inputs"] if data.keys() == {"inputs"} else data
    survey = served_survey(data, model)
    if (device := stated.get("device")) is None:
        return survey
    return replace(survey, group=np.full(len(survey), _name(device)), time=_times(stated.get("time"), len(survey)))


def _json(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), cache_strings=False)
    except ValueError as error:
        if "recursion" in str(error):
            raise CsilocError(f"The JSON is nested more than {MAX_DEPTH} levels deep.") from None
        raise CsilocError(f"The body is neither a .npy file nor JSON: {error}.") from None


def _array(body: bytes) -> np.ndarray:
    """`np.load` would set aside whatever memory the header asks for before it found the body too short."""
    try:
        stream = BytesIO(body)
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
        if dtype.kind not in "iufc":
            raise ValueError(f"it holds {dtype}, not numbers")
        if (size := prod(shape) * dtype.itemsize) != len(body) - stream.tell():
            raise ValueError(f"its shape {shape} takes {size:,} bytes, and {len(body) - stream.tell():,} came")
        return np.frombuffer(body, dtype, offset=stream.tell()).reshape(shape, order="F" if is_fortran else "C")
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, MemoryError) as error:
        raise CsilocError(f"The .npy file cannot be read: {str(error)[:MAX_NAME_LENGTH]}.") from None


def _name(device: Any) -> str:
    if not isinstance(device, str | int) or len(str(device)) > MAX_NAME_LENGTH:
        raise CsilocError(f"device must be a name of at most {MAX_NAME_LENGTH} characters.")
    return plain_name(str(device))


def _times(given: Any, samples: int) -> np.ndarray:
    values = given.split(",") if isinstance(given, str) else given if isinstance(given, list) else [given]
    if len(values) not in (1, samples):
        raise CsilocError(f"The request has {samples} samples and {len(values)} times. Give one time, or one for each.")
    try:
        times = np.array([now() if value is None else seconds(value) for value in values])
    except CsilocError:
        times = np.array([np.nan])
    if not (np.abs(times) < MAX_SECONDS).all():
        raise CsilocError("time must be in seconds, or like 2024-03-01T14:30:05Z.")
    return np.broadcast_to(times, samples)
