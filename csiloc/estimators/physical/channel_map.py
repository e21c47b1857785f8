"""Matching against a Gaussian-process map of the complex channel (Rasmussen and Williams, 2006).

The complex channel varies half as fast over the floor as any magnitude or covariance, so it can be interpolated
from a four times sparser survey. Each packet's unknown phase hides that smoothness. Within a small patch, the
phases that make the samples smoothest are an eigenvector, and they restore it.
"""

from dataclasses import field
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.neighbours.search import among_largest, page_order, pick, trial_rows
from csiloc.estimators.snapshots import Whitener
from csiloc.features.base import parts
from csiloc.features.legendre import phasors
from csiloc.places import REPEAT_DISTANCE, means

PATCH = 32
"""Places that each local Gaussian process is fitted to."""
SCALES = (0.25, 0.4, 0.6, 0.9, 1.4)
"""Correlation lengths to try, in patch radii."""
NOISES = (0.01, 0.1)
"""Noise powers to try, as shares of the signal's."""
KEPT = 6
"""Candidates in a prediction."""
MOST_ANCHORS = 12_000
"""A query may be compared with every anchor, so a larger floor gets a coarser lattice."""
PAGE, PAGES_READ, FEWEST_PAGED = 8, 12, 2000
"""A page of anchors spans a correlation length, so its middle one stands for it in a quick first search."""
FALSE_MATCH_LENGTHS, MARGIN = 3, 0.3
"""An anchor so many correlation lengths from a sample is a false match. A sure one lies above the best of those, by
this share of the way to a usual true match."""
DAMPING, LONGEST_MOVE = 0.01, 1.5
"""Of the Gauss-Newton step: as a share of its curvature, and in lattice steps, past which the gradient misleads."""
MISFIT_FLOOR = 0.01
"""The share of a query's power that is noise even at the right place."""
SHARPNESS = 12
"""A candidate's weight falls with this power of its misfit: one that is 20% worse gets a ninth of the weight."""
AT_ONCE = 256
SCANNED_AT_ONCE = 64


def _kernel(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-0.5 * np.square(distance(first[:, :, None], second[:, None]) / length))


