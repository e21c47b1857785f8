"""The steps of a training run, the same for every recipe and runner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter

import numpy as np

from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.recipes import papers
from csiloc.recipes.adoption import adopt, check_fits, split_of
from csiloc.recipes.assembly import combine
from csiloc.recipes.auto.recipe import auto
from csiloc.recipes.members import Fitted
from csiloc.recipes.monitoring import fit_reference
from csiloc.recipes.recency import favouring_the_newest
from csiloc.recipes.stage import Recipe, Runner, Stage, Workspace
from csiloc.recipes.tracking import TrackedWalks, fit_tracking, tracked_walks
from csiloc.reporting.metrics import Evaluation, evaluate
from csiloc.reporting.tables import LengthUnit, unit_for
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import distances_to_survey
from csiloc.settings import Settings
from csiloc.survey import Survey

RECIPES: dict[str, Recipe] = {
    "auto": auto,
    "slope-ensemble": papers.slope_ensemble,
    "cascade": papers.cascade,
    "knn": papers.knn,
}


@dataclass(eq=False)
class Training:
    """What a run made.

    candidates: every fitted member, in the order in which the runner gave them. members: those that are in the model.
    held_rows, held_posterior: the rows that cross-validation held out, and what it made of them.
    """

    survey: Survey
    data: Dataset
    model: Model
    candidates: list[Fitted]
    members: list[Fitted]
    held_rows: np.ndarray
    held_posterior: Posterior

    @cached_property
    def validation(self) -> Evaluation:
        """The held-out rows, each predicted by members that had not learned from it, and combined without it."""
        survey, rows = self.survey.select(self.held_rows), self.held_rows
        if survey.position is not None and self.data.zones_recur[rows].mean() < 0.5:
            # Holding out a zone's only unit leaves nothing to know it by, which says nothing of the model.
            survey = replace(survey, zone=None).with_ids(survey.ids)
        split = self.data.split
        return Evaluation(
            survey,
            self.model.table(self.held_posterior),
            0,
            split.unit[rows],
            split.place[rows],
            True,
            distances_to_survey(self.data),
        )

    @cached_property
    def test(self) -> Evaluation | None:
        """The model on the test set, or in the cross-validation that stands in for one. None if there is neither."""
        split = self.data.split
        if split.cross_validated:
            return self.validation
        if not (rows := split.test).size:
            return None
        unit = split.unit[rows] if split.unit_name not in ("sample", "visit") else None
        return replace(evaluate(self.model, self.survey.select(rows)), unit=unit, place=split.place[rows])

    @cached_property
    def tracked(self) -> TrackedWalks | None:
        """The tracker on the walks among the scored rows. None if there are none."""
        return tracked_walks(self)

    @property
    def scored(self) -> tuple[np.ndarray, Evaluation]:
        """The rows that the printed figures come from, and their evaluation."""
        rows = self.data.split.test
        return (rows, self.test) if self.test and rows.size else (self.held_rows, self.validation)

    @property
    def length_unit(self) -> LengthUnit:
        """That of the verdict and the report."""
        return unit_for(self.scored[1].metrics.get("mean_error_m"))


def train(survey: Survey, settings: Settings, runner: Runner, data: Dataset | None = None) -> Training:
    """Split, unless `data` holds the split already; plan, extract, fit each member, combine."""
    started = perf_counter()
    work = Workspace(survey, data or Dataset.of(survey, settings.split), settings, runner)
    stages = RECIPES[settings.recipe](work)
    if settings.recipe == "auto":
        stages = favouring_the_newest(work, stages)
    specs = [spec for stage in stages for spec in stage.members]
    work.extract(
        [*(each for spec in specs for each in spec.needs), *(each for s in stages for each in s.novelty or ())]
    )
    # The slowest first, so that the cores finish together.
    fitted = work.fit(sorted(specs, key=lambda spec: not spec.estimator.is_slow))
    return _finish(work, stages, fitted, settings.recipe, started)


def assemble(survey: Survey, settings: Settings, members: Sequence[Fitted], runner: Runner) -> Training:
    """Mix members that are already trained, weighting and calibrating them on this survey's split."""
    started = perf_counter()
    data = Dataset.of(survey, settings.split)
    if all(fitted.unit_name is None and np.isin(fitted.trained_on, data.ids).any() for fitted in members):
        data = replace(data, split=split_of(members, data))
    for fitted in members:
        check_fits(fitted, data)
    work = Workspace(survey, data, settings, runner)
    work.extract(feature for fitted in members for feature in fitted.spec.features)
    stages = [papers.mixed_stage(task, [], settings) for task in data.tasks]
    return _finish(work, stages, adopt(members, data), "assembled", started)


def _finish(work: Workspace, stages: list[Stage], fitted: list[Fitted], name: str, started: float) -> Training:
    data, assembly = work.data, combine(stages, fitted, work.data)
    assembly.model.tracking = fit_tracking(assembly.model, work.survey, data, assembly.rows, assembly.posterior)
    available = data.split.available
    assembly.model.reference = fit_reference(work.survey.select(available), data.layout, data.split.place[available])
    assembly.model.about = {
        "recipe": name,
        "settings": work.settings.model_dump(mode="json", include=set(Settings.model_fields)),
        "reading": dict(work.survey.reading),
        "split": data.split.description,
        "simulated": data.simulated,
        "data_fingerprint": data.fingerprint,
        "notes": assembly.notes,
        "seconds": perf_counter() - started,
    }
    kept = [each for held in assembly.kept.values() for each in held.members]
    training = Training(work.survey, data, assembly.model, fitted, kept, assembly.rows, assembly.posterior)
    assembly.model.about["validation"] = training.validation.means(data.current(assembly.rows))
    return training
