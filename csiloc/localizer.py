"""The Python interface: fit, predict, track, evaluate, save and load."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from csiloc.errors import CsilocError
from csiloc.inference.model import Model, Per
from csiloc.inference.posterior import Posterior
from csiloc.inference.requests import as_survey, spelled_like
from csiloc.persistence import storage
from csiloc.survey import Survey

if TYPE_CHECKING:
    import pandas as pd

    from csiloc.inference.tracking.tracker import Tracker
    from csiloc.reporting.check import Check
    from csiloc.reporting.metrics import Evaluation, Tracking
    from csiloc.settings import Effort, RecipeName, Settings


class Localizer:
    """Learns positions from a survey.

    `settings` are those of `csiloc.settings.Settings`, such as `seed=1` or `slopes={"degree": 5}`.
    No test set is held back unless `split` asks for one; `training_.test` then holds its errors.
    """

    _model: Model | None = None

    def __init__(self, recipe: "RecipeName" = "auto", effort: "Effort | None" = None, **settings: Any) -> None:
        from csiloc.settings import Settings

        if effort:
            settings["auto"] = {**dict(settings.get("auto", {})), "effort": effort}
        self.settings = Settings.parse({"recipe": recipe, "split": "none"} | settings)

    @classmethod
    def of(cls, model: Model) -> Self:
        localizer = cls.__new__(cls)
        localizer._model = model
        return localizer

    @cached_property
    def settings(self) -> "Settings":
        """A loaded model's are read only when asked for, so no change to the settings can keep it from locating."""
        from csiloc.settings import Settings

        return Settings.parse(self.about.get("settings", {}))

    @property
    def about(self) -> dict[str, Any]:
        """Plain values that describe how the model was trained."""
        return self.model.about

    def __repr__(self) -> str:
        state = (
            f"{self.about.get('recipe', 'member')}, fitted" if self._model else f"{self.settings.recipe}, not fitted"
        )
        return f"<Localizer: {state}>"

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

    def predict(self, data: Any, per: Per = "sample") -> "pd.DataFrame":
        """A row for each sample, or for each burst or file: position, `radius`, `reliable`, environment and zone.

        `data` is a survey, an array of samples shaped like the training data's, or one such sample.
        """
        import pandas as pd

        return pd.DataFrame(self.model.predict(as_survey(data, self.model.layout), per), copy=False)

    def posterior(self, data: Any) -> Posterior:
        """Each sample's weighted candidate positions, novelty, and probabilities of the environments and zones."""
        return self.model.posterior(as_survey(data, self.model.layout))

    def track(self, survey: Any, smooth: bool = False, max_speed: float | None = None) -> "pd.DataFrame":
        """The table of `predict`, for moving devices: each row from its group's samples so far, or from all of them.

        `max_speed` is in metres per second.
        """
        import pandas as pd

        from csiloc.inference.tracking.tracker import track

        return pd.DataFrame(track(self.model, as_survey(survey, self.model.layout), smooth, max_speed), copy=False)

    def tracker(self, max_speed: float | None = None) -> "Tracker":
        """Follows one device. Its `update(sample, time)` gives the rows of `track` one by one."""
        from csiloc.inference.tracking.tracker import Tracker

        return Tracker(self.model, max_speed)

    def evaluate(self, survey: Survey, per: Per = "sample", tracking: "Tracking | None" = None) -> "Evaluation":
        from csiloc.reporting.metrics import evaluate

        return evaluate(self.model, survey, per, tracking)

    def check(self, data: Any) -> "Check":
        """Whether the radio environment has changed since the survey, and which arrays have. It needs no labels."""
        from csiloc.reporting.check import check

        return check(self.model, as_survey(data, self.model.layout))

    def without(self, *arrays: str | int) -> Self:
        """A copy that ignores these arrays, given by name or index, in all that it does."""
        spelled = (spelled_like(each, self.model.layout) if isinstance(each, str) else each for each in arrays)
        return self.of(self.model.without(spelled))

    def recalibrated(self, survey: Survey) -> Self:
        """A copy whose radius holds 90% of the errors on these labelled samples, which must be new to it."""
        from csiloc.recipes.monitoring import recalibrated

        return self.of(recalibrated(self.model, survey))

    def save(self, folder: str | PathLike[str]) -> None:
        storage.save(self.model, Path(folder), "model")


def load(source: str | PathLike[str]) -> Localizer:
    """A saved model, from a folder or an MLflow `models:/name@alias` URI. Only data files are read."""
    if str(source).startswith("models:/"):
        from csiloc.registry.versions import download_model

        with download_model(str(source)) as folder:
            return load(folder)
    return Localizer.of(storage.load(Model, Path(source), "model"))
