"""A model folder that says how to register itself, so that the registry can be rebuilt from DVC's outputs."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from csiloc.errors import CsilocError

RECORD = "run.json"
MEMBER, MODEL, STUDY = "member", "model", "study"


@dataclass
class Record:
    """What MLflow is told of a run.

    key: the same for two runs exactly when their data, settings and code are.
    members: the keys of the members that are in a model.
    summary: a model's figures, with the split that they come from.
    """

    title: str
    kind: str
    key: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    members: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)

    def tagged(self, tags: dict[str, str]) -> "Record":
        return replace(self, tags=self.tags | tags)

    def write(self, folder: Path) -> None:
        (folder / RECORD).write_text(json.dumps(asdict(self), indent=1, default=str), "utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Record":
        try:
            return cls(**json.loads((folder / RECORD).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise CsilocError(f"{folder / RECORD} cannot be read: {error}") from None
