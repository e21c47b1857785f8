"""Taking members from other runs into one ensemble, without letting any be scored on what it has seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.estimators.base import Prediction
from csiloc.recipes.members import Fitted, validation_metrics
from csiloc.selection import units
from csiloc.selection.dataset import ZONE, Dataset
from csiloc.selection.folds import MOST_HELD
from csiloc.selection.splits import PARTS, TEST, Split


def split_of(members: Sequence[Fitted], data: Dataset) -> Split:
    """For members whose split can no longer be drawn again: what none saw is the test set, and what all held out
    validates."""
    seen = np.isin(data.ids, np.concatenate([np.r_[each.trained_on, each.held_out] for each in members]))
    validates = np.zeros(len(data.ids), bool)
    for task in {each.spec.task for each in members if not each.spec.task.classifies}:
        own = (each.held_out[each.ordinary] for each in members if each.spec.task == task or each.spec.task.classifies)
        validates |= np.all([np.isin(data.ids, ids) for ids in own], 0)
    fold = np.where(seen, np.where(validates, 0, 1), TEST).astype(np.int8)
    rank = np.zeros(len(fold), int)
    rank[validates] = np.unique(units.draws(data.split.unit[validates], 0), return_inverse=True)[1]
    description = "as the members were trained: the test set is what none of them saw"
    return replace(
        data.split, fold=fold, part=(rank % PARTS).astype(np.int8), description=description, cross_validated=False
    )


def check_fits(fitted: Fitted, data: Dataset) -> None:
    """Refuse a member that was trained for other data, or has seen what is held back from this."""
    own, label = fitted.layout, fitted.spec.label
    alike = own.shape == data.layout.shape and own.is_complex == data.layout.is_complex
    alike = alike and own.array_names in (None, data.layout.array_names) and fitted.environments == data.environments
    alike = alike and (not own.has_channels or np.array_equal(own.grid, data.layout.grid))
    if not alike or (fitted.spec.task == ZONE and fitted.zones != data.zones):
        raise CsilocError(
            f"Member '{label}' was trained on a survey with another layout, or other environments or zones."
        )
    if not np.isin(fitted.trained_on, data.ids).any():
        raise CsilocError(f"Member '{label}' was trained on another survey.")
    held_back = data.ids[np.r_[data.split.test, data.split.promotion]]
    own_copies = data.ids[data.split.available]
    if count := np.isin(np.setdiff1d(held_back, own_copies), np.r_[fitted.trained_on, fitted.held_out]).sum():
        raise CsilocError(f"Member '{label}' saw {count} of the ensemble's test samples.")


def adopt(fitted: Sequence[Fitted], data: Dataset) -> list[Fitted]:
    """The members, with held-out predictions of this data's validation rows in place of their own.

    A member that learned from those is taken only if it kept out-of-fold predictions of them.
    """
    tasks = {member.spec.task for member in fitted}
    if missing := set(data.tasks) - tasks - ({ZONE} if data.sites else set()):
        raise CsilocError(f"No member does this: {listing(sorted(map(str, missing)))}.")
    validation = {}
    for task in tasks:
        members = [member for member in fitted if member.spec.task == task]
        every_fold = data.split.cross_validated and all(member.spec.refit for member in members)
        wanted = rows = data.rows(task) if every_fold else data.validation_rows(task)
        for member in members:
            learned = np.isin(data.ids[rows], member.trained_on)
            rows = rows[~learned | (member.spec.refit & np.isin(data.ids[rows], member.held_out[member.ordinary]))]
            enough = len(rows) >= min(len(wanted), MOST_HELD) / 2 and member.unit_name in (None, data.split.unit_name)
            if learned.any() and not (member.spec.refit and enough):
                raise CsilocError(
                    f"Member '{member.spec.label}' saw {learned.sum()} of the ensemble's validation samples."
                )
        validation[task] = rows
    return [_adopted(member, validation[member.spec.task], data) for member in fitted]


def _adopted(fitted: Fitted, rows: np.ndarray, data: Dataset) -> Fitted:
    task, ids, member = fitted.spec.task, data.ids[rows], fitted.member
    prediction = member.predict(data.blocks(member.features, rows))
    if (learned := np.isin(ids, fitted.trained_on)).any():
        ordinary = np.flatnonzero(fitted.ordinary)
        known, first = np.unique(fitted.held_out[ordinary], return_index=True)
        recorded = fitted.prediction[ordinary[first[np.searchsorted(known, ids[learned])]]]
        order = np.argsort(np.r_[np.flatnonzero(learned), np.flatnonzero(~learned)])
        prediction = Prediction.joined([recorded, prediction[~learned]])[order]
    if not task.classifies and (offset := fitted.origin - data.origin(task)).any():
        prediction, member = prediction.shifted(offset), replace(member, offset=offset)
    metrics = validation_metrics(prediction.estimate, data.targets(task, rows), task)
    return replace(
        fitted, spec=replace(fitted.spec, chosen_by=()), member=member, held_rows=rows, held_out=ids,
        case=np.zeros(len(rows), np.int8), prediction=prediction, metrics=metrics,
    )  # fmt: skip
