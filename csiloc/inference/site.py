"""The part of a model that locates within one environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csiloc.ensemble.mixing import Combiner, spread
from csiloc.estimators.base import Belief, Learner, distance
from csiloc.features.base import Feature
from csiloc.features.cache import FeatureCache
from csiloc.persistence.storage import Stored
from csiloc.uncertainty.confidence import ErrorScale, Guard

SHORTCUT_LOSS = 1.02
SHORTCUT_SHARES = (0.95, 0.9, 0.8, 0.6, 0.4)
SHORTCUT_EVIDENCE = 40


@dataclass(eq=False)
class Member(Stored):
    """A learner, and the features that it takes."""

    name: str
    features: tuple[Feature, ...]
    learner: Learner

    def believe(self, cache: FeatureCache) -> Belief:
        return self.learner.believe(cache.blocks(self.features))


@dataclass(eq=False)
class Shortcut(Stored):
    """Lets the best member answer alone where its doubt is at most `limit`, which spares the others' time."""

    limit: float
    scale: ErrorScale

    @classmethod
    def fit(cls, lead: Belief, combined: np.ndarray, true: np.ndarray, ordinary: np.ndarray) -> "Shortcut | None":
        """The widest limit within which held-out samples lose next to nothing, if there is one."""
        alone, together = distance(lead.estimate, true), distance(combined, true)
        for limit in np.quantile(lead.doubt[ordinary], SHORTCUT_SHARES).tolist():
            sure = lead.doubt < limit
            if sure.sum() >= SHORTCUT_EVIDENCE and alone[sure].mean() <= SHORTCUT_LOSS * together[sure].mean():
                return cls(limit, ErrorScale.fit(cls.signs(lead[sure]), alone[sure]))
        return None

    @staticmethod
    def signs(lead: Belief) -> np.ndarray:
        return np.log(np.column_stack([lead.doubt, spread(lead, lead.estimate) + 1e-3]))


@dataclass(eq=False)
class Site(Stored):
    """Members, the way to combine them, and the limits of trust.

    lead: the index of the member that validated best.
    extent: (2, axes), the corners of the surveyed box.
    gross: the radius past which a position is unreliable.
    """

    members: list[Member]
    lead: int
    combiner: Combiner
    scale: ErrorScale
    extent: np.ndarray
    shortcut: Shortcut | None = None
    guard: Guard | None = None
    guard_features: tuple[Feature, ...] = ()
    gross: float = np.inf

    @cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm(self.extent[1] - self.extent[0]))

    def locate(self, beliefs: Sequence[Belief]) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and radii before calibration, from every member's belief."""
        lead = beliefs[self.lead]
        return self._settle(lead, [belief[self._unsure(lead)] for belief in beliefs])

    def predict(self, cache: FeatureCache) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same from channels, and whether each is like the surveyed ones."""
        leader = self.members[self.lead]
        lead = leader.believe(cache)
        familiar = np.ones(len(lead.doubt), bool)
        if self.guard:
            familiar = self.guard.admits(cache.blocks(self.guard_features), lead)
        beliefs = []
        if (unsure := self._unsure(lead)).any():
            rest = cache.select(unsure)
            beliefs = [lead[unsure] if member is leader else member.believe(rest) for member in self.members]
        return *self._settle(lead, beliefs), familiar

    def _unsure(self, lead: Belief) -> np.ndarray:
        return lead.doubt >= (self.shortcut.limit if self.shortcut else 0)

    def _settle(self, lead: Belief, beliefs: Sequence[Belief]) -> tuple[np.ndarray, np.ndarray]:
        """`beliefs` are those of the samples that the lead is unsure of."""
        estimate = lead.estimate.astype(float)
        scale = self.shortcut.scale.predict(Shortcut.signs(lead)) if self.shortcut else np.empty(len(estimate))
        if (unsure := self._unsure(lead)).any():
            estimate[unsure], signs = self.combiner.combine(beliefs)
            scale[unsure] = self.scale.predict(signs)
        return estimate, scale
