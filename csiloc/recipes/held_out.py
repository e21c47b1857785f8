"""Rows of the survey as cross-validation predicted them, for a model to infer from as it does from new samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csiloc.estimators.base import Prediction
from csiloc.inference.member import Member
from csiloc.recipes.members import Fitted
from csiloc.selection.dataset import Dataset
from csiloc.selection.folds import Case
from csiloc.uncertainty.novelty import NoveltyDetector


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A row with no recorded prediction was sent to another environment's member, which never saw it.

    scores: each detector's (samples, 2) out-of-fold subspace scores, NaN where it has none.
    """

    data: Dataset
    rows: np.ndarray
    fitted: Mapping[Member, Fitted]
    scores: Mapping[NoveltyDetector, np.ndarray]
    case: Case = Case.ORDINARY

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, mask: np.ndarray) -> Self:
        return replace(self, rows=self.rows[mask])

    def prediction(self, member: Member) -> Prediction:
        fitted = self.fitted[member]
        index = np.full(len(self.data.ids), -1)
        index[fitted.held_rows[fitted.case == self.case]] = np.flatnonzero(fitted.case == self.case)
        recorded = index[self.rows] >= 0
        parts = [fitted.prediction[index[self.rows[recorded]]]]
        if recorded.all():
            return parts[0]
        parts.append(member.predict(self.data.blocks(member.features, self.rows[~recorded])))
        return Prediction.joined(parts)[np.argsort(np.argsort(~recorded, kind="stable"))]

    def subspace_scores(self, detector: NoveltyDetector) -> np.ndarray:
        scores = self.scores[detector][self.rows]
        if (unknown := np.isnan(scores[:, 0])).any():
            scores[unknown] = detector.subspace_scores(self.data.blocks(detector.features, self.rows[unknown]))
        return np.asarray(scores)


def rows_held_by_all(fitted: Iterable[Fitted], data: Dataset, case: Case = Case.ORDINARY) -> np.ndarray:
    """The rows that every member which could learn from them has predicted without doing so."""
    missed, held = np.zeros(len(data.ids), bool), np.zeros(len(data.ids), bool)
    for each in fitted:
        own = each.held_rows[each.case == case]
        missed[np.setdiff1d(data.rows(each.spec.task), own)] = held[own] = True
    return np.flatnonzero(held & ~missed)
