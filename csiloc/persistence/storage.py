"""Models on disk: NAME.json holds a tree of parts, and NAME.safetensors its arrays. Nothing is pickled."""

import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from safetensors.numpy import save as serialize

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.persistence.migrations import MIGRATIONS
from csiloc.persistence.schema import decode, encode

FORMAT_VERSION = 2
ARRAY_KEYS = {1: "array", 2: "$array"}
"""By format version: an object with this one key names an array."""

Kind = TypeVar("Kind")


def contents(value: Any) -> tuple[str, dict[str, np.ndarray]]:
    """A part as JSON, and the arrays that the JSON names."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.ascontiguousarray(array)
        return {ARRAY_KEYS[FORMAT_VERSION]: name}

    return json.dumps(encode(value), default=set_aside), arrays


def save(value: Any, folder: Path, name: str) -> None:
    """Write `folder`, whole or not at all, as NAME.json and NAME.safetensors."""
    with replacing(folder, f"{name}.json") as draft:
        write(value, draft, name)


def write(value: Any, folder: Path, name: str) -> None:
    """Add NAME.json and NAME.safetensors to a folder that is being drafted."""
    tree, arrays = contents(value)
    (folder / f"{name}.safetensors").write_bytes(serialize(arrays))
    (folder / f"{name}.json").write_text(f'{{"format_version": {FORMAT_VERSION}, "{name}": {tree}}}', "utf-8")


def load(kind: type[Kind], folder: Path, name: str) -> Kind:
    """Read what `save` wrote, in this release or an earlier one."""
    if not (folder / f"{name}.json").is_file():
        raise CsilocError(f"{folder} is not a csiloc {name}: it has no {name}.json.")
    try:
        document = json.loads((folder / f"{name}.json").read_bytes())
        if (version := document["format_version"]) in ARRAY_KEYS:
            tree = _with_arrays(document[name], ARRAY_KEYS[version], load_file(folder / f"{name}.safetensors"))
            for older in range(version, FORMAT_VERSION):
                tree = MIGRATIONS[older](tree)
            value: Kind = decode(tree, kind, name)
            return value
    except KeyError as error:
        raise CsilocError(f"The {name} in {folder} is damaged: it lacks {error}.") from None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise CsilocError(f"The {name} in {folder} is damaged: {error}.") from None
    raise CsilocError(f"{folder} has format version {version}; this csiloc reads up to {FORMAT_VERSION}. Upgrade it.")


def _with_arrays(node: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_with_arrays(item, key, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {key}:
        return arrays[node[key]]
    return {name: _with_arrays(item, key, arrays) for name, item in node.items()}
