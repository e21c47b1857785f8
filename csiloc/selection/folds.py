"""Trials: training on part of the available rows, to predict the rest."""

from dataclasses import dataclass
from enum import IntEnum
from math import ceil

import numpy as np

from csiloc.estimators import floor
from csiloc.estimators.base import distance
from csiloc.features.base import Feature
from csiloc.features.legendre import phasors
from csiloc.persistence.storage import Stored
from csiloc.selection.dataset import Dataset
from csiloc.settings import FOLDS

HOLE_SHARES = (0.05, 0.03, 0.015, 0.01)
REVISIT_SHARE = 0.06
MOST_HELD = 4000
"""Predictions of one trial. More would add time, which grows with the square of the survey, but no knowledge."""


class Case(IntEnum):
    """The situation that a held-out prediction rehearses."""

    ORDINARY = 0
    HOLE = 1
    """The sample's surroundings were not trained on either."""
    REPHASED = 2
    """Each antenna's phase has turned since the survey, as after a card's reset or a change of cable."""
    REVISIT = 3
    """Other repeats of the sample's own position were trained on."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Row numbers. `case` has a value for each held row, and a row may be held in more than one."""

    train: np.ndarray
    held: np.ndarray
    case: np.ndarray

    def held_blocks(self, data: Dataset, features: tuple[Feature, ...]) -> list[np.ndarray]:
        blocks = data.blocks(features, self.held)
        if (changed := self.case == Case.REPHASED).any():
            turn = phasors(np.random.default_rng(0).uniform(0, 2 * np.pi, (changed.sum(), *data.layout.shape[:2])))
            for feature, block in zip(features, blocks, strict=True):
                block[changed] = feature.rephased(block[changed], turn)
        return blocks


@dataclass(frozen=True)
class Rehearsal(Stored):
    """Holds out each of the first `folds` folds in turn; or, with none, only the dataset's validation rows.

    without: a further fold that is never trained on.
    mishaps: whether each trial also rehearses the cases that are not ordinary.
    """

    folds: int = 0
    without: int | None = None
    mishaps: bool = False

    @classmethod
    def covering(cls, units: int, data: Dataset, site: str | None, most: int = FOLDS) -> "Rehearsal":
        """As many folds as it takes to hold out so many units."""
        return cls(min(most, ceil(units * FOLDS / len(np.unique(data.split.unit[data.rows(site)])))))

    def trials(self, data: Dataset, site: str | None) -> list[Trial]:
        rows = data.rows(site)
        fold = data.split.fold[rows]
        held = [fold == number for number in np.unique(fold)[: self.folds]]
        held = held or [np.isin(rows, data.validation_rows(site))]
        return [self._trial(data, rows, out, np.random.default_rng(number)) for number, out in enumerate(held)]

    def _trial(self, data: Dataset, rows: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> Trial:
        fold, calibrates = data.split.fold[rows], data.split.calibrates[rows]
        hole = _holes(data.position[rows], rng) if self.mishaps else np.zeros(len(rows), bool)
        # A hole must leave something to train on, and ordinary samples both to choose and to calibrate.
        if set(calibrates[out & ~hole]) != set(calibrates[out]) or (out | hole).mean() > 0.5:
            hole[:] = False
        ordinary, train = out & ~hole, ~out & ~hole
        if (fewer := train & (fold != self.without)).any():
            train = fewer
        rephased = ordinary & ~calibrates & (self.mishaps and data.layout.is_complex)
        revisit = np.zeros(len(rows), bool)
        if self.mishaps:
            revisit[train] = _spare_repeats(data.position[rows[train]], rng) & ~calibrates[train]
        limits = MOST_HELD, MOST_HELD // 4, 1 + rephased.sum() // 4, MOST_HELD // 4
        masks = ordinary, hole, rephased, revisit
        held = [np.sort(rng.permutation(rows[mask])[:most]) for mask, most in zip(masks, limits, strict=True)]
        train &= ~revisit
        return Trial(
            rows[train], np.concatenate(held), np.repeat(np.array(list(Case), np.int8), [len(part) for part in held])
        )


def _holes(position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Discs of a few sizes, around surveyed points, that hold about a tenth of the samples."""
    hole = np.zeros(len(position), bool)
    for share in HOLE_SHARES:
        gaps = distance(position[:, :2], position[rng.choice(np.flatnonzero(~hole)), :2])
        hole |= gaps < np.quantile(gaps, share)
    return hole


def _spare_repeats(position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A few samples whose position keeps another; none unless the survey is mostly repeats, as a grid of points is."""
    spare = np.ones(len(position), bool)
    spare[np.unique(floor.cells(position), return_index=True)[1]] = False
    return spare & (rng.random(len(position)) < REVISIT_SHARE) & (spare.mean() >= 0.5)
