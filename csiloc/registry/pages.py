"""The Markdown that MLflow's UI shows. Its links start at `#`, so they hold at any address and port."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from mlflow.entities.model_registry import ModelVersion

from csiloc.reporting.headline import sentences

DECIDED = "**Promotion.**"
"""Starts the paragraph that each decision rewrites. The rest of a description is the user's to edit."""


def text(words: str) -> str:
    """Users' names stay text. Character references mean the same to both UIs' renderers, and backslashes do not."""
    return re.sub(r"[\\`*_\[\]<>&|~#!$@\n\r]|:(?=\S)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", words)


def link(label: str, target: str) -> str:
    return f"[{text(label)}]({target})"


def run_page(experiment: str, run_id: str) -> str:
    return f"#/experiments/{experiment}/runs/{run_id}"


def version_page(name: str, number: str | int) -> str:
    return f"#/models/{quote(name)}/versions/{number}"


def description(title: str, summary: Mapping[str, Any], run: str, members: Sequence[ModelVersion]) -> str:
    """What a version is. `run` is the page of the run that made it."""
    paragraphs = [text(" ".join(sentences(summary)))] if summary else []
    report = f", whose {link('report', f'{run}/artifacts/report.html')} has the details" if summary else ""
    paragraphs.append(f"Made by the run {link(title, run)}{report}.")
    if members:
        named = (link(member.tags["title"], version_page(member.name, member.version)) for member in members)
        paragraphs.append(f"**Members:** {', '.join(named)}.")
    return "\n\n".join(paragraphs)


def with_decision(version: ModelVersion, decision: str, reason: str) -> str:
    """The version's description, opening with what was decided. Each version that the reason names is a link."""
    linked = re.sub(
        r"[Vv]ersion (\d+)", lambda found: link(found[0], version_page(version.name, found[1])), text(reason)
    )
    rest = [part for part in (version.description or "").split("\n\n") if part and not part.startswith(DECIDED)]
    return "\n\n".join([f"{DECIDED} This version was {decision}. {linked}", *rest])
