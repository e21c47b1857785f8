"""The parts of a model that classify the environment and the zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from csiloc.inference.member import Member, Samples
from csiloc.inference.posterior import Posterior

LEAST_VOTE = 1e-3
"""Added to each class's vote, so that no class is ever impossible."""
VOTING_CANDIDATES = 16


@dataclass(eq=False)
class Classifier:
    """A weighted mean of votes for each class.

    weights: one for each member, and a last one for the vote of the position, where that has one.
    sharpness: the power that makes the votes calibrated probabilities (Guo et al., 2017); None leaves them as they are.
    confident: the probability from which the class is reliable.
    """

    members: list[Member]
    weights: np.ndarray
    sharpness: float | None
    confident: float

    def probabilities(self, samples: Samples, *further: np.ndarray) -> np.ndarray:
        return self.pooled([*(samples.prediction(member).estimate for member in self.members), *further])

    def pooled(self, votes: Sequence[np.ndarray]) -> np.ndarray:
        mean = np.einsum("m,mnc->nc", self.weights, votes).clip(0, 1)
        if self.sharpness is None:
            return np.asarray(mean)
        sharpened = (mean + LEAST_VOTE) ** self.sharpness
        return np.asarray(sharpened / sharpened.sum(1, keepdims=True))


@dataclass(eq=False)
class ZoneMap:
    """Surveyed places, and (places, zones) the share of each one's samples that lie in each zone."""

    places: np.ndarray
    shares: np.ndarray

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.places)

    def votes(self, posterior: Posterior) -> np.ndarray:
        """Each candidate position votes for the zone of the nearest surveyed place."""
        likeliest = posterior.top(VOTING_CANDIDATES)
        return np.asarray((likeliest.weights[:, None] @ self.shares[self._tree.query(likeliest.points)[1]])[:, 0])
