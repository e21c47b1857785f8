"""A whole localizer: raw channels in, positions out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from csiloc.features.base import Feature
from csiloc.layout import Layout
from csiloc.models.base import Belief, Learner
from csiloc.models.confidence import ErrorScale, Guard
from csiloc.models.mixing import Combiner
from csiloc.parallel import map_threads
from csiloc.storage import Stored
from csiloc.survey import Survey

AXES = ("x", "y", "z")
ROUTER_MAJORITY = 0.6
"""A position is unreliable when its environment got less of the vote than this."""


class FeatureCache:
    """Computes each feature of some channels once, when it is first asked for."""

    def __init__(self, channels: np.ndarray) -> None:
        self.channels = channels
        self.values: dict[str, np.ndarray] = {}

    def blocks(self, features: tuple[Feature, ...], rows: np.ndarray | slice) -> list[np.ndarray]:
        for feature in features:
            if feature.name not in self.values:
                self.values[feature.name] = feature.transform(self.channels)
        return [self.values[feature.name][rows] for feature in features]


@dataclass(eq=False)
class Member(Stored):
    """A learner, and the features that it takes."""

    name: str
    features: tuple[Feature, ...]
    learner: Learner


@dataclass(eq=False)
class Site(Stored):
    """Locates within one environment.

    extent: (2, axes), the corners of the surveyed box.
    gross: the radius past which a position is unreliable.
    """

    members: list[Member]
    combiner: Combiner
    scale: ErrorScale
    extent: np.ndarray
    guard: Guard | None = None
    guard_features: tuple[Feature, ...] = ()
    gross: float = np.inf

    @cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm(self.extent[1] - self.extent[0]))

    def locate(self, beliefs: list[Belief]) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and radii before calibration."""
        estimate, signs = self.combiner.combine(beliefs)
        return estimate, self.scale.predict(signs)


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
        blocks = map_threads(
            lambda rows: self._predict(self.layout.channels(survey, rows)), survey.blocks(), "Locating"
        )
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _predict(self, channels: np.ndarray) -> dict[str, np.ndarray]:
        count = len(channels)
        usable = usable_samples(channels)
        cache = FeatureCache(channels if usable.all() else np.where(usable[:, None, None, None], channels, 0))
        position, radius = np.full((count, len(self.axes)), np.nan), np.full(count, np.nan)
        names = np.array(self.environments or [""], object)
        named, reliable = np.zeros(count, int), usable.copy()
        if self.router:
            votes = np.mean([_believe(member, cache, slice(None)).estimate for member in self.router], 0)
            named = votes.argmax(1)
            reliable &= votes.max(1) >= ROUTER_MAJORITY
        for number in np.unique(named[usable]) if self.sites else ():
            site, here = self.sites[names[number]], usable & (named == number)
            rows = slice(None) if here.all() else here
            position[rows], scale = site.locate([_believe(member, cache, rows) for member in site.members])
            radius[rows] = np.minimum(self.calibration * scale, site.diagonal)
            reliable[rows] &= radius[rows] <= site.gross
            if site.guard:
                reliable[rows] &= site.guard.strangeness(cache.blocks(site.guard_features, rows)) <= site.guard.limit
        columns = dict(zip(self.axes, position.T, strict=True)) | {"radius": radius, "reliable": reliable}
        if self.environments:
            columns["environment"] = np.where(usable, names[named], "")
        return columns


def _believe(member: Member, cache: FeatureCache, rows: np.ndarray | slice) -> Belief:
    return member.learner.believe(cache.blocks(member.features, rows))


def usable_samples(channels: np.ndarray) -> np.ndarray:
    """(samples,) false where a value is not finite, or nothing was heard."""
    with np.errstate(over="ignore", invalid="ignore"):
        energy = np.einsum("namk,namk->n", channels.real, channels.real)
        if np.iscomplexobj(channels):
            energy += np.einsum("namk,namk->n", channels.imag, channels.imag)
    return np.asarray(np.isfinite(energy) & (energy > 0))


def positions(columns: Mapping[str, Any]) -> np.ndarray:
    """(samples, axes), from a table of predictions."""
    return np.column_stack([columns[axis] for axis in AXES if axis in columns])
