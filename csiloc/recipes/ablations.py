"""What limits a model, measured on the survey's own validation data. No test sample takes part.

The model is too slow to train again a dozen times. Where that would be needed, a plain kNN stands in for it, on
whichever of the model's and the baselines' features suits it best.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from csiloc.estimators.base import distance
from csiloc.features.base import Feature, distinct
from csiloc.inference.bursts import BurstFusion
from csiloc.places import means
from csiloc.recipes.baselines import PlainSearch, affordable, baseline_features
from csiloc.recipes.training import Training
from csiloc.reporting.metrics import clearly_lower
from csiloc.selection import units
from csiloc.selection.dataset import Dataset, locating
from csiloc.selection.folds import Case
from csiloc.selection.subsampling import subsample

SHARES = (0.125, 0.25, 0.5)
MOST_ARRAYS = 6
"""At most this many arrays are left out in turn: those whose signal varies most over the survey."""
MOST_QUERIES = 2000
"""They give a paired difference to within a percent or two."""
DISTANCE_QUANTILES = (0.33, 0.67, 0.9)
FEWEST_SAMPLES = 10
"""A row of the table of errors by distance needs this many samples."""
FEWEST_BURSTS, FEWEST_PACKETS = 8, 3


class Change(NamedTuple):
    """The losses of the same samples, before and after a step that the user could take."""

    before: np.ndarray
    after: np.ndarray
    unit: np.ndarray

    @property
    def gain(self) -> float:
        """The share of the loss that the step takes away; 0 where chance could explain it."""
        clear = clearly_lower(self.after, self.before, self.unit)
        return float(1 - self.after.mean() / self.before.mean()) if clear else 0.0


class Band(NamedTuple):
    """Held-out samples that lie about equally far from the nearest position that was learned from."""

    distance: float
    error: float
    samples: int


@dataclass(eq=False)
class Ablations:
    """`data` is the training run's, with the baselines' features."""

    training: Training
    data: Dataset

    @cached_property
    def _features(self) -> list[Feature]:
        own = [feature for fitted in self.training.members for feature in fitted.spec.features]
        return distinct([*baseline_features(self.data.layout).values(), *own])

    @cached_property
    def _search(self) -> PlainSearch:
        rows = self.data.split.available
        rows = rows[subsample(len(rows), MOST_QUERIES)]
        widths = [self.data.features[feature.name].shape[1] for feature in self._features]
        return PlainSearch(self.data, rows[affordable(len(rows), self.data, widths)])

    @cached_property
    def _stand_in(self) -> tuple[Feature, np.ndarray]:
        losses = [(feature, self._losses(feature)) for feature in self._features]
        return min(losses, key=lambda pair: pair[1].mean())

    @property
    def whole(self) -> np.ndarray:
        """The stand-in's losses with all of the survey."""
        return self._stand_in[1]

    def gained_since(self, losses: np.ndarray) -> Change:
        return Change(losses, self.whole, self.data.split.unit[self._search.rows])

    def gained_by(self, losses: np.ndarray) -> Change:
        return Change(self.whole, losses, self.data.split.unit[self._search.rows])

    def _losses(self, feature: Feature, known: np.ndarray | None = None, lost: np.ndarray | None = None) -> np.ndarray:
        def view(values: np.ndarray) -> np.ndarray:
            values = np.asarray(values)
            return values if lost is None else feature.without(values, np.tile(lost, (len(values), 1)))

        return min(self._search.losses(self.data.features[feature.name], known, view).values(), key=np.mean)

    @cached_property
    def by_share(self) -> dict[float, np.ndarray]:
        """The stand-in's losses when it learns from a share of the split's units. Every stratum keeps at least one."""
        rng, unit, known = np.random.default_rng(0), self.data.split.unit, self._search.known
        rank, count = np.zeros(known.shape), np.ones(known.shape)
        for stratum in units.strata(self.training.survey):
            for fold, mask in enumerate(known):
                rows = stratum[mask[stratum]]
                keys, number = np.unique(unit[rows], return_inverse=True)
                rank[fold, rows], count[fold, rows] = rng.permutation(len(keys))[number], len(keys)
        masks = {share: known & (rank < share * count) for share in SHARES}
        # With a handful of units, the least that can be kept is far more than a small share.
        apt = {share: mask for share, mask in masks.items() if mask.sum() <= 1.4 * share * known.sum()}
        return {share: self._losses(self._stand_in[0], mask) for share, mask in apt.items()}

    @cached_property
    def _variation(self) -> np.ndarray:
        """(arrays,) how much of the stand-in's feature goes with each; empty if it cannot be told apart by array."""
        arrays, values = self.data.layout.shape[0], self.data.features[self._stand_in[0].name][self._search.rows]
        return np.zeros(0) if arrays < 2 or values.shape[1] % arrays else values.var(0).reshape(arrays, -1).sum(1)

    @cached_property
    def without_array(self) -> dict[int, np.ndarray]:
        """The stand-in's losses had an array never been there, by its number, the most missed first."""
        numbers = np.arange(len(self._variation))
        chosen = np.argsort(-self._variation, kind="stable")[:MOST_ARRAYS].tolist()
        losses = {number: self._losses(self._stand_in[0], lost=numbers == number) for number in chosen}
        return dict(sorted(losses.items(), key=lambda pair: -pair[1].mean()))

    @cached_property
    def fewer_arrays(self) -> tuple[int, np.ndarray] | None:
        """How many arrays are left, and the mean losses: without each one in turn or, of many, without either half."""
        if not (arrays := len(self._variation)):
            return None
        if arrays <= MOST_ARRAYS:
            return arrays - 1, np.mean(list(self.without_array.values()), 0)
        half = np.argsort(np.argsort(self._variation)) % 2 == 0
        return ceil(arrays / 2), np.mean([self._losses(self._stand_in[0], lost=lost) for lost in (half, ~half)], 0)

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each unperturbed held-out prediction: the distance to the nearest learned position, error and case."""
        from scipy.spatial import KDTree

        data, parts = self.data, [np.empty((3, 0))]
        for name, site in self.training.model.sites.items():
            task, fitted = locating(name), {each.member: each for each in self.training.members}
            members = [fitted[member] for member in site.members]
            folds = members[0].spec.validation.split(data, task)
            rows, case = members[0].held_rows, members[0].case
            # Members from other runs were validated on other folds.
            if np.array_equal(rows, np.concatenate([fold.held for fold in folds])):
                # Floors lie over each other where positions have no height.
                stacked = bool(self.training.model.zoner and self.training.model.zoner.members)
                position = np.column_stack([data.position, stacked * site.diagonal * data.zone])
                gaps = np.concatenate([KDTree(position[each.train]).query(position[each.held])[0] for each in folds])
                estimate = site.combiner.combine([each.prediction for each in members]).estimate
                kept = np.isin(case, (Case.ORDINARY, Case.REGION, Case.REVISIT)) & (gaps < site.diagonal)
                parts.append(np.array([gaps, distance(estimate, data.targets(task, rows)), case])[:, kept])
        gaps, errors, case = np.hstack(parts)
        return gaps, errors, case

    def _band(self, mask: np.ndarray) -> Band | None:
        gaps, errors, _ = self._held_out
        if mask.sum() < FEWEST_SAMPLES:
            return None
        return Band(float(np.median(gaps[mask])), float(errors[mask].mean()), int(mask.sum()))

    @cached_property
    def revisited(self) -> Band | None:
        """Samples from a place whose other samples, of the same visit too, were learned from."""
        return self._band(self._held_out[2] == Case.REVISIT)

    @cached_property
    def ordinary(self) -> Band | None:
        return self._band(self._held_out[2] == Case.ORDINARY)

    @cached_property
    def by_distance(self) -> list[Band]:
        gaps, _, case = self._held_out
        if not (apart := case != Case.REVISIT).any():
            return []
        # Rounded, so that a grid's equal distances stay together whatever the labels' jitter.
        steps = np.round(4 * np.log2(gaps.clip(1e-3)))
        number = np.searchsorted(np.unique(np.quantile(steps[apart], DISTANCE_QUANTILES, method="lower")), steps)
        return [band for each in np.unique(number) if (band := self._band(apart & (number == each)))]

    @cached_property
    def bursts(self) -> tuple[int, Change] | None:
        """The usual number of packets in a burst, and what fusing them does for the model."""
        training, data, rows = self.training, self.data, self.training.held_rows
        together = np.column_stack([data.burst[rows].astype(np.uint64), data.split.unit[rows]])
        _, first, burst, sizes = np.unique(together, return_index=True, return_inverse=True, return_counts=True, axis=0)
        several = sizes >= FEWEST_PACKETS
        stood = training.survey.burst is not None or (data.sites and several[burst].mean() > 0.5)
        if not stood or several.sum() < FEWEST_BURSTS:
            return None
        fused = training.model.bursts.fuse(training.held_posterior.top(BurstFusion.CANDIDATES), burst, training.model)
        if data.sites:
            after = distance(fused.estimate, means(data.position[rows], burst))
        else:
            after = 1.0 * (fused.zone.argmax(1) != data.zone[rows[first]])
        before, unit = means(training.validation.losses, burst), data.split.unit[rows[first]]
        return int(np.median(sizes[several])), Change(before[several], after[several], unit[several])
