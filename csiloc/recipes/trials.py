"""Trials: training on part of the available rows, to predict the rest."""

from dataclasses import dataclass

import numpy as np

from csiloc.recipes.dataset import Dataset
from csiloc.storage import Stored


@dataclass(frozen=True, eq=False)
class Trial:
    """Row numbers. `in_hole` has a value for each held row."""

    train: np.ndarray
    held: np.ndarray
    in_hole: np.ndarray


@dataclass(frozen=True)
class Rehearsal(Stored):
    """Holds out each of the first `folds` folds in turn.

    without: a further fold that is never trained on.
    holes: the share of the floor that each trial also leaves unsurveyed.
    """

    folds: int = 1
    without: int | None = None
    holes: float = 0.0

    def trials(self, data: Dataset, site: str | None) -> list[Trial]:
        rows = data.rows(site)
        fold = data.split.fold[rows]
        trials = []
        for number in np.unique(fold)[: self.folds].tolist():
            hole = np.zeros(len(rows), bool)
            held = (fold == number) | hole
            train = ~held & (fold != self.without)
            trials.append(Trial(rows[train if train.any() else ~held], rows[held], hole[held]))
        return trials
