"""How each member fared in cross-validation, for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from csiloc.estimators.base import distance
from csiloc.inference.model import Model
from csiloc.recipes.members import Fitted
from csiloc.recipes.stage import OutOfFold
from csiloc.selection.dataset import Task
from csiloc.selection.folds import Case

WHY = (
    "Each member's mean error on held-out samples: as they are, in a held-out region, with the antennas' phases "
    "turned, at a surveyed place, at another gain, and with arrays lost, as far as those apply."
)


def member_notes(model: Model, kept: dict[Task, OutOfFold], fitted: Sequence[Fitted]) -> dict[str, dict[str, Any]]:
    """A table for each site whose members met perturbations."""
    notes = {}
    for task, held in kept.items():
        if task.classifies or (held.case == Case.ORDINARY).all():
            continue
        combined = model.sites[task.environment].combiner.combine(held.predictions)
        shares = dict(
            zip(held.members, (held.importance @ combined.weights / held.importance.sum()).tolist(), strict=True)
        )
        rows = [
            {"member": each.spec.name, **_by_case(each.prediction.estimate, held)}
            | {"weight_share": shares.get(each, 0.0), "kept": each in shares}
            for each in fitted
            if each.spec.task == task
        ]
        rows.append({"member": "combined", **_by_case(combined.estimate, held)})
        notes[f"Members: {task}"] = {"why": WHY, "rows": rows}
    return notes


def _by_case(estimate: np.ndarray, held: OutOfFold) -> dict[str, float]:
    errors = distance(estimate, held.true)
    return {f"{Case(case).name.lower()}_m": float(errors[held.case == case].mean()) for case in np.unique(held.case)}
