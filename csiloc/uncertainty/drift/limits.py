"""How far residuals may shift by chance, from those of the survey's own held-out samples.

Each limit is a prediction interval of a random-effects model: a share of the residual is common to a day or walk, one
to a part of the floor, and one to a spot. Each shrinks with the number of those that the new samples cover.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from csiloc.uncertainty.drift.matching import median
from csiloc.uncertainty.drift.reference import CELLS_IN_A_BLOCK

FALSE_ALARMS = 0.005
"""The chance of a false alarm for each kind of change. It is shared between the arrays (Bonferroni)."""
FEWEST_VALUES, FEWEST_SETS = 4, 3
"""A median needs this many samples, and a variance this many medians."""
HEAVY_TAILS = 6.0
"""One spot's residuals have far heavier tails than a Gaussian, so their variance counts this many times more."""
CHANNEL_SCATTER = 3.0
"""Between a coarse survey's points, channels match almost at random: one part of the floor looks like several."""
PACKETS_OF_A_SPOT = 10
"""Packets come by the dozen each second, so a few of them are from one spot, wherever their matches lie."""
MOST_GROUPS = 4
"""Days that follow each other are alike, so more of them are no further evidence."""
CELL_PRIOR = 4
"""The weight, in samples, of the prior that a cell is like the others."""


class Spread(NamedTuple):
    """(samples,) where some samples lie: the cell of each one's match, and its walk or day."""

    cell: np.ndarray
    group: np.ndarray


@dataclass(frozen=True)
class Limits:
    """usual, new: the spread of the held-out samples, and of those to be checked.

    are_packets: whether the samples are channels, and not scans.
    """

    usual: Spread
    new: Spread
    arrays: int
    are_packets: bool

    @property
    def level(self) -> float:
        return FALSE_ALARMS / self.arrays

    def spots(self, observed: np.ndarray) -> np.ndarray:
        """For each column of the mask, the effective number of spots that its new samples cover."""
        spots = _effective(self.new.cell, observed)
        return np.minimum(spots, 1 + observed.sum(0) / PACKETS_OF_A_SPOT) if self.are_packets else spots

    def _revisits(self, observed: np.ndarray) -> np.ndarray:
        """On how many days or walks the usual spot was seen. Fading is new on each, unlike a scan's levels."""
        if not self.are_packets:
            return np.ones(observed.shape[1])
        visit = np.unique(self.new.group, return_inverse=True)[1] * (1 + int(self.new.cell.max())) + self.new.cell
        return np.asarray(np.clip(_effective(visit, observed) / _effective(self.new.cell, observed), 1, MOST_GROUPS))

    def shift(self, usual: np.ndarray, new: np.ndarray, least: float) -> np.ndarray:
        """For each column of residuals, the signed shift of their median over its limit, which is at least `least`."""
        usual, new, observed = usual - (centre := median_of(usual)), new - centre, np.isfinite(new)
        spot = _variance(usual)
        group, block = (
            _variance(np.array([median_of(usual[sets == each]) for each in np.unique(sets)]))
            for sets in (self.usual.group, self.usual.cell // CELLS_IN_A_BLOCK)
        )
        scatter = CHANNEL_SCATTER if self.are_packets else 1
        blocks = np.maximum(_effective(self.new.cell // CELLS_IN_A_BLOCK, observed) / scatter, 1)
        groups = np.minimum(_effective(self.new.group, observed), MOST_GROUPS)
        # A walk also is a part of the floor, so the two shares overlap, and the larger stands for both.
        shared = np.fmax(np.nan_to_num(group) / groups, np.where(np.isnan(block), spot, block) / blocks)
        spots = self.spots(observed)
        variance = np.fmax(shared, (1 + HEAVY_TAILS / spots) * spot / (spots * self._revisits(observed)))
        limit = np.maximum(-NormalDist().inv_cdf(self.level) * np.sqrt(variance), least)
        return np.asarray(median_of(new) / limit)

    def against_cells(self, usual: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both, less what is usual in each sample's cell: some parts of a floor always match worse than others."""
        usual, new = usual - (centre := median(usual)), new - centre
        sums, counts = np.zeros((2, 1 + max(self.usual.cell.max(), self.new.cell.max()), usual.shape[1]))
        own, observed = np.nan_to_num(usual), np.isfinite(usual)
        np.add.at(sums, self.usual.cell, own)
        np.add.at(counts, self.usual.cell, observed)
        others = (sums[self.usual.cell] - own) / (counts[self.usual.cell] - observed + CELL_PRIOR)
        return usual - others, new - (sums / (counts + CELL_PRIOR))[self.new.cell]


def median_of(values: np.ndarray) -> np.ndarray:
    """The median of each column; NaN where it has too few values."""
    return np.where(np.isfinite(values).sum(0) >= FEWEST_VALUES, median(values), np.nan)


def _variance(deviations: np.ndarray) -> np.ndarray:
    """Each column's variance, but at least the columns' median one, since few values may well agree by chance."""
    count = np.isfinite(deviations).sum(0)
    variance = np.where(count >= FEWEST_SETS, np.nansum(np.square(deviations), 0) / (count - 2).clip(1), np.nan)
    return np.asarray(np.fmax(variance, median(variance)))


def _effective(sets: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """For each column, Kish's effective number of the sets that its observed samples lie in."""
    order = sets.argsort()
    counts = np.add.reduceat(observed[order], np.unique(sets[order], return_index=True)[1], dtype=float)
    return np.asarray(np.maximum(counts.sum(0) ** 2 / np.square(counts).sum(0).clip(1), 1))
