"""A member on disk: a model of its own that takes raw channels, with the evidence about it beside."""

from pathlib import Path

from csiloc.inference.model import Model
from csiloc.persistence import storage
from csiloc.recipes.assembly import alone
from csiloc.recipes.members import Fitted
from csiloc.registry.records import MEMBER, Record
from csiloc.selection.dataset import Dataset


def write_member(fitted: Fitted, data: Dataset, key: str, tags: dict[str, str], folder: Path) -> None:
    """Fill a folder that is being drafted. The estimator's arrays are stored once, in the model."""
    storage.write(alone(fitted, data), folder, "model")
    storage.write(fitted, folder, "evidence")
    Record(
        fitted.spec.label,
        MEMBER,
        key,
        parameters=fitted.spec.parameters | fitted.member.estimator.get_params(),
        metrics={f"validation_{name}": value for name, value in fitted.metrics.items()} | {"seconds": fitted.seconds},
        curves=fitted.curves,
        tags=tags,
        seconds=fitted.seconds,
    ).write(folder)


def read_member(folder: Path) -> Fitted:
    model = storage.load(Model, folder, "model")
    parts = [part for part in (model.router, model.zoner, *model.sites.values()) if part]
    [member] = [member for part in parts for member in part.members]
    fitted = storage.load(Fitted, folder, "evidence")
    fitted.member = member
    return fitted
