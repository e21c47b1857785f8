"""What `mlflow.pyfunc.load_model` and `mlflow models serve` load."""

from typing import Any

import pandas as pd
from mlflow.environment_variables import _MLFLOW_IS_IN_SERVING_ENVIRONMENT
from mlflow.exceptions import MlflowException

from csiloc.errors import CsilocError
from csiloc.localizer import Localizer, load


class Served:
    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer

    def predict(self, request: Any, params: Any = None) -> pd.DataFrame:
        """`request` is whatever `Localizer.predict` takes."""
        try:
            table = self.localizer.predict(request)
        except CsilocError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # JSON has no NaN, so an unusable sample's position is sent as null.
        return table.astype(object).where(table.notna(), None) if _MLFLOW_IS_IN_SERVING_ENVIRONMENT.get() else table


def _load_pyfunc(folder: str) -> Served:
    return Served(load(folder))
