"""Moving the `champion` alias: by a fair comparison, by hand, or back."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from csiloc.errors import CsilocError
from csiloc.registry.versions import Registry, resolve, uri

if TYPE_CHECKING:
    from csiloc.recipes.comparison import Comparison

CHAMPION = "champion"
BY_HAND = "It was promoted by hand."
DECISION, REASON, REPLACED = "promotion.decision", "promotion.reason", "promotion.replaced"


def champion(client: MlflowClient, name: str) -> ModelVersion | None:
    number = client.get_registered_model(name).aliases.get(CHAMPION)
    return None if number is None else client.get_model_version(name, str(number))


def standing(registry: Registry, version: ModelVersion, compare: Callable[[Path], "Comparison"], scratch: Path) -> str:
    """Judge a version if that is still to do, and say where it stands."""
    if "DVC_EXP_BASELINE_REV" in os.environ:
        return "An experiment is not considered for champion until `dvc repro` runs on it."
    reason = _decide(registry, version, compare, scratch)
    holder = champion(registry.client, version.name)
    if holder and holder.run_id == version.run_id:
        return f"It is the champion. {reason}"
    return f"The champion is {f'version {holder.version}' if holder else 'not set'}. {reason}"


def _decide(registry: Registry, version: ModelVersion, compare: Callable[[Path], "Comparison"], scratch: Path) -> str:
    """Give the alias to `version` if it beats the champion, whose folder `compare` takes. Returns the reason.

    Each version is judged once, so that a rerun does not undo a rollback.
    """
    client = registry.client
    with registry.project.lock("promotion"):
        if DECISION in (tags := client.get_model_version(version.name, version.version).tags):
            return str(tags[REASON])
        holder, figures = champion(client, version.name), {}
        if holder is None:
            wins, reason = True, "There was no champion."
        elif holder.run_id == version.run_id:
            wins, reason = True, tags.get(REASON, BY_HAND)
        elif not registry.has_files(holder):
            wins, reason = True, f"The files of the champion, version {holder.version}, are gone."
        else:
            contest = compare(registry.download(holder, scratch))
            wins, reason, figures = contest.won, f"Against version {holder.version}: {contest}", contest.figures
        for name, value in figures.items():
            client.log_metric(version.run_id, f"promotion_{name}", value)
        # In this order, a crash between any two steps leaves a state that the next call completes.
        _tag(client, version, {REASON: reason} | {f"promotion.{name}": str(value) for name, value in figures.items()})
        if wins:
            _crown(client, version)
        _tag(client, version, {DECISION: "promoted" if wins else "rejected"})
        return reason


def promote(client: MlflowClient, version: ModelVersion) -> None:
    _crown(client, version)
    _tag(client, version, {REASON: BY_HAND, DECISION: "promoted"})


def _crown(client: MlflowClient, version: ModelVersion) -> None:
    """Make a version the champion, and remember which one it replaced."""
    holder = champion(client, version.name)
    if holder and holder.run_id != version.run_id:
        _tag(client, version, {REPLACED: str(holder.version)})
    client.set_registered_model_alias(version.name, CHAMPION, version.version)


def roll_back(client: MlflowClient, name: str) -> ModelVersion:
    """Give the alias back to the version that the champion replaced."""
    holder = resolve(client, f"models:/{name}@{CHAMPION}")
    if REPLACED not in holder.tags:
        raise CsilocError(f"The champion, {uri(holder)}, replaced no other version, so there is none to go back to.")
    earlier = resolve(client, f"models:/{name}/{holder.tags[REPLACED]}")
    _tag(client, holder, {DECISION: "rolled back", REASON: f"It was rolled back to version {earlier.version}."})
    client.set_registered_model_alias(name, CHAMPION, earlier.version)
    return earlier


def _tag(client: MlflowClient, version: ModelVersion, tags: dict[str, str]) -> None:
    for name, value in tags.items():
        client.set_model_version_tag(version.name, version.version, name, value)
        client.set_tag(version.run_id, name, value)
