"""A model as a Python package, with a copy of the code that runs it and without the training stack."""

import json
import keyword
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import csiloc
import csiloc_flows
from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.persistence import storage
from csiloc.persistence.schema import encode
from csiloc.registry import code

MARKER = "pyproject.toml"
NEEDED = ("numpy", "pydantic", "pyserial", "safetensors", "threadpoolctl", "tqdm", "xxhash")
NEEDED_TO_SERVE = ("fastapi", "uvicorn")
NEEDED_BY_PART = {"fcf": "scipy"}
CANDIDATE_PARTS = ("custom-estimator", "custom-feature")
NEEDED_BY_CANDIDATES = ("scikit-learn", "skops")
"""At the very versions that stored the candidate, since scikit-learn reads no other version's estimators."""
TAKEN_NAMES = {*NEEDED, *NEEDED_TO_SERVE, "csiloc", "csiloc_flows", "pip", "python", "scipy", "serial", "sklearn"}


def export(model: Model, folder: Path, name: str) -> list[str]:
    """Write the package `name`. Returns the requirements that the model's own candidates add."""
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", name):
        raise CsilocError(f"The name {name!r} cannot be imported. Use lower-case letters, digits and underscores.")
    if keyword.iskeyword(name) or name in TAKEN_NAMES or name in sys.stdlib_module_names:
        raise CsilocError(f"The name {name!r} means something else in Python. Choose another.")
    parts = list(_parts(encode(model)))
    paths = {part["fields"]["path"] for part in parts if part["part"] in CANDIDATE_PARTS}
    candidates = [code.candidate_code(path) for path in sorted(paths)]
    needed = [*NEEDED, *{NEEDED_BY_PART[part["part"]] for part in parts if part["part"] in NEEDED_BY_PART}]
    added = {each for _, own in candidates for each in (*own, *code.pinned(NEEDED_BY_CANDIDATES))}
    values = _described(model) | {
        "name": name,
        "distribution": name.replace("_", "-"),
        "python": metadata.metadata("csiloc")["Requires-Python"],
        "dependencies": json.dumps(_ranges(needed) + sorted(added)),
        "serve": json.dumps(_ranges(NEEDED_TO_SERVE)),
    }
    with replacing(folder, MARKER) as draft:
        package = draft / "src" / name
        for module in (csiloc, csiloc_flows):
            ignore = shutil.ignore_patterns("__pycache__", ".*")
            shutil.copytree(module.__path__[0], package / "code" / module.__name__, ignore=ignore)
        for path, source in (each for sources, _ in candidates for each in sources.items()):
            (package / "code" / path).parent.mkdir(parents=True, exist_ok=True)
            (package / "code" / path).write_bytes(source)
        (package / "model").mkdir()
        storage.write(model, package / "model", "model")
        targets = {"pyproject": draft / MARKER, "readme": draft / "README.md", "package": package / "__init__.py"}
        for template, target in targets.items():
            text = (files(__package__) / "template" / f"{template}.txt").read_text("utf-8")
            target.write_text(Template(text).substitute(values), "utf-8")
    return sorted(added)


def _parts(node: Any) -> Iterator[dict[str, Any]]:
    """Every part of a stored tree."""
    if isinstance(node, dict):
        if node.keys() == {"part", "fields"}:
            yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _parts(child)


def _ranges(names: Iterable[str]) -> list[str]:
    """As csiloc requires them. Exact versions might have no wheel for the small machine."""
    required = [text.partition(";")[0].strip() for text in metadata.requires("csiloc") or ()]
    by_name = {re.split(r"[^\w.-]", text)[0]: text for text in required}
    return [by_name.get(name, name) for name in names]


def _described(model: Model) -> dict[str, str]:
    layout = model.layout
    sample = f"the signal strengths of {layout.shape[0]} access points in dBm, as an array or as {{name: level}}"
    if layout.has_channels:
        kind = "complex channels" if layout.is_complex else "magnitudes"
        sample = f"{kind} of shape {layout.shape}: arrays, antennas, subcarriers"
    columns = model.table(Posterior.unusable(1, len(model.axes), len(model.environments), len(model.zones)))
    return {
        "sample": sample,
        "columns": ", ".join(f"`{column}`" for column in columns),
        "simulated": " from a model of a simulated survey" if model.about.get("simulated") else "",
    }
