"""What every study works with: a survey, its split, and a runner that fits members."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from csiloc.ensemble.mixing import Mixer
from csiloc.errors import CsilocError
from csiloc.estimators.base import Prediction, distance
from csiloc.recipes import papers
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.stage import Runner, Workspace
from csiloc.selection.dataset import Dataset, Task, locating
from csiloc.selection.splits import is_silent
from csiloc.settings import MemberSettings, MixingRule, Settings
from csiloc.survey import Survey

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class Bench:
    """`remarks` collects the sentences that go under the figure."""

    study: str
    survey: Survey
    settings: Settings
    runner: Runner
    remarks: list[str] = field(default_factory=list)

    def need(self, met: object, what: str) -> None:
        if not met:
            raise CsilocError(f"The study '{self.study}' needs {what}.")

    @cached_property
    def data(self) -> Dataset:
        self.need(self.settings.split.kind != "none", "a test set, and the split 'none' holds back none")
        self.need(self.survey.position is not None, "positions")
        data = Dataset.of(self.survey, self.settings.split.as_in_papers())
        self.remarks.append(f"Split: {data.split.description}.")
        return data

    def test_rows(self, task: Task) -> np.ndarray:
        """The test samples of one environment, or of all, but for those in which nothing was heard."""
        rows = self.data.split.test[~is_silent(self.survey)[self.data.split.test]]
        return rows if task.classifies else rows[self.data.environment[rows] == self.data.sites.index(task.environment)]

    @cached_property
    def sites(self) -> list[str]:
        """Those that have test samples. Studies of position locate in each apart."""
        sites = [site for site in self.data.sites if self.test_rows(locating(site)).size]
        self.need(sites, "test samples that are not all zeros")
        if len(self.data.sites) > 1:
            self.remarks.append("The true environment is given.")
        return sites

    def fit(self, groups: Mapping[Key, Sequence[MemberSpec]]) -> dict[Key, list[Fitted]]:
        """Fit all the groups' members in one go, so that the survey is read once and the cores stay busy."""
        specs = [spec for group in groups.values() for spec in group]
        fitted = iter(Workspace(self.survey, self.data, self.settings, self.runner).fit(specs))
        return {key: [next(fitted) for _ in group] for key, group in groups.items()}

    def networks(self, members: Sequence[MemberSettings], differences: bool | None = None) -> list[MemberSpec]:
        """The specs that `slope-ensemble` gives these members, so that a runner can reuse what that recipe trained."""
        self.need(self.survey.csi is not None, "channels, and the survey has signal strengths only")
        settings = self.settings
        changes = {
            "slope_ensemble": settings.slope_ensemble.model_copy(update={"members": tuple(members)}),
            "slopes": settings.slopes.model_copy(update={} if differences is None else {"differences": differences}),
        }
        changed = settings.model_copy(update=changes)
        specs = [spec for site in self.sites for spec in papers.networks(changed, self.data, locating(site))]
        prefix = "ndr " if differences is False else ""
        return [replace(spec, name=prefix + spec.name) for spec in specs]

    def first_network(self, augmentation: float = 0.0, differences: bool | None = None) -> list[MemberSpec]:
        """The ensemble's first member, by default the paper's network."""
        first = self.settings.slope_ensemble.members[0]
        return self.networks([first.model_copy(update={"augmentation": augmentation})], differences)

    def matchers(self, task: Task) -> dict[str, MemberSpec]:
        """The `cascade` recipe's candidates for one stage, by feature combination."""
        self.need(self.survey.shape[3] != 1, "a frequency axis, and the survey has one subcarrier")
        return papers.hybrid_knns(self.settings, self.data, task)

    def predict(self, fitted: Fitted) -> Prediction:
        """A member's prediction of the test samples of its environment."""
        blocks = self.data.blocks(fitted.spec.features, self.test_rows(fitted.spec.task))
        return fitted.member.estimator.predict(blocks)

    def mixer(self, members: Sequence[Fitted], rule: MixingRule | None) -> Mixer:
        """Weighs one site's members on validation data, which without a `rule` also chooses one."""
        true = self.data.targets(members[0].spec.task, members[0].held_rows)
        return Mixer.fit([fitted.prediction for fitted in members], true, rule, self.settings.slope_ensemble.power)

    def truth(self, task: Task) -> np.ndarray:
        return self.data.targets(task, self.test_rows(task))

    def errors(self, members: Sequence[Fitted]) -> np.ndarray:
        """The test errors in all environments, each one's members mixed as the settings ask."""
        rule, errors = self.settings.slope_ensemble.mixing, []
        for task in map(locating, self.sites):
            own = [fitted for fitted in members if fitted.spec.task == task]
            mixer = self.mixer(own, None if rule == "best" else rule)
            errors.append(distance(mixer.combine([self.predict(fitted) for fitted in own]).estimate, self.truth(task)))
        return np.concatenate(errors)
