"""A whole localizer: raw channels in, positions out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np

from csiloc.features.cache import FeatureCache
from csiloc.inference.site import Member, Site
from csiloc.layout import Layout
from csiloc.parallel import cores, map_threads
from csiloc.persistence.storage import Stored
from csiloc.survey import Survey

AXES = ("x", "y", "z")
FEWEST_ROWS = 128
ROUTER_MAJORITY = 0.6
"""A position is unreliable when its environment got less of the vote than this."""


@dataclass(eq=False)
class Model(Stored):
    """Names the environment if there are several, then lets that environment's site locate.

    environments: their names, or none. `sites` is keyed by these, or by "" alone.
    router: members whose votes name the environment.
    calibration: the factor that makes the radius hold the true position 90% of the time.
    seen: the ids of every sample that trained, chose, weighted or calibrated any part.
    about: plain values that describe the training run.
    """

    layout: Layout
    environments: list[str]
    router: list[Member]
    sites: dict[str, Site]
    calibration: float
    seen: np.ndarray
    about: dict[str, Any] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[str, ...]:
        return AXES[: max((site.extent.shape[1] for site in self.sites.values()), default=0)]

    def predict(self, survey: Survey) -> dict[str, np.ndarray]:
        """The columns of the prediction table. An unusable sample has NaN for its position and radius."""
        self.layout.check(survey)
        # Small channels would make one block, and leave the other cores idle.
        parts = survey.blocks(most=max(FEWEST_ROWS, ceil(len(survey) / cores())))
        blocks = map_threads(lambda rows: self._predict(self.layout.channels(survey, rows)), parts, "Locating")
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _predict(self, channels: np.ndarray) -> dict[str, np.ndarray]:
        count = len(channels)
        usable = usable_samples(channels)
        cache = FeatureCache(channels if usable.all() else np.where(usable[:, None, None, None], channels, 0))
        position, radius = np.full((count, len(self.axes)), np.nan), np.full(count, np.nan)
        names = np.array(self.environments or [""], object)
        named, reliable = np.zeros(count, int), usable.copy()
        if self.router:
            votes = np.mean([member.believe(cache).estimate for member in self.router], 0)
            named = votes.argmax(1)
            reliable &= votes.max(1) >= ROUTER_MAJORITY
        for number in np.unique(named[usable]) if self.sites else ():
            site, here = self.sites[names[number]], usable & (named == number)
            position[here], scale, familiar = site.predict(cache.select(here))
            radius[here] = np.minimum(self.calibration * scale, site.diagonal)
            reliable[here] &= familiar & (radius[here] <= site.gross)
        columns = dict(zip(self.axes, position.T, strict=True)) | {"radius": radius, "reliable": reliable}
        if self.environments:
            columns["environment"] = np.where(usable, names[named], "")
        return columns


def usable_samples(channels: np.ndarray) -> np.ndarray:
    """(samples,) false where a value is not finite, or nothing was heard."""
    flat = channels.reshape(len(channels), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        energy = np.vecdot(flat, flat).real
    return np.asarray(np.isfinite(energy) & (energy > 0))


def positions(columns: Mapping[str, Any]) -> np.ndarray:
    """(samples, axes), from a table of predictions."""
    return np.column_stack([columns[axis] for axis in AXES if axis in columns])
