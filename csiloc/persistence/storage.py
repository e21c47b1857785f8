"""Models on disk: a JSON tree of known classes, with its arrays in safetensors. Nothing is pickled."""

import json
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from safetensors.numpy import save as serialize

from csiloc.errors import CsilocError
from csiloc.files import replacing

FORMAT_VERSION = 1


class Stored:
    """A class whose instances can be saved. Its name and attribute names are part of the format."""

    known: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Stored.known.setdefault(cls.__name__, cls)

    def state(self) -> dict[str, Any]:
        """What is saved: every attribute that is not derived from the others."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }


Kind = TypeVar("Kind", bound=Stored)


def flatten(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """A JSON tree, and the arrays that it names."""
    arrays: dict[str, np.ndarray] = {}

    def encode(node: Any) -> Any:
        match node:
            case Stored():
                return {"class": type(node).__name__, "state": {k: encode(v) for k, v in node.state().items()}}
            case np.ndarray():
                arrays[name := str(len(arrays))] = np.ascontiguousarray(node)
                return {"array": name}
            case dict():
                return {"dict": [[key, encode(item)] for key, item in node.items()]}
            case tuple():
                return {"tuple": [encode(item) for item in node]}
            case list():
                return [encode(item) for item in node]
            case np.generic():
                return node.item()
        return node

    return encode(value), arrays


def _rebuild(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    match node:
        case {"class": name, "state": state}:
            instance = object.__new__(Stored.known[name])
            vars(instance).update({key: _rebuild(item, arrays) for key, item in state.items()})
            return instance
        case {"array": name}:
            return arrays[name]
        case {"dict": pairs}:
            return {key: _rebuild(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_rebuild(item, arrays) for item in items)
        case list():
            return [_rebuild(item, arrays) for item in node]
    return node


def save(value: Stored, folder: Path, name: str) -> None:
    """Write `folder`, whole or not at all, as NAME.json and NAME.safetensors."""
    with replacing(folder, f"{name}.json") as draft:
        write(value, draft, name)


def write(value: Stored, folder: Path, name: str) -> None:
    """Add NAME.json and NAME.safetensors to a folder that is being drafted."""
    tree, arrays = flatten(value)
    (folder / f"{name}.safetensors").write_bytes(serialize(arrays))
    (folder / f"{name}.json").write_text(json.dumps({"format_version": FORMAT_VERSION, name: tree}), "utf-8")


def load(kind: type[Kind], folder: Path, name: str) -> Kind:
    """Read what `save` wrote."""
    import_module("csiloc.persistence.catalogue")
    if not (folder / f"{name}.json").is_file():
        raise CsilocError(f"{folder} is not a csiloc {name}: it has no {name}.json.")
    try:
        document = json.loads((folder / f"{name}.json").read_text("utf-8"))
        if (version := document["format_version"]) == FORMAT_VERSION:
            value = _rebuild(document[name], load_file(folder / f"{name}.safetensors"))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise CsilocError(f"The {name} in {folder} is damaged: {error}") from None
    if version != FORMAT_VERSION:
        raise CsilocError(f"{folder} has format version {version}; this csiloc reads {FORMAT_VERSION}. Upgrade it.")
    if not isinstance(value, kind):
        raise CsilocError(f"{folder} holds a {type(value).__name__}, not a {name}.")
    return value
