"""The Python interface: fit, predict, evaluate, save and load."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.model import Model
from csiloc.persistence import storage
from csiloc.settings import Effort, RecipeName, Settings
from csiloc.survey import Survey

if TYPE_CHECKING:
    import pandas as pd

    from csiloc.reporting.metrics import Evaluation


class Localizer:
    """Learns positions from a survey.

    `settings` are those of `csiloc.settings.Settings`, such as `seed=1` or `slopes={"degree": 5}`.
    No test set is held back unless `split` asks for one; `training_.test` then holds its errors.
    """

    def __init__(self, recipe: RecipeName = "auto", effort: Effort | None = None, **settings: Any) -> None:
        if effort:
            settings["auto"] = {**dict(settings.get("auto", {})), "effort": effort}
        self.settings = Settings.parse({"recipe": recipe, "split": "none"} | settings)
        self._model: Model | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        localizer = cls(**model.about.get("settings", {}))
        localizer._model = model
        return localizer

    def __repr__(self) -> str:
        return f"<Localizer: {self.settings.recipe}, {'fitted' if self._model else 'not fitted'}>"

    @property
    def model(self) -> Model:
        if self._model is None:
            raise CsilocError("This Localizer is not fitted. Call `fit`, or use `csiloc.load`.")
        return self._model

    def fit(self, survey: Survey) -> Self:
        from csiloc.recipes.local import LocalRunner
        from csiloc.recipes.training import train

        self.training_ = train(survey, self.settings, LocalRunner())
        self._model = self.training_.model
        return self

    def predict(self, data: Survey | np.ndarray) -> "pd.DataFrame":
        """One row per sample: `x`, `y`, `z` (if 3-D), `radius`, `reliable` and `environment` (if any).

        An array holds samples shaped like the training data's, or is one such sample.
        """
        import pandas as pd

        return pd.DataFrame(self.model.predict(data if isinstance(data, Survey) else self._survey(data)), copy=False)

    def evaluate(self, survey: Survey) -> "Evaluation":
        from csiloc.recipes.training import evaluate

        return evaluate(self.model, survey)

    def save(self, folder: str | PathLike[str]) -> None:
        storage.save(self.model, Path(folder), "model")

    def _survey(self, values: Any) -> Survey:
        csi, shape = np.asarray(values), self.model.layout.shape
        if [size for size in csi.shape if size != 1] == [size for size in shape if size != 1]:
            csi = csi.reshape(1, *shape)
        return Survey(csi)


def load(source: str | PathLike[str]) -> Localizer:
    """A saved model, from a folder or an MLflow `models:/name@alias` URI. Only data files are read."""
    if str(source).startswith("models:/"):
        from csiloc.registry.versions import download_model

        with download_model(str(source)) as folder:
            return load(folder)
    return Localizer.of(storage.load(Model, Path(source), "model"))
