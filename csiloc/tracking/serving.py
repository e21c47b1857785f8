"""What `mlflow.pyfunc.load_model` and `mlflow models serve` load."""

import sys
from typing import Any

import pandas as pd
from mlflow.environment_variables import _MLFLOW_IS_IN_SERVING_ENVIRONMENT
from mlflow.exceptions import MlflowException

from csiloc.errors import CsilocError
from csiloc.inference.requests import served_survey
from csiloc.localizer import Localizer, load


class Served:
    def __init__(self, localizer: Localizer) -> None:
        self.localizer = localizer

    def predict(self, request: Any, params: Any = None) -> pd.DataFrame:
        """`request` is whatever `Localizer.predict` takes."""
        is_served = _MLFLOW_IS_IN_SERVING_ENVIRONMENT.get()
        try:
            table = self.localizer.predict(served_survey(request, self.localizer.model) if is_served else request)
        except CsilocError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # JSON has no NaN, so an unusable sample's position is sent as null.
        return table.astype(object).where(table.notna(), None) if is_served else table


def _refuse_deep_nesting(server: Any) -> None:
    """MLflow's server parses a request before any model sees it, and answers 500 where that overflows the stack."""
    invocations = server.invocations

    def guarded(*arguments: Any, **keywords: Any) -> Any:
        try:
            return invocations(*arguments, **keywords)
        except RecursionError:
            raise MlflowException.invalid_parameter_value("The request's JSON is nested too deeply.") from None

    server.invocations = guarded


def _load_pyfunc(folder: str) -> Served:
    # The server's own module loads the model, and is imported in no other process.
    if "mlflow.pyfunc.scoring_server.app" in sys.modules:
        _refuse_deep_nesting(sys.modules["mlflow.pyfunc.scoring_server"])
    return Served(load(folder))
