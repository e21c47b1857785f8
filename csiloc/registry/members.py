"""A member on disk: a model of its own that takes raw channels, with the evidence about it beside."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from csiloc.inference.model import Model
from csiloc.persistence import storage
from csiloc.recipes.assembly import alone
from csiloc.recipes.members import Fitted
from csiloc.registry.records import MEMBER, Record
from csiloc.selection.dataset import Dataset


def write_member(fitted: Fitted, data: Dataset, key: str, tags: dict[str, str], folder: Path) -> None:
    """Fill a folder that is being drafted. The learner's arrays are stored once, in the model."""
    storage.write(alone(fitted, data), folder, "model")
    storage.write(replace(fitted, member=cast(Any, None)), folder, "evidence")
    Record(
        fitted.spec.label,
        MEMBER,
        key,
        parameters=fitted.spec.parameters | fitted.member.learner.get_params(deep=False),
        metrics={f"validation_{name}": value for name, value in fitted.metrics.items()} | {"seconds": fitted.seconds},
        curves=fitted.curves,
        tags=tags,
        seconds=fitted.seconds,
    ).write(folder)


def read_member(folder: Path) -> Fitted:
    model = storage.load(Model, folder, "model")
    [member] = model.router or [member for site in model.sites.values() for member in site.members]
    return replace(storage.load(Fitted, folder, "evidence"), member=member)
