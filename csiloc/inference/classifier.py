"""The parts of a model that classify the environment and the zone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from csiloc.inference.member import Member, Samples
from csiloc.inference.posterior import Posterior

LEAST_VOTE = 1e-3
"""Added to each class's vote, so that no class is ever impossible."""
VOTING_CANDIDATES = 16
MOST_PAIRS = 2**17
"""Up to this many, measuring every distance takes far less time than importing a tree does."""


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
        """None in an export, which does without SciPy."""
        return import_module("scipy.spatial").KDTree(self.places) if find_spec("scipy") else None

    @cached_property
    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        places = self.places - self.places[0]
        return places.T.copy(), np.vecdot(places, places) / 2

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        if (pairs := points[..., 0].size * len(self.places)) > MOST_PAIRS and self._tree:
            return np.asarray(self._tree.query(points)[1])
        places, halved_squares = self._centred
        parts = np.array_split(points - self.places[0], min(1 + pairs // MOST_PAIRS, len(points)))
        return np.concatenate([(halved_squares - part @ places).argmin(-1) for part in parts])

    def votes(self, posterior: Posterior) -> np.ndarray:
        """Each candidate position votes for the zone of the nearest surveyed place."""
        likeliest = posterior.top(VOTING_CANDIDATES)
        return np.asarray((likeliest.weights[:, None] @ self.shares[self._nearest(likeliest.points)])[:, 0])
