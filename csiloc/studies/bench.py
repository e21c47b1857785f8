"""What every study works with: a survey, its split, and a runner that fits members."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from csiloc.ensemble.mixing import Mixer
from csiloc.errors import CsilocError
from csiloc.estimators.base import Belief, distance
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.papers import Cascade, SlopeEnsemble
from csiloc.recipes.recipe import Runner
from csiloc.recipes.training import fit_members
from csiloc.selection.dataset import Dataset
from csiloc.settings import MemberSettings, MixingRule, Settings
from csiloc.survey import Survey, content_ids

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
        data = Dataset.of(self.survey, self.settings.split)
        self.remarks.append(f"Split: {data.split.description}.")
        return data

    @cached_property
    def _heard(self) -> np.ndarray:
        return np.asarray(self.data.ids != content_ids(np.zeros_like(self.survey.channels(slice(0, 1))))[0])

    def test_rows(self, site: str | None) -> np.ndarray:
        """The test samples of one environment, or of all, but for those in which nothing was heard."""
        rows = self.data.split.test[self._heard[self.data.split.test]]
        return rows if site is None else rows[self.data.environment[rows] == self.data.sites.index(site)]

    @cached_property
    def sites(self) -> list[str]:
        """Those that have test samples. Studies of position locate in each apart."""
        sites = [site for site in self.data.sites if self.test_rows(site).size]
        self.need(sites, "test samples that are not all zeros")
        if len(self.data.sites) > 1:
            self.remarks.append("The true environment is given.")
        return sites

    def fit(self, groups: Mapping[Key, Sequence[MemberSpec]]) -> dict[Key, list[Fitted]]:
        """Fit all the groups' members in one go, so that the survey is read once and the cores stay busy."""
        specs = [spec for group in groups.values() for spec in group]
        fitted = iter(fit_members(self.survey, self.data, specs, self.runner))
        return {key: [next(fitted) for _ in group] for key, group in groups.items()}

    def networks(self, members: Sequence[MemberSettings], differences: bool | None = None) -> list[MemberSpec]:
        """The specs that `slope-ensemble` gives these members, so that a runner can reuse what that recipe trained."""
        settings = self.settings
        changes = {
            "slope_ensemble": settings.slope_ensemble.model_copy(update={"members": tuple(members)}),
            "slopes": settings.slopes.model_copy(update={} if differences is None else {"differences": differences}),
        }
        specs = SlopeEnsemble(settings.model_copy(update=changes)).members(self.data)
        prefix = "ndr " if differences is False else ""
        return [replace(spec, name=prefix + spec.name) for spec in specs if spec.site in self.sites]

    def first_network(self, augmentation: float = 0.0, differences: bool | None = None) -> list[MemberSpec]:
        """The ensemble's first member, by default the paper's network."""
        first = self.settings.slope_ensemble.members[0]
        return self.networks([first.model_copy(update={"augmentation": augmentation})], differences)

    def matchers(self, site: str | None) -> dict[str, MemberSpec]:
        """The `cascade` recipe's candidates for one stage, by feature combination."""
        self.need(self.survey.shape[3] > 1, "a frequency axis, and the survey has one subcarrier")
        specs = Cascade(self.settings).members(self.data)
        return {spec.name.removeprefix("knn "): spec for spec in specs if spec.site == site}

    def believe(self, fitted: Fitted) -> Belief:
        """A member's belief about the test samples of its environment."""
        blocks = self.data.blocks(fitted.spec.features, self.test_rows(fitted.spec.site))
        return fitted.member.learner.believe(blocks)

    def mixer(self, members: Sequence[Fitted], rule: MixingRule | None) -> Mixer:
        """Weighs one site's members on validation data, which without a `rule` also chooses one."""
        rows, chooses = members[0].held_rows, members[0].chooses(self.data)
        beliefs = [fitted.belief[chooses] for fitted in members]
        return Mixer.fit(beliefs, self.data.position[rows[chooses]], rule, self.settings.slope_ensemble.power)

    def truth(self, site: str | None) -> np.ndarray:
        return self.data.targets(site, self.test_rows(site))

    def errors(self, members: Sequence[Fitted]) -> np.ndarray:
        """The test errors in all environments, each one's members mixed as the settings ask."""
        rule, errors = self.settings.slope_ensemble.mixing, []
        for site in self.sites:
            own = [fitted for fitted in members if fitted.spec.site == site]
            mixer = self.mixer(own, None if rule == "best" else rule)
            errors.append(distance(mixer.combine([self.believe(fitted) for fitted in own])[0], self.truth(site)))
        return np.concatenate(errors)
