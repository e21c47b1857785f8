"""Moving the `champion` alias: to a challenger that does better, by hand, or back."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from csiloc.errors import CsilocError
from csiloc.registry import pages
from csiloc.registry.runs import KEY, every, is_active
from csiloc.registry.versions import Registry, has_files, resolve, uri

if TYPE_CHECKING:
    from csiloc.inference.model import Model
    from csiloc.recipes.comparison import Comparison

CHAMPION = "champion"
BY_HAND = "It was chosen by hand."
DECISION, REASON, REPLACED = "promotion.decision", "promotion.reason", "promotion.replaced"

Compare = Callable[["Model"], "Comparison"]
"""Sets the challenger against that champion."""


def champion(client: MlflowClient, name: str) -> ModelVersion | None:
    with suppress(CsilocError):
        return resolve(client, f"models:/{name}@{CHAMPION}")
    return None


def challenge(registry: Registry, challenger: ModelVersion, compare: Compare, scratch: Path) -> str:
    """Judge a version if that is still to do, and say where it stands.

    Each version is judged once, so that a rerun does not undo a rollback.
    """
    if "DVC_EXP_BASELINE_REV" in os.environ:
        return "An experiment is not considered for champion until `dvc repro` runs on it."
    with registry.project.lock("promotion"):
        version = registry.client.get_model_version(challenger.name, challenger.version)
        reason = version.tags[REASON] if DECISION in version.tags else _judge(registry, version, compare, scratch)
    holder = champion(registry.client, version.name)
    if holder and uri(holder) == uri(version):
        return f"It is the champion. {reason}"
    return f"The champion is {f'version {holder.version}' if holder else 'not set'}. {reason}"


def difference(client: MlflowClient, name: str, key: str) -> str:
    """Says so if the champion is not the model with this key."""
    holder = champion(client, name)
    if holder and holder.tags.get(KEY) == key:
        return ""
    same = [each for each in every(client.search_model_versions, f"tags.`{KEY}` = '{key}'") if each.name == name]
    if not same:
        now = f"; the champion is version {holder.version}" if holder else ""
        return f"This model is not registered yet{now}. Run `dvc repro`."
    return (
        f"These errors are those of version {same[0].version}, but the champion is "
        f"{f'version {holder.version}' if holder else 'not set'}. {same[0].tags.get(REASON, '')}"
    ).strip()


def promote(client: MlflowClient, version: ModelVersion) -> None:
    _check_files(client, version)
    _give_alias(client, version)
    _record(client, version, "promoted", BY_HAND)


def roll_back(client: MlflowClient, name: str) -> ModelVersion:
    """Give the alias back to the version that the champion replaced."""
    holder = resolve(client, f"models:/{name}@{CHAMPION}")
    if REPLACED not in holder.tags:
        raise CsilocError(f"The champion, {uri(holder)}, replaced no other version, so there is none to go back to.")
    _check_files(client, earlier := resolve(client, f"models:/{name}/{holder.tags[REPLACED]}"))
    client.set_registered_model_alias(name, CHAMPION, earlier.version)
    _record(client, holder, "rolled back", f"The alias was given back to version {earlier.version} by hand.")
    return earlier


def _judge(registry: Registry, version: ModelVersion, compare: Compare, scratch: Path) -> str:
    client, figures = registry.client, {}
    if (holder := champion(client, version.name)) is None:
        wins, reason = True, "There was no champion before it."
    elif uri(holder) == uri(version):
        wins, reason = True, version.tags.get(REASON, BY_HAND)
    elif not has_files(client, holder):
        wins, reason = True, f"The files of the champion, version {holder.version}, are gone."
    else:
        comparison = _against(registry.download(holder, scratch), compare)
        wins, reason, figures = comparison.won, f"Against version {holder.version}: {comparison}", comparison.figures
    if is_active(client, version.run_id):
        for name, value in figures.items():
            client.log_metric(version.run_id, f"promotion_{name}", value)
    # In this order, a crash between any two steps leaves a state that the next call completes.
    _tag(client, version, {REASON: reason} | {f"promotion.{name}": str(value) for name, value in figures.items()})
    if wins:
        _give_alias(client, version)
    _record(client, version, "promoted" if wins else "rejected", reason)
    return reason


def _against(folder: Path, compare: Compare) -> "Comparison":
    """A champion that does not load here may still be serving elsewhere, with the code that it carries."""
    from csiloc.localizer import load
    from csiloc.recipes.comparison import Comparison

    try:
        model = load(folder).model
    except CsilocError as error:
        return Comparison(False, f"it cannot be loaded, so choose with `csiloc promote`. {error}")
    return compare(model)


def _check_files(client: MlflowClient, version: ModelVersion) -> None:
    if not has_files(client, version):
        raise CsilocError(f"The files of {uri(version)} are gone, as after `mlflow gc`, so it cannot be the champion.")


def _give_alias(client: MlflowClient, version: ModelVersion) -> None:
    """Make a version the champion, and remember which one it replaced."""
    holder = champion(client, version.name)
    if holder and uri(holder) != uri(version):
        _tag(client, version, {REPLACED: str(holder.version)})
    client.set_registered_model_alias(version.name, CHAMPION, version.version)


def _record(client: MlflowClient, version: ModelVersion, decision: str, reason: str) -> None:
    client.update_model_version(version.name, version.version, pages.with_decision(version, decision, reason))
    _tag(client, version, {REASON: reason, DECISION: decision})


def _tag(client: MlflowClient, version: ModelVersion, tags: dict[str, str]) -> None:
    """The version's tags are the record. Its run, which a user may have deleted, gets a copy."""
    has_run = is_active(client, version.run_id)
    for name, value in tags.items():
        client.set_model_version_tag(version.name, version.version, name, value)
        if has_run:
            client.set_tag(version.run_id, name, value)
