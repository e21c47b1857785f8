"""What a recipe is: for each task, the members to fit and the way to combine them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from csiloc.ensemble.combiner import Combiner
from csiloc.estimators.base import Prediction
from csiloc.features.base import Feature, distinct
from csiloc.recipes.members import Fitted, MemberSpec, score, validation_metrics
from csiloc.selection.dataset import Dataset, Task
from csiloc.selection.folds import Case
from csiloc.settings import Settings
from csiloc.survey import Survey

IMPORTANCE = np.array([0.87, 0.1, 0.03, 0.2, 0.06, 0.04])
"""The weight of each `Case` in what a combiner learns: roughly how often a deployed model meets it."""
OUTDATED_IMPORTANCE = 0.25
"""The outdated rows' total weight over the others': enough to learn where the newest visit did not go."""


class Runner(Protocol):
    """Maps the two heavy steps over cores or machines."""

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        """Put these features in `data.features`, by `extract_block` over the survey's blocks."""

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        """`fit_member` for each spec, in order, with `threads_per_member` threads."""


@dataclass(eq=False)
class Workspace:
    """What a recipe plans from."""

    survey: Survey
    data: Dataset
    settings: Settings
    runner: Runner

    @cached_property
    def channels(self) -> np.ndarray:
        """Those of a few training samples, to suit features to."""
        return self.data.sample(self.survey)

    def extract(self, features: Iterable[Feature]) -> None:
        """Make sure that `data` has these features. Each call that lacks one reads the whole survey."""
        if missing := [feature for feature in distinct(features) if feature.name not in self.data.features]:
            self.runner.extract(self.survey, self.data, missing)

    def fit(self, specs: Sequence[MemberSpec]) -> list[Fitted]:
        self.extract(feature for spec in specs for feature in spec.needs)
        return self.runner.fit(specs, self.data) if specs else []


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """The held-out predictions of one task's members, which all hold out the same rows.

    without: a part of the split that is left out, so that it can be scored with the choices made here.
    """

    data: Dataset
    members: list[Fitted]
    without: int | None = None

    @property
    def task(self) -> Task:
        return self.members[0].spec.task

    @cached_property
    def _mask(self) -> np.ndarray:
        return np.asarray(self.data.split.part[self.members[0].held_rows] != self.without)

    @cached_property
    def rows(self) -> np.ndarray:
        return np.asarray(self.members[0].held_rows[self._mask])

    @cached_property
    def case(self) -> np.ndarray:
        return np.asarray(self.members[0].case[self._mask])

    @cached_property
    def predictions(self) -> list[Prediction]:
        return [fitted.prediction[self._mask] for fitted in self.members]

    @cached_property
    def true(self) -> np.ndarray:
        return self.data.targets(self.task, self.rows)

    @cached_property
    def importance(self) -> np.ndarray:
        """A weight for each prediction, so that each case counts as `IMPORTANCE` says."""
        current = self.data.current(self.rows)
        weight = np.where(current, 1, min(OUTDATED_IMPORTANCE * current.sum() / max((~current).sum(), 1), 1))
        return np.asarray(IMPORTANCE[self.case] * weight / np.bincount(self.case, weight)[self.case])

    @cached_property
    def units(self) -> int:
        """The independent evidence. A group's samples are alike, but one of many places says more than one place."""
        split = self.data.split
        return int(np.sqrt(len(np.unique(split.unit[self.rows])) * len(np.unique(split.place[self.rows]))))

    @cached_property
    def scores(self) -> list[float]:
        """Each member's, on the ordinary case. Lower is better."""
        ordinary = self.case == Case.ORDINARY
        ordinary[ordinary] = self.data.current(self.rows[ordinary])
        true = self.true[ordinary]
        return [score(validation_metrics(each.estimate[ordinary], true, self.task)) for each in self.predictions]

    def only(self, members: Iterable[Fitted]) -> "OutOfFold":
        return replace(self, members=list(members))


def every_member(candidates: OutOfFold) -> OutOfFold:
    return candidates


def best_member(candidates: OutOfFold) -> OutOfFold:
    return candidates.only([candidates.members[np.argmin(candidates.scores)]])


@dataclass(eq=False)
class Stage:
    """One task of a recipe. `select` and `combine` are called once for each cross-fitted part, and once for the model.

    select: the members that go into the model.
    combine: for positions, learns to combine those. Classifiers' votes are always pooled.
    novelty: the features in which a sample from elsewhere stands out; by default the first member's.
    notes: {title: {"why": text, "rows": [{column: value}]}}, which the report shows.
    """

    task: Task
    members: list[MemberSpec]
    select: Callable[[OutOfFold], OutOfFold] = every_member
    combine: Callable[[OutOfFold], Combiner] | None = None
    novelty: tuple[Feature, ...] | None = None
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)


Recipe = Callable[[Workspace], list[Stage]]
"""Gives a stage for each of `data.tasks`. The zone's may have no members, if positions tell the zone."""
