"""Quick fits on validation data that say which features suit a task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from csiloc.estimators.base import Estimator, distance
from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.neighbours.matcher import Matcher
from csiloc.features.base import Feature
from csiloc.parallel import map_threads
from csiloc.selection.dataset import Dataset, Task

MOST_REFERENCES, MOST_QUERIES = 4000, 600
"""Enough to rank families that differ by a tenth, in about a second each."""
MOST_FAMILIES = 3
VALIDATION_FOLDS = 2
HARMLESS, CLOSE = 1.02, 1.1
"""A further family joins the matcher if the error grows by no more than the first factor, and the regressor if its
own error is within the second of the best."""


@dataclass(frozen=True, eq=False)
class Family:
    """A feature that competes.

    uses_phase: whether a change of cable or a card's reset can spoil it.
    uses_level: whether a change of gain, or a lost array, can spoil the values of the arrays that remain.
    """

    name: str
    feature: Feature
    uses_phase: bool = False
    uses_level: bool = False


class Screening:
    """Scores every family on a sample of one task's rows. With `half`, only that half of the parts is scored on.

    matching: family name to the error of a matcher, which is what counts beside surveyed points.
    regression: the same for a smooth regressor, which is what counts away from them.
    """

    def __init__(self, data: Dataset, task: Task, families: list[Family], half: int | None = None) -> None:
        self.data, self.task, self.families = data, task, families
        rng, rows = np.random.default_rng(0), data.rows(task)
        fold = data.split.fold[rows]
        if half is None:
            held = np.isin(fold, np.unique(fold)[:-1][:VALIDATION_FOLDS])
        else:
            held = data.split.part[rows] % 2 == half
            held &= np.isin(fold, np.unique(fold[held])[: 2 * VALIDATION_FOLDS])
        self.references = np.sort(rng.permutation(rows[~held])[:MOST_REFERENCES])
        self.queries = np.sort(rng.permutation(rows[held])[:MOST_QUERIES])
        self._joint: dict[tuple[Family, ...], float] = {}
        scores = map_threads(self._score, families)
        self.matching = {family.name: score[0] for family, score in zip(families, scores, strict=True)}
        self.regression = {family.name: score[1] for family, score in zip(families, scores, strict=True)}

    def matcher(self) -> Matcher:
        classes = self.task.classifies
        return Matcher(self.data.layout.shape[0], components=32 if classes else 96, classes=classes)

    def _score(self, family: Family) -> tuple[float, float]:
        regressor = KernelRidge(components=64, centres=400, classes=self.task.classifies)
        return self.matching_error([family]), self._error(regressor, [family])

    def matching_error(self, families: Sequence[Family]) -> float:
        if (key := tuple(families)) not in self._joint:
            self._joint[key] = self._error(self.matcher(), families)
        return self._joint[key]

    def _error(self, estimator: Estimator, families: Sequence[Family]) -> float:
        """The share classified wrongly; or the squared mean root error, which a few gross errors do not decide."""
        data, features, known = self.data, tuple(family.feature for family in families), self.references
        estimator.fit(data.blocks(features, known), data.targets(self.task, known), data.context(known))
        estimate = estimator.predict(data.blocks(features, self.queries)).estimate
        true = data.targets(self.task, self.queries)
        if self.task.classifies:
            return float((estimate.argmax(1) != true.argmax(1)).mean() + 1e-3 * distance(estimate, true).mean())
        return float(np.sqrt(distance(estimate, true)).mean() ** 2)

    def matching_set(self, among: Sequence[Family]) -> list[Family]:
        """The best family, and those of the next best that raise the matcher's error by no more than `HARMLESS`."""
        chosen = (ranked := sorted(among, key=lambda family: self.matching_error([family])))[:1]
        for family in ranked[1 : 1 + MOST_FAMILIES]:
            if len(chosen) < MOST_FAMILIES and self.matching_error([*chosen, family]) <= HARMLESS * self.matching_error(
                chosen
            ):
                chosen = [*chosen, family]
        return chosen

    def regression_set(self, among: Sequence[Family]) -> list[Family]:
        ranked = sorted(among, key=lambda family: self.regression[family.name])
        return [each for each in ranked[:2] if self.regression[each.name] <= CLOSE * self.regression[ranked[0].name]]
