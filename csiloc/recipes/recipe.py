"""What a recipe is, and what runs one."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from csiloc.ensemble.mixing import Combiner, Mixer
from csiloc.features.base import Feature
from csiloc.features.slopes import Slopes
from csiloc.layout import Layout
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.selection.dataset import Dataset
from csiloc.settings import Settings
from csiloc.survey import Survey


class Runner(Protocol):
    """Maps the two heavy steps over cores or machines."""

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        """Put these features in `data.features`, by `extract_block` over the survey's blocks."""

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        """`fit_member` for each spec, in order, with `threads_per_member` threads."""


def stages(data: Dataset) -> list[str | None]:
    """None for the router, if one is needed, and then each site."""
    return [None, *data.sites] if len(data.sites) > 1 else [*data.sites]


class Recipe:
    """A list of member specs, and a step that combines the fitted members.

    `notes` collects plain values that say what was chosen and why, for the report.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.notes: dict[str, Any] = {}

    def screened_features(self, layout: Layout, channels: np.ndarray) -> list[Feature]:
        """Features that `members` needs to see before it decides, given a few training samples."""
        return []

    def members(self, data: Dataset) -> list[MemberSpec]:
        raise NotImplementedError

    def keep(self, candidates: list[Fitted], data: Dataset) -> list[Fitted]:
        """Those of one site's members, or of the router's, that go into the model."""
        return candidates

    def combiner(self, members: list[Fitted], data: Dataset) -> Combiner:
        """Learn to combine one site's members from their held-out predictions."""
        options, chooses = self.settings.slope_ensemble, members[0].chooses(data)
        true = data.position[members[0].held_rows[chooses]]
        rule = None if options.mixing == "best" else options.mixing
        return Mixer.fit([fitted.belief[chooses] for fitted in members], true, rule, options.power)

    def guard_features(self, members: list[Fitted]) -> tuple[Feature, ...]:
        """Those in which a channel from elsewhere should stand out."""
        return members[0].spec.features

    def slopes(self, layout: Layout) -> Slopes:
        return Slopes(layout.grid, **self.settings.slopes.model_dump())