def _loadings(places: np.ndarray, snapshots: np.ndarray, length: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian-process loadings of phase-aligned patches, and each sample's leave-one-out precision.

    places: (patches, samples, axes). snapshots: (arrays, patches, samples, values).
    """
    precision = np.linalg.inv(_kernel(places, places, length) + noise * np.eye(places.shape[1]))
    own = np.einsum("nii->ni", precision)
    precision32 = precision.astype(np.float32)
    roughness = (precision / np.sqrt(own[:, :, None] * own[:, None])) * (snapshots.conj() @ snapshots.swapaxes(-1, -2))
    # A packet that an array missed is all zeros, and must not pass for the smoothest pattern.
    np.einsum("anii->ani", roughness)[...] = 1 + 1e-4
    # Squaring the inverse finds the lowest eigenvector far faster than a full decomposition.
    inverse = np.linalg.inv(roughness).astype(np.complex64)
    for _ in range(5):
        inverse *= 1 / np.einsum("anii->an", inverse).real[..., None, None]
        inverse = inverse @ inverse
    aligned = snapshots * phasors(np.angle(inverse[..., :1]))
    return (precision32 @ aligned.view(np.float32)).view(np.complex64), own


def _powers(queries: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(..., queries, anchors) from (arrays, ..., queries, any) complex and (arrays, ..., anchors, any) real values.

    Real products are quicker than complex magnitudes.
    """
    halves = parts(np.concatenate([queries, 1j * queries], -2)) @ values.mT
    halves = halves.reshape(*queries.shape[:-2], 2, queries.shape[-2], -1)
    return np.asarray(np.einsum("a...hqk,a...hqk->...qk", halves, halves))


class ChannelMap(Estimator):
    """Holds the channel and its gradient at anchors a few times closer than its correlation length.

    sure_: the power that only a true match has, which ends the search early; None if few matches have it.
    """

    arrays: int = 1
    components: int = 64
    whitening: float = 0.7
    whitener_: Whitener = field(init=False)
    unexplained_: float = field(init=False)
    length_: float = field(init=False)
    noise_: float = field(init=False)
    step_: float = field(init=False)
    spanned_: np.ndarray = field(init=False)
    anchors_: np.ndarray = field(init=False)
    expansion_: np.ndarray = field(init=False)
    sure_: float | None = field(init=False)

    def survey(self, blocks: Blocks, targets: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn `length_`, `noise_` and `unexplained_`; return one snapshot of each place, and the places."""
        _, first = np.unique(place, return_index=True)
        self.whitener_ = Whitener.fit(blocks[0], self.arrays, max(self.components // self.arrays, 12), self.whitening)
        snapshots, places = self.whitener_.transform(blocks[0][first]), targets[first]
        probes = places[np.random.default_rng(0).permutation(len(places))[:128]]
        reach, patch = floor.tree(places).query(probes, range(1, min(PATCH, len(places)) + 1))
        radius = max(float(np.median(reach[:, -1])), REPEAT_DISTANCE)
        # An array that heard nothing is predicted perfectly, which says nothing for the map.
        heard = snapshots[:, patch[:, 0]].any(-1)

        def unexplained(length: float, noise: float) -> float:
            loadings, own = _loadings(places[patch], snapshots[:, patch], length, noise)
            return float(np.square(np.abs(loadings[:, :, 0] / own[:, :1])).sum(-1)[heard].mean())

        tried = product((scale * radius for scale in SCALES), NOISES)
        self.unexplained_, self.length_, self.noise_ = min((unexplained(*pair), *pair) for pair in tried)
        return snapshots, places

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        snapshots, places = self.survey(blocks, targets, floor.cells(targets))
        tree = floor.tree(places)
        lattice = self._lattice(places, tree.query(places, [min(4, len(places))])[0][:, 0])
        lattice = lattice[page_order(lattice, PAGE)]
        patches = tree.query(lattice, range(1, min(PATCH, len(places)) + 1))[1]
        # Along an axis that the survey does not span, such as a robot's height, the labels differ by noise alone.
        self.spanned_ = np.flatnonzero(places.std(0) >= min(self.step_, places.std(0).max()))
        self.anchors_ = np.where(np.isin(range(places.shape[1]), self.spanned_), lattice, places[patches].mean(1))
        expansions = []
        for start in range(0, len(patches), AT_ONCE):
            patch, anchors = patches[start : start + AT_ONCE], self.anchors_[start : start + AT_ONCE, None]
            loadings, _ = _loadings(places[patch], snapshots[:, patch], self.length_, self.noise_)
            value = _kernel(anchors, places[patch], self.length_)
            gradient = (
                value * (places[patch] - anchors)[..., self.spanned_].swapaxes(1, 2) * (self.step_ / self.length_**2)
            )
            expansions.append(np.hstack([value, gradient]).astype(np.float32) @ loadings)
        expansion = np.concatenate(expansions, 1)
        expansion /= np.linalg.norm(expansion[:, :, :1], axis=-1, keepdims=True) + np.float32(1e-12)
        # A change along the channel itself is only phase or gain, which a query does not reveal.
        value = expansion[:, :, :1]
        expansion[:, :, 1:] -= np.vecdot(value, expansion[:, :, 1:])[..., None] * value
        self.expansion_, self.sure_ = expansion, None
        if len(lattice) >= FEWEST_PAGED:
            powers = self._all_powers(snapshots[:, rows := trial_rows(len(places))])
            far = distance(places[rows, None], self.anchors_) > FALSE_MATCH_LENGTHS * self.length_
            false, usual = (powers * far).max(), np.median(powers.max(1))
            self.sure_ = float(false + MARGIN * (usual - false)) if usual > false else None
        return self

    def _lattice(self, places: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Points `step_` apart, over the surveyed floor and the small gaps in it."""
        self.step_ = self.length_ / 3
        spread = np.minimum(0.5 * gaps, self.length_)
        copies = int(np.clip(40 * np.square(np.median(spread) / self.step_), 1, 48))
        spots = floor.scattered(places, spread, copies, np.random.default_rng(0)).reshape(-1, places.shape[1])
        while (cell := floor.cells(spots, self.step_)).max() > max(MOST_ANCHORS, len(places) // 2):
            self.step_ *= 1.2
        return means(spots, cell)

    @cached_property
    def _values(self) -> np.ndarray:
        """(arrays, pages, anchors, values) real. Zeros fill up the last page."""
        values = np.pad(parts(self.expansion_[:, :, 0]), ((0, 0), (0, -len(self.anchors_) % PAGE), (0, 0)))
        return values.reshape(self.arrays, -1, PAGE, values.shape[-1])

    @cached_property
    def _middles(self) -> np.ndarray:
        """(arrays, pages, values)."""
        pages = np.pad(self.anchors_, ((0, -len(self.anchors_) % PAGE), (0, 0)), "edge").reshape(
            len(self._values[0]), PAGE, -1
        )
        middle = distance(pages, pages.mean(1, keepdims=True)).argmin(1)
        return np.ascontiguousarray(self._values[:, np.arange(len(pages)), middle])

    @cached_property
    def _curvature(self) -> np.ndarray:
        gradient = self.expansion_[:, :, 1:]
        return np.asarray((gradient.conj() @ gradient.swapaxes(-1, -2)).real)

    def predict(self, blocks: Blocks) -> Prediction:
        queries = self.whitener_.transform(blocks[0])
        return Prediction.joined(
            [self._match(queries[:, start : start + AT_ONCE]) for start in range(0, len(blocks[0]), AT_ONCE)]
        )

    def _all_powers(self, queries: np.ndarray) -> np.ndarray:
        return _powers(queries, self._values.reshape(self.arrays, -1, self._values.shape[-1])[:, : len(self.anchors_)])

    def _scan(self, queries: np.ndarray) -> np.ndarray:
        """The anchors that hold most of each query's power."""
        best = np.empty((queries.shape[1], min(KEPT, len(self.anchors_))), np.intp)
        unsure = np.arange(len(best))
        if self.sure_:
            pages = among_largest(_powers(queries, self._middles), PAGES_READ)
            values = self._values.take(pages, 1).reshape(*queries.shape[:2], PAGES_READ * PAGE, -1)
            powers = _powers(queries[:, :, None], values)[:, 0]
            slot, row = np.divmod(among_largest(powers, KEPT), PAGE)
            best, unsure = pick(pages, slot) * PAGE + row, np.flatnonzero(powers.max(1) <= self.sure_)
        for start in range(0, len(unsure), SCANNED_AT_ONCE):
            rows = unsure[start : start + SCANNED_AT_ONCE]
            best[rows] = among_largest(self._all_powers(queries[:, rows]), best.shape[1])
        return best

    def _match(self, queries: np.ndarray) -> Prediction:
        best = self._scan(queries)
        # One Gauss-Newton step from each of the best anchors.
        overlap = np.vecdot(self.expansion_[:, best], queries[:, :, None, None])
        power = np.square(np.abs(overlap[..., 0]))
        pull = (overlap[..., 1:] * overlap[..., :1].conj()).real
        curvature = self._curvature[:, best] * power[..., None, None]
        stiffness = curvature.sum(0)
        stiffness += (DAMPING * np.einsum("nkii->nk", stiffness) + 1e-9)[..., None, None] * np.eye(
            pull.shape[-1], dtype="f4"
        )
        move = np.linalg.solve(stiffness, pull.sum(0)[..., None])[..., 0].clip(-LONGEST_MOVE, LONGEST_MOVE)
        explained = power + 2 * np.vecdot(pull, move) - np.vecdot((curvature @ move[..., None])[..., 0], move)
        cost = np.log((1 - explained).clip(0) + MISFIT_FLOOR).mean(0)
        order = np.argsort(cost, axis=1)
        points = self.anchors_[best]
        points[..., self.spanned_] += self.step_ * move
        points, cost = points[np.arange(len(order))[:, None], order], pick(cost, order)
        return Prediction.among(points, np.exp(-SHARPNESS * (cost - cost[:, :1])), np.exp(cost[:, 0]))
