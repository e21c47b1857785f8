"""Cheap trials on validation data that say which features and learners suit an environment."""

from dataclasses import dataclass

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Learner, distance
from csiloc.estimators.kernel import KernelRidge
from csiloc.estimators.neighbours.matcher import Matcher
from csiloc.features.base import Feature
from csiloc.parallel import map_threads
from csiloc.selection.dataset import Dataset

MOST_REFERENCES = 4000
MOST_QUERIES = 600
MOST_FAMILIES = 3
VALIDATION_FOLDS = 2


@dataclass(frozen=True, eq=False)
class Family:
    """A feature that competes. `uses_phase` marks those that a change of cable or a card's reset can spoil."""

    name: str
    feature: Feature
    uses_phase: bool = False


class Screening:
    """Scores every family on a sample of one site, or on naming the environment when `site` is None.

    matching: family name to the error of a matcher, which is what counts beside surveyed points.
    regression: the same for a smooth regressor, which is what counts away from them.
    """

    def __init__(self, data: Dataset, site: str | None, families: list[Family]) -> None:
        self.data, self.site, self.families = data, site, families
        rng = np.random.default_rng(0)
        self.rows = rows = data.rows(site)
        folds = np.unique(data.split.fold[rows])
        held = np.isin(data.split.fold[rows], folds[: min(VALIDATION_FOLDS, len(folds) - 1)])
        self.references = np.sort(rng.permutation(rows[~held])[:MOST_REFERENCES])
        self.queries = np.sort(rng.permutation(rows[held & ~data.split.calibrates[rows]])[:MOST_QUERIES])
        self.places = int(floor.cells(data.position[rows]).max()) + 1
        scores = map_threads(self._score, families)
        self.matching = {family.name: score[0] for family, score in zip(families, scores, strict=True)}
        self.regression = {family.name: score[1] for family, score in zip(families, scores, strict=True)}

    def matcher(self) -> Matcher:
        return Matcher(self.data.layout.shape[0], components=32 if self.site is None else 96, classes=self.site is None)

    def _score(self, family: Family) -> tuple[float, float]:
        regressor = KernelRidge(components=64, centres=400, classes=self.site is None)
        return self.error(self.matcher(), [family]), self.error(regressor, [family])

    def error(self, learner: Learner, families: list[Family]) -> float:
        """The share named wrongly; or the squared mean root error, which a few gross errors do not decide."""
        data, features = self.data, tuple(family.feature for family in families)
        learner.fit(data.blocks(features, self.references), data.targets(self.site, self.references))
        estimate = learner.believe(data.blocks(features, self.queries)).estimate
        true = data.targets(self.site, self.queries)
        if self.site is None:
            return float((estimate.argmax(1) != true.argmax(1)).mean() + 1e-3 * distance(estimate, true).mean())
        return float(np.sqrt(distance(estimate, true)).mean() ** 2)

    def ranked(self, scores: dict[str, float]) -> list[Family]:
        return sorted(self.families, key=lambda family: scores[family.name])

    def matching_team(self) -> list[Family]:
        """The best family, and the next best for as long as they do no harm."""
        first, *others = self.ranked(self.matching)
        team, error = [first], self.matching[first.name]
        for family in others[:MOST_FAMILIES]:
            if len(team) < MOST_FAMILIES and (joint := self.error(self.matcher(), [*team, family])) <= 1.02 * error:
                team, error = [*team, family], joint
        return team

    def regression_team(self) -> list[Family]:
        first, *others = self.ranked(self.regression)
        return [
            first,
            *(other for other in others[:1] if self.regression[other.name] <= 1.1 * self.regression[first.name]),
        ]
