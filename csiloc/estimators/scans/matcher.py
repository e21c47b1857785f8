"""Nearest neighbours among the surveyed scans, weighted by a similarity that is learned from the survey.

The Sørensen distance (Torres-Sospedra et al., 2015) finds the neighbours. A small network then scores each by how its
readings differ from the scan's, whichever access points they come from, so even a few dozen places can train it. As in
neighbourhood components analysis (Goldberger et al., 2004), it learns by locating each scan from the other places.
"""

from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction, distance
from csiloc.estimators.neighbours.knn import largest
from csiloc.estimators.neural.mlp import forward
from csiloc.estimators.sampling import spread_over
from csiloc.estimators.scans.readings import Reception, perturbed, strongest

if TYPE_CHECKING:
    from torch import Tensor

NEIGHBOURS, SCANS_AT_ONCE = 48, 32
MOST_SCANS, MOST_ACCESS_POINTS = 20_000, 2000
MOST_READINGS = 256
"""Of one scan, the strongest. So many bytes still sum within 16 bits."""
BANDS = np.eye(5, 4, -1, np.float32)[np.searchsorted([0, 10, 20, 32], np.arange(256))]
"""One-hot rows by decibels above the sensitivity: a difference means more in a strong reading than in a weak one."""
CAPS_DB = np.array([1, 4, 15], np.float32)[:, None, None]
"""Differences are capped at each of these. The first tells readings that a phone repeated from its previous scan."""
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
    reach_: metres, the usual distance to the most similar scans.
    """

    uses_torch = True

    examples: int = 3000
    classes: int = 0
    seed: int = 0
    reception_: Reception = field(init=False)
    scans_: np.ndarray = field(init=False)
    targets_: np.ndarray = field(init=False)
    reach_: float = field(init=False)
    weights_: list[np.ndarray] = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        rng, rows = np.random.default_rng(self.seed), np.arange(len(targets))
        context = context or Context(rows, rows)
        self.reception_ = Reception.of(blocks[0], MOST_ACCESS_POINTS)
        kept = spread_over(context.place, MOST_SCANS, MOST_SCANS, rng)
        strengths = self.reception_.strengths(blocks[0][kept])
        self.scans_ = np.ascontiguousarray(_whole(strengths).T)
        self.targets_ = targets[kept].argmax(1) if self.classes else targets[kept].astype(np.float32)

        asked = np.resize(rng.permutation(len(kept)), self.examples)
        severity = rng.uniform(0.2, 1.3, len(asked)) * (rng.random(len(asked)) > UNCHANGED_SHARE)
        scans = _whole(perturbed(strengths[asked], rng, severity))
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
    def _totals(self) -> np.ndarray:
        """(3, scans) the sums of each scan's readings to the powers 0, 1 and 2."""
        counts = np.count_nonzero(self.scans_, axis=0)
        squares = np.square(self.scans_, dtype=np.uint16).sum(0)
        return np.array([counts, self.scans_.sum(0), squares], np.float32)

    def _compared(self, scans: np.ndarray, hidden: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """For each scan: its neighbours, their distances, and (neighbours, values) how each differs from it."""
        column, reading = (each[:, :MOST_READINGS] for each in strongest(scans.astype(np.int16)))
        counts, totals = np.count_nonzero(reading, axis=1), self._totals
        similarity = np.empty((len(scans), totals.shape[1]), np.float32)
        for row, count in enumerate(counts):
            heard = self.scans_[column[row, :count]]
            np.minimum(heard, reading[row, :count, None].astype(np.uint8), out=heard)
            similarity[row] = heard.sum(0, dtype=np.uint16)
        similarity /= totals[1] + (reading.sum(1, keepdims=True, dtype=np.float32) + 1e-3)
        if hidden is not None:
            similarity[hidden] = -1
        nearest = largest(similarity, min(NEIGHBOURS, totals.shape[1]))
        if hidden is not None:
            # Where too few scans are left, they repeat, so that no hidden one gives the answer away.
            visible = np.count_nonzero(~hidden, axis=1)[:, None].clip(1)
            nearest = np.take_along_axis(nearest, np.arange(nearest.shape[1]) % visible, 1)
        gaps = 1.02 - 2 * similarity[np.arange(len(scans))[:, None], nearest]

        theirs = self.scans_.take(nearest[..., None] + totals.shape[1] * column[:, None]).astype(np.float32)
        theirs *= (reading > 0)[:, None]
        both, bands = np.sign(theirs), BANDS[reading]
        common, readings = both.sum(2, keepdims=True), counts[:, None, None] + np.float32(1)
        difference = (reading[:, None] - theirs) * both
        offset = difference.sum(2, keepdims=True) / (common + 1)
        sizes = np.abs(np.stack([difference, difference - offset * both], 1))[:, :, None]
        capped = np.minimum(sizes, CAPS_DB).reshape(len(scans), 6, *theirs.shape[1:]) @ bands[:, None]
        capped = capped.transpose(0, 2, 1, 3) * (8 / np.tile(CAPS_DB[:, 0], (2, 1)))
        matched = np.concatenate([common, theirs.sum(2, keepdims=True), np.vecdot(theirs, theirs)[..., None]], 2)
        values = [
            3 * np.log(gaps)[..., None],
            np.abs(offset) / 5,
            (totals.T[nearest] - matched) / readings * np.array([2, 0.2, 0.01], np.float32),
            4 * (1 - both) @ bands / readings,
            capped.reshape(*nearest.shape, -1) / (common + 1),
        ]
        # Only differences between the neighbours can rank them. What they share is given once, as their setting.
        own = np.concatenate(values, 2, dtype=np.float32)
        own -= own[:, :8].mean(1, keepdims=True)
        setting = np.log(np.column_stack([readings[:, 0] / 20, 4 * gaps[:, 0], 3 * gaps[:, -1]]), dtype=np.float32)
        return nearest, gaps, np.concatenate([own, setting[:, None].repeat(own.shape[1], 1)], 2)

    def _supported(self, comparison: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Adds, for each neighbour, how many others lie near it and how those compare. A lone match may be chance."""
        if self.classes:
            near = (found[..., None] == found[:, None]).astype(np.float32)
        else:
            found = (found - found[:, :1]) * np.float32(SUPPORT_DECAY / self.reach_)
            lengths = np.vecdot(found, found)
            near = np.exp(-np.sqrt(np.abs(lengths[..., None] + lengths[:, None] - 2 * found @ found.mT)))
        support = near.sum(2, keepdims=True)
        around = near @ comparison[..., :-SETTINGS] / support
        return np.concatenate([comparison, around, np.log(support / support.mean(1, keepdims=True))], 2)

    def predict(self, blocks: Blocks) -> Prediction:
        scans = _whole(self.reception_.strengths(blocks[0]))
        starts = range(0, len(scans), SCANS_AT_ONCE)
        return Prediction.joined([self._matched(scans[start : start + SCANS_AT_ONCE]) for start in starts])

    def _matched(self, scans: np.ndarray) -> Prediction:
        nearest, gaps, comparison = self._compared(scans)
        comparison = self._supported(comparison, self.targets_[nearest])
        scores = forward(self.weights_[:-1], comparison)[..., 0] + comparison @ self.weights_[-1]
        rows, order = np.arange(len(scans))[:, None], np.argsort(-scores, axis=1)
        scores, found = scores[rows, order], self.targets_[nearest[rows, order]]
        weights = np.exp(scores - scores[:, :1])
        if not self.classes:
            return Prediction.among(found, weights, gaps[:, 0])
        votes = np.zeros((len(scans), self.classes), np.float32)
        np.add.at(votes, (rows, found), weights)
        return Prediction.at(votes / weights.sum(1, keepdims=True))


def _whole(strengths: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(strengths + 0.5, 255).astype(np.uint8))
