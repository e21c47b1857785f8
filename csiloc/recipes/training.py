"""The steps of a training run, the same for every recipe and runner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

import numpy as np

from csiloc.features.base import Feature, distinct
from csiloc.inference.model import Model
from csiloc.recipes.assembly import adopt, check_fits, combine
from csiloc.recipes.auto import Auto
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.papers import Cascade, Knn, SlopeEnsemble
from csiloc.recipes.recipe import Recipe, Runner
from csiloc.reporting.metrics import Evaluation
from csiloc.selection.dataset import Dataset
from csiloc.settings import Settings
from csiloc.survey import Survey

RECIPES: dict[str, type[Recipe]] = {"auto": Auto, "slope-ensemble": SlopeEnsemble, "cascade": Cascade, "knn": Knn}


@dataclass(eq=False)
class Training:
    """What a run made. `candidates` holds every fitted member, and `members` those that are in the model."""

    survey: Survey
    data: Dataset
    model: Model
    candidates: list[Fitted]
    members: list[Fitted]

    @cached_property
    def test(self) -> Evaluation | None:
        """The model on the test set, if the split has one."""
        return evaluate(self.model, self.survey.select(rows)) if (rows := self.data.split.test).size else None


def evaluate(model: Model, survey: Survey) -> Evaluation:
    survey.labels()
    return Evaluation(survey, model.predict(survey), int(np.isin(survey.ids, model.seen).sum()))


def train(survey: Survey, settings: Settings, runner: Runner) -> Training:
    """Split, extract, fit each member, combine."""
    started = perf_counter()
    data = Dataset.of(survey, settings.split)
    recipe = RECIPES[settings.recipe](settings)
    ensure_features(survey, data, recipe.screened_features(data.layout, data.sample(survey)), runner)
    fitted = fit_members(survey, data, recipe.members(data), runner)
    return _finish(survey, data, recipe, fitted, settings.recipe, started)


def assemble(survey: Survey, settings: Settings, members: Sequence[Fitted], runner: Runner) -> Training:
    """Mix members that are already trained, weighting and calibrating them on this survey's split."""
    started = perf_counter()
    data = Dataset.of(survey, settings.split)
    for fitted in members:
        check_fits(fitted, data)
    ensure_features(survey, data, (feature for fitted in members for feature in fitted.spec.features), runner)
    return _finish(survey, data, Recipe(settings), adopt(members, data), "assembled", started)


def fit_members(survey: Survey, data: Dataset, specs: Sequence[MemberSpec], runner: Runner) -> list[Fitted]:
    ensure_features(survey, data, (feature for spec in specs for feature in spec.needs), runner)
    return runner.fit(specs, data)


def ensure_features(survey: Survey, data: Dataset, features: Iterable[Feature], runner: Runner) -> None:
    if missing := [feature for feature in distinct(features) if feature.name not in data.features]:
        runner.extract(survey, data, missing)


def _finish(survey: Survey, data: Dataset, recipe: Recipe, fitted: list[Fitted], name: str, started: float) -> Training:
    model, kept = combine(recipe, fitted, data)
    model.about = {
        "recipe": name,
        "settings": recipe.settings.model_dump(mode="json"),
        "split": data.split.description,
        "simulated": data.simulated,
        "data_fingerprint": data.fingerprint,
        "notes": recipe.notes,
        "seconds": perf_counter() - started,
    }
    return Training(survey, data, model, fitted, kept)
