"""Nearest neighbours among the surveyed scans, weighted by a similarity that is learned from the survey.

The Sørensen distance finds the neighbours. A small network then scores each by how its readings differ from the scan's,
whichever access points they come from, so even a few dozen places can train it. As in neighbourhood components analysis
(Goldberger et al., 2004), it learns by locating each scan from the other places.
"""

from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.neighbours.search import page_order, worth_an_index
from csiloc.estimators.neural.mlp import forward
from csiloc.estimators.sampling import spread_over
from csiloc.estimators.scans.readings import Reception, in_batches, perturbed
from csiloc.estimators.scans.sorensen import Readings, ScanIndex, whole

if TYPE_CHECKING:
    from torch import Tensor

NEIGHBOURS, SCANS_AT_ONCE = 48, 32
MOST_SCANS, MOST_ACCESS_POINTS = 20_000, 2000
BANDS = np.eye(5, 4, -1, np.float32)[np.searchsorted([0, 10, 20, 32], np.arange(256))]
"""One-hot rows by decibels above the sensitivity: a difference means more in a strong reading than in a weak one."""
CAPS_DB = (15, 4, 1)
"""Differences are capped at each of these. The last tells readings that a phone repeated from its previous scan."""
LEAST_GAP = 0.02
"""Added to each distance, so that an exact match has a finite logarithm."""
UNMATCHED_SCALES = np.array([2, 0.2, 0.01], np.float32)[:, None]
"""Bring the number, sum and sum of squares of a neighbour's unmatched readings to about 1, as the network needs."""
SETTINGS = 3
"""The last values of a comparison, which all of a scan's neighbours share."""
SUPPORT_DECAY = 1.5
"""How fast one neighbour's support for another falls with their distance, in units of the usual error."""
WIDTH, BATCH, LEARNING_RATE, WEIGHT_DECAY = 12, 64, 2e-2, 1.0
EPOCHS = 8
UNCHANGED_SHARE = 0.4
"""Of the training scans; the others are perturbed."""
PLACES_PER_HIDDEN = 150
"""A training scan is located without its own place, and without up to one in so many others, the nearest."""
REVISIT_SHARE = 0.08
"""Of the training scans, which do see their place's other scans. Without them, it would never learn to trust an
exact match. More of them cost accuracy between the surveyed places."""
FEWEST_UNITS = 5
"""With so many days or walks, a training scan is also located without the others of its own."""
PRIOR_POWER = 6
"""Before any learning, a neighbour's weight falls with this power of its distance."""
LIKELIHOOD_WEIGHT = 0.2
"""Of the log loss beside the mean error. It keeps weight on every likely place, which bursts and tracks need."""


