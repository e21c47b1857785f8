"""A model's members, and the samples that they are asked about."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from csiloc.estimators.base import Blocks, Estimator, Prediction
from csiloc.features.base import Feature
from csiloc.features.cache import FeatureCache
from csiloc.uncertainty.novelty import NoveltyDetector


@dataclass(eq=False)
class Member:
    """An estimator, and the features that it takes.

    offset: its own origin, seen from its site's. They differ only for a member that was trained on other rows.
    """

    name: str
    features: tuple[Feature, ...]
    estimator: Estimator
    offset: np.ndarray | None = None

    def predict(self, blocks: Blocks) -> Prediction:
        prediction = self.estimator.predict(blocks)
        return prediction if self.offset is None else prediction.shifted(self.offset)


class Samples(Protocol):
    """What a model infers from: new measurements, or rows of the survey as cross-validation predicted them."""

    def __len__(self) -> int: ...

    def select(self, mask: np.ndarray) -> Self: ...

    def prediction(self, member: Member) -> Prediction: ...

    def subspace_scores(self, detector: NoveltyDetector) -> np.ndarray: ...


class NewSamples(FeatureCache):
    def prediction(self, member: Member) -> Prediction:
        return member.predict(self.blocks(member.features))

    def subspace_scores(self, detector: NoveltyDetector) -> np.ndarray:
        return detector.subspace_scores(self.blocks(detector.features))
