"""Novelty detection: telling measurements that are unlike any in the survey."""

from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, ...]:
        """The subspaces' means, gains, axes and precisions, with the views on the first axis."""
        means, gains, axes, precisions, most = [], [], [], [], max(len(each.precision) for each in self.subspaces)
        for each in self.subspaces:
            means.append(np.concatenate(each.projection.means_)[None])
            gains.append(np.repeat(each.projection.gains_, list(map(len, each.projection.means_)))[None])
            axes.append(np.pad(each.axes, ((0, 0), (0, most - len(each.precision)))))
            precisions.append(np.pad(each.precision, (0, most - len(each.precision)))[None])
        return tuple(np.array(each, np.float32) for each in (means, gains, axes, precisions))

    def subspace_scores(self, blocks: Blocks) -> np.ndarray:
        """(samples, 2): the squared residual, and Hotelling's T-squared (Jackson and Mudholkar, 1979).

        Each is the geometric mean over the views that heard the sample.
        """
        means, gains, axes, precisions = self._stacked
        values = np.concatenate([block.reshape(len(block), len(means), -1) for block in blocks], 2).swapaxes(0, 1)
        heard, vectors = values.any(2) | (len(means) == 1), (values - means) * gains
        inside, total = np.square(vectors @ axes), np.vecdot(vectors, vectors)
        scores = np.array([np.maximum(total - inside.sum(2), 1e-4 * total), np.vecdot(inside, precisions)])
        logs = (np.log(np.maximum(scores, 1e-30)) * heard).sum(1)
        return np.asarray(np.exp(logs / np.maximum(heard.sum(0), 1)).T)

    def novelty(self, subspace_scores: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
        """(samples,) the largest of the scores over its limit: above 1 for a novel sample."""
        return np.asarray((np.array([*subspace_scores.T, uncertainty]).T / np.maximum(self.limits, 1e-30)).max(1))


def _views(blocks: Blocks, count: int) -> list[list[np.ndarray]]:
    parts = [block.reshape(len(block), count, -1) for block in blocks]
    return [[part[:, view] for part in parts] for view in range(count)]


def _heard(view: Blocks) -> np.ndarray:
    return np.asarray(np.any([block.any(1) for block in view], 0))
