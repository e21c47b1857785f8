"""Novelty detection: telling measurements that are unlike any in the survey."""

from dataclasses import dataclass

import numpy as np

from csiloc.estimators.base import Blocks
from csiloc.estimators.projection import Projection, principal_axes
from csiloc.features.base import Feature

FALSE_ALARMS = 0.008
"""For each of the three scores, so that together they pass about 98% of the survey's own held-out samples."""
MOST_AXES = 32


@dataclass(eq=False)
class Subspace:
    """The principal axes of the surveyed samples."""

    projection: Projection
    axes: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, blocks: Blocks) -> "Subspace":
        projection = Projection().fit(blocks)
        vectors = projection.transform(blocks)
        axes, variance = principal_axes(vectors, min(MOST_AXES, 1 + vectors.shape[1] // 2))
        return cls(projection, axes, (1 / variance).astype(np.float32))

    def scores(self, blocks: Blocks) -> np.ndarray:
        """(samples, 2): the squared residual, and Hotelling's T-squared (Jackson and Mudholkar, 1979)."""
        vectors = self.projection.transform(blocks)
        inside, total = np.square(vectors @ self.axes), np.vecdot(vectors, vectors)
        return np.column_stack([np.maximum(total - inside.sum(1), 1e-4 * total), inside @ self.precision])


@dataclass(eq=False)
class NoveltyDetector:
    """A sample is novel if it leaves the surveyed samples' subspace, lies far out in it, or matches none of them.

    subspaces: one for each array, so that an array that heard nothing is left out and does not look foreign.
    limits: for those three scores, the most that held-out samples of the survey showed, but for a few.
    """

    features: tuple[Feature, ...]
    subspaces: list[Subspace]
    limits: np.ndarray

    @classmethod
    def fit(cls, features: tuple[Feature, ...], blocks: Blocks, views: int) -> "NoveltyDetector":
        """With no limits yet. The blocks are cut into `views` equal parts, if they can be."""
        subspaces = []
        for view in _views(blocks, 1 if any(block.shape[1] % views for block in blocks) else views):
            heard = _heard(view)
            subspaces.append(Subspace.fit([block[heard] for block in view] if heard.sum() > 1 else view))
        return cls(features, subspaces, np.full(3, np.inf))

    def view_scores(self, blocks: Blocks) -> np.ndarray:
        """(samples, views, 2) subspace scores; NaN for one of several views that heard nothing."""
        views = _views(blocks, len(self.subspaces))
        scores = np.stack([subspace.scores(view) for subspace, view in zip(self.subspaces, views, strict=True)], 1)
        if len(views) > 1:
            scores[~np.column_stack([_heard(view) for view in views])] = np.nan
        return scores

    def subspace_scores(self, blocks: Blocks) -> np.ndarray:
        """(samples, 2) geometric means over the views that heard the sample."""
        logs = np.log(self.view_scores(blocks).clip(1e-30))
        return np.asarray(np.exp(np.nansum(logs, 1) / np.isfinite(logs).sum(1).clip(1)))

    def novelty(self, subspace_scores: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
        """(samples,) the largest of the scores over its limit: above 1 for a novel sample."""
        return np.asarray((np.column_stack([subspace_scores, uncertainty]) / self.limits.clip(1e-30)).max(1))


def _views(blocks: Blocks, count: int) -> list[list[np.ndarray]]:
    parts = [block.reshape(len(block), count, -1) for block in blocks]
    return [[part[:, view] for part in parts] for view in range(count)]


def _heard(view: Blocks) -> np.ndarray:
    return np.asarray(np.any([block.any(1) for block in view], 0))
