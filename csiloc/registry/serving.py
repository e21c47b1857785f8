"""What `mlflow.pyfunc.load_model` and `mlflow models serve` load."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.environment_variables import _MLFLOW_IS_IN_SERVING_ENVIRONMENT
from mlflow.exceptions import MlflowException

from csiloc.errors import CsilocError, listing
from csiloc.layout import Layout
from csiloc.localizer import Localizer, load
from csiloc.survey import Survey

FIELDS = ("csi", "frequency", "valid")


class Served:
    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer

    def predict(self, request: Any, params: Any = None) -> pd.DataFrame:
        """`request` holds raw channels, or maps `csi` and optionally `frequency` and `valid` to arrays."""
        try:
            table = self.localizer.predict(_survey(request, self.localizer.model.layout))
        except CsilocError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # JSON has no NaN, so an unusable sample's position is sent as null.
        return table.astype(object).where(table.notna(), None) if _MLFLOW_IS_IN_SERVING_ENVIRONMENT.get() else table


def _load_pyfunc(folder: str) -> Served:
    return Served(load(folder))


def _survey(request: Any, layout: Layout) -> Survey:
    fields = dict(request) if isinstance(request, Mapping) else {"csi": request}
    if "csi" not in fields or set(fields) - set(FIELDS):
        raise CsilocError(
            f"The request has {listing(fields) or 'no field'}; it needs csi, and may have frequency and valid."
        )
    return Survey(_channels(fields.pop("csi"), layout), **fields)


def _channels(values: Any, layout: Layout) -> np.ndarray:
    """(samples, arrays, antennas, subcarriers). JSON has no complex numbers, so they come as [real, imaginary]."""
    try:
        csi = np.asarray(values)
        csi = csi if csi.dtype.kind == "c" else csi.astype(float)
    except (TypeError, ValueError) as error:
        raise CsilocError(f"csi must be a regular array of numbers: {error}") from None
    paired = layout.is_complex and csi.dtype.kind != "c"
    sample = (*layout.shape, 2) if paired else layout.shape
    if not csi.size or _squeezed(sample) not in (_squeezed(csi.shape), _squeezed(csi.shape[1:])):
        axes = "samples, arrays, antennas, subcarriers" + (", real and imaginary part" if paired else "")
        raise CsilocError(
            f"csi has shape {csi.shape}, but this model takes (any, {', '.join(map(str, sample))}): {axes}."
        )
    csi = np.ascontiguousarray(csi).reshape(-1, *sample)
    return csi.view(complex)[..., 0] if paired else csi


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