class ScanMatcher(Estimator):
    """examples: how many scans it learns the similarity from.

    scans_: (access points, scans) whole decibels above the sensitivity.
    targets_: their positions or, with `classes`, their class numbers.
    pages_: how many pages of the scans a query reads; 0 for all.
    reach_: metres, the usual distance to the most similar scans.
    """

    uses_torch = True

    examples: int = 3000
    classes: int = 0
    seed: int = 0
    reception_: Reception = field(init=False)
    scans_: np.ndarray = field(init=False)
    targets_: np.ndarray = field(init=False)
    pages_: int = field(init=False)
    reach_: float = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        rng, rows = np.random.default_rng(self.seed), np.arange(len(targets))
        context = context or Context(rows, rows)
        self.reception_ = Reception.of(blocks[0], MOST_ACCESS_POINTS)
        kept = spread_over(context.place, MOST_SCANS, MOST_SCANS, rng)
        strengths = self.reception_.strengths(blocks[0][kept])
        if indexed := worth_an_index(len(kept)):
            kept, strengths = kept[order := page_order(strengths)], strengths[order]
        self.scans_ = np.ascontiguousarray(whole(strengths).T)
        self.pages_ = ScanIndex(self.scans_).pages_to_read(NEIGHBOURS) if indexed else 0
        self.targets_ = targets[kept].argmax(1) if self.classes else targets[kept].astype(np.float32)

        asked = np.resize(rng.permutation(len(kept)), self.examples)
        severity = rng.uniform(0.2, 1.3, len(asked)) * (rng.random(len(asked)) > UNCHANGED_SHARE)
        scans = whole(perturbed(strengths[asked], rng, severity))
        hidden = self._hidden(asked, context.place[kept], context.unit[kept], rng)
        starts = range(0, len(asked), SCANS_AT_ONCE)
        parts = [self._compared(scans[at : at + SCANS_AT_ONCE], hidden[at : at + SCANS_AT_ONCE]) for at in starts]
        nearest, _, comparison = map(np.concatenate, zip(*parts, strict=True))
        found, true = self.targets_[nearest], self.targets_[asked]
        self.reach_ = 1.0 if self.classes else float(np.median(distance(found[:, :3], true[:, None]).mean(1))) + 1e-3
        self.weights_ = self._learned(self._supported(comparison, found), found, true, rng)
        return self

    def _hidden(self, asked: np.ndarray, place: np.ndarray, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(asked, scans) true for the scans that would make an example easier than a new scan is."""
        from csiloc.estimators.floor import tree

        hidden = place[asked, None] == place
        if len(np.unique(unit)) >= FEWEST_UNITS:
            hidden |= unit[asked, None] == unit
        if not self.classes:
            _, first, number = np.unique(place, return_index=True, return_inverse=True)
            count = min(max(len(first) // PLACES_PER_HIDDEN, 2), len(first))
            near = tree(self.targets_[first]).query(self.targets_[asked], range(1, count + 1))[1]
            reach = np.arange(count) < (count ** rng.random((len(asked), 1))).astype(int)
            places = np.zeros((len(asked), len(first)), bool)
            np.put_along_axis(places, near, reach, 1)
            hidden |= places.take(number, axis=1)
        revisits = np.flatnonzero(rng.random(len(asked)) < REVISIT_SHARE)
        hidden[revisits] &= place[asked[revisits], None] != place
        hidden[revisits, asked[revisits]] = True
        return np.asarray(hidden)

    def _learned(
        self, comparison: np.ndarray, found: np.ndarray, true: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The network's layers, and last the slopes of a linear term."""
        from csiloc.estimators.neural import descent

        if self.classes:
            right, offset = 1.0 * (found == true[:, None]), np.zeros((*found.shape, 1))
        else:
            offset = (found - true[:, None]) / self.reach_
            right = np.exp(-2 * np.linalg.norm(offset, axis=2))
        inputs, rights, offsets = map(descent.tensor, (comparison, right, offset))
        layers = descent.dense_layers([comparison.shape[2], WIDTH, 1], rng)
        slopes = descent.tensor(np.zeros(comparison.shape[2])).requires_grad_()
        prior = descent.tensor(np.eye(comparison.shape[2])[0] * -PRIOR_POWER / 3)

        def loss(rows: "Tensor") -> "Tensor":
            batch = inputs[rows]
            weights = (descent.forward(layers, batch)[..., 0] + batch @ (prior + slopes)).softmax(1)
            likelihood = (weights * rights[rows]).sum(1).add(1e-3).log().mean()
            mean = (weights[..., None] * offsets[rows]).sum(1)
            return descent.mean_distance(mean, 0 * mean) - LIKELIHOOD_WEIGHT * likelihood

        def rate(done: float) -> float:
            return LEARNING_RATE * (1 - done)

        list(descent.descend([*layers, slopes], loss, len(true), [BATCH] * EPOCHS, rate, rng, WEIGHT_DECAY))
        return descent.arrays([*layers, prior + slopes])

    @cached_property
    def _index(self) -> ScanIndex:
        return ScanIndex(self.scans_, self.pages_)

    @cached_property
    def _totals(self) -> np.ndarray:
        """(scans, 3) the sums of each scan's readings to the powers 0, 1 and 2."""
        powers = self.scans_ > 0, self.scans_, np.square(self.scans_, dtype=np.uint16)
        return np.stack([each.sum(0, dtype=np.uint32) for each in powers], 1).astype(np.float32)

    def _compared(self, scans: np.ndarray, hidden: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """For each scan: its neighbours, their distances, and (neighbours, values) how each differs from it."""
        nearest, gaps = self._index.search(asked := Readings(scans), NEIGHBOURS, hidden)
        gaps += LEAST_GAP
        # The last two axes are the scan's readings and its neighbours. Sums over the readings are matrix products.
        theirs = self.scans_.take((asked.column * self.scans_.shape[1])[..., None] + nearest[:, None])
        both, theirs = (theirs > 0).astype(np.float32), theirs.astype(np.float32)
        bands, readings = BANDS[asked.level].mT, (asked.counts + 1).astype(np.float32)[:, None, None]
        heard, by_band = bands.sum(1, keepdims=True), bands @ both
        matched = np.concatenate([by_band.sum(1, keepdims=True), heard @ theirs, heard @ np.square(theirs)], 1)
        per_common = 1 / (matched[:, :1] + 1)
        sizes = np.empty((2, *theirs.shape), np.float32)
        np.multiply(asked.level[..., None].astype(np.float32) - theirs, both, out=sizes[0])
        offset = heard @ sizes[0] * per_common
        np.subtract(sizes[0], offset * both, out=sizes[1])
        np.abs(sizes, out=sizes)
        values = [
            3 * np.log(gaps)[:, None],
            np.abs(offset) / 5,
            (self._totals.take(nearest, 0).mT - matched) * (UNMATCHED_SCALES / readings),
            (bands.sum(2, keepdims=True) - by_band) * (4 / readings),
        ]
        for cap in CAPS_DB:
            values.extend(bands @ sizes.clip(0, cap, out=sizes) * (per_common * (8 / cap)))
        # Only differences between the neighbours can rank them. What they share is given once, as their setting.
        own = np.concatenate(values, 1)
        own -= own[..., :8].mean(2, keepdims=True)
        setting = np.log([readings[:, 0] / 20, 4 * gaps[:, :1], 3 * gaps[:, -1:]]).swapaxes(0, 1)
        return nearest, gaps, np.concatenate([own, setting.repeat(own.shape[2], 2)], 1).mT

    def _supported(self, comparison: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Adds, for each neighbour, how many others lie near it and how those compare. A lone match may be chance."""
        if self.classes:
            near = (found[..., None] == found[:, None]).astype(np.float32)
        else:
            found = (found - found[:, :1]) * np.float32(SUPPORT_DECAY / self.reach_)
            lengths = np.vecdot(found, found)[..., None]
            ones = np.ones_like(lengths)
            near = np.concatenate([found, lengths, ones], 2) @ np.concatenate([-2 * found, ones, lengths], 2).mT
            near = np.exp(-np.sqrt(np.abs(near, out=near), out=near), out=near)
        support, values = np.ones(near.shape[1], np.float32)[None] @ near, comparison.mT
        around = values[:, :-SETTINGS] @ near / support
        return np.concatenate([values, around, np.log(support / support.mean(2, keepdims=True))], 1).mT

    def predict(self, blocks: Blocks) -> Prediction:
        return in_batches(self._matched, whole(self.reception_.strengths(blocks[0])), SCANS_AT_ONCE)

    def _matched(self, scans: np.ndarray) -> Prediction:
        nearest, gaps, comparison = self._compared(scans)
        comparison = self._supported(comparison, found := self.targets_.take(nearest, 0))
        scores = forward(self.weights_[:-1], comparison)[..., 0] + comparison @ self.weights_[-1]
        weights = np.exp(scores - scores.max(1, keepdims=True))
        if not self.classes:
            return Prediction.among(found, weights, gaps[:, 0])
        keys = found + self.classes * np.arange(len(scans))[:, None]
        votes = np.bincount(keys.ravel(), weights.ravel(), len(scans) * self.classes).reshape(len(scans), -1)
        return Prediction.at((votes / weights.sum(1, keepdims=True)).astype(np.float32))
