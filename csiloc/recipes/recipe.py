"""What a recipe is, and what runs one."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from csiloc.features.base import Feature
from csiloc.features.slopes import Slopes
from csiloc.layout import Layout
from csiloc.models.mixing import Combiner, Mixer
from csiloc.recipes.dataset import Dataset
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.settings import Settings
from csiloc.survey import Survey


class Runner(Protocol):
    """Maps the two heavy steps over cores or machines."""

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        """Put these features in `data.features`, by `extract_block` over the survey's blocks."""

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        """`fit_member` for each spec, in order, with `threads_per_member` threads."""


class Recipe:
    """A list of member specs, and a step that combines the fitted members.

    `notes` collects plain values that say what was chosen and why, for the report.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.notes: dict[str, Any] = {}

    def screened_features(self, layout: Layout) -> list[Feature]:
        """Features that `members` needs to see before it decides."""
        return []

    def members(self, data: Dataset) -> list[MemberSpec]:
        raise NotImplementedError

    def keep(self, candidates: list[Fitted], data: Dataset) -> list[Fitted]:
        """Those of one site's members, or of the router's, that go into the model."""
        return candidates

    def combiner(self, members: list[Fitted], chooses: np.ndarray, true: np.ndarray) -> Combiner:
        """Learn to combine one site's members from the held-out predictions under the mask `chooses`."""
        options = self.settings.slope_ensemble
        rule = None if options.mixing == "best" else options.mixing
        return Mixer.fit([fitted.belief[chooses] for fitted in members], true, rule, options.power)

    def slopes(self, layout: Layout) -> Slopes:
        return Slopes(layout.grid, **self.settings.slopes.model_dump())
