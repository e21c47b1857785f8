"""The part of a model that locates within one environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csiloc.ensemble.combiner import Candidates, Combiner
from csiloc.estimators.base import Prediction
from csiloc.inference.classifier import ZoneMap
from csiloc.inference.member import Member, Samples
from csiloc.inference.posterior import Posterior
from csiloc.uncertainty.conformal import ErrorScale
from csiloc.uncertainty.novelty import NoveltyDetector


@dataclass(eq=False)
class EarlyExit:
    """Lets the best member answer alone where its uncertainty is below `limit`, which spares the others' time."""

    limit: float
    scale: ErrorScale

    @staticmethod
    def scores(lead: Prediction) -> np.ndarray:
        return np.log([lead.uncertainty, lead.spread(lead.estimate) + 1e-3]).T


@dataclass(eq=False)
class Site:
    """Members, the way to combine them, and the limits of trust.

    lead: the index of the member that validated best.
    extent: (2, axes), the corners of the surveyed box.
    origin: the point from which the members measure positions.
    useful_radius: the radius past which a position is unreliable.
    places: (count, axes), enough of the surveyed positions to draw the floor.
    """

    members: list[Member]
    lead: int
    combiner: Combiner
    scale: ErrorScale
    extent: np.ndarray
    origin: np.ndarray
    early_exit: EarlyExit | None = None
    novelty: NoveltyDetector | None = None
    useful_radius: float = 0.0
    zone_map: ZoneMap | None = None
    places: np.ndarray | None = None

    @cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm(self.extent[1] - self.extent[0]))

    def infer(self, samples: Samples, calibration: float) -> Posterior:
        """The posterior given that the samples are in this environment. Its `zone` holds the positions' votes."""
        lead = samples.prediction(self.members[self.lead])
        novelty = np.zeros(len(samples))
        if self.novelty:
            novelty = self.novelty.novelty(samples.subspace_scores(self.novelty), lead.uncertainty)
        sure = lead.uncertainty < (self.early_exit.limit if self.early_exit else 0)
        parts, rows = [], []
        if self.early_exit and sure.any():
            alone = lead if sure.all() else lead[sure]
            scale = self.early_exit.scale.predict(EarlyExit.scores(alone))
            parts.append(self._posterior([alone], alone.estimate, np.ones((1, 1)), scale, novelty[sure], calibration))
            rows.append(np.flatnonzero(sure))
        if not sure.all():
            rest = samples.select(~sure)
            predictions = [
                (lead if rest is samples else lead[~sure]) if number == self.lead else rest.prediction(member)
                for number, member in enumerate(self.members)
            ]
            estimate, weights, scores = self.combiner.combine(predictions)
            scale = self.scale.predict(scores)
            parts.append(self._posterior(predictions, estimate, weights, scale, novelty[~sure], calibration))
            rows.append(np.flatnonzero(~sure))
        posterior = Posterior.joined(parts, rows)
        if self.zone_map:
            posterior.zone = self.zone_map.votes(posterior)
        return posterior

    def is_reliable(self, radius: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        return np.asarray((novelty <= 1) & (radius <= self.useful_radius) & (self.useful_radius > 0))

    def _posterior(
        self,
        predictions: Sequence[Prediction],
        estimate: np.ndarray,
        shares: np.ndarray,
        scale: np.ndarray,
        novelty: np.ndarray,
        calibration: float,
    ) -> Posterior:
        candidates = Candidates(predictions)
        radius, no_classes = np.minimum(calibration * scale, self.diagonal), np.empty((len(scale), 0))
        return Posterior(
            estimate + self.origin, candidates.points + self.origin, candidates.shared(shares), scale, radius, novelty,
            self.is_reliable(radius, novelty), np.ones(len(scale), bool), no_classes, no_classes,
        )  # fmt: skip
