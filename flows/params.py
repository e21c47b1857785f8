"""`params.yaml`, and the jobs that it or the command line describes."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from csiloc.errors import CsilocError, listing
from csiloc.io.options import TABLES, ReadOptions
from csiloc.options import Options
from csiloc.settings import Settings, split_named
from csiloc.simulation.settings import Simulation
from csiloc.studies import STUDIES

PARAMS = Path("params.yaml")
DATA, READ, SPLIT = "data", "csiloc.read", "csiloc.split"
"""The tags of a run that say where its survey is, how it was read and how it was split."""

PRESETS: dict[str, dict[str, Any]] = {
    "ctw2019": {"recipe": "slope-ensemble", "split": {"kind": "random", "test": 0.1}},
    "uci-2.4ghz": {"recipe": "cascade", "split": {"kind": "random", "test": 0.25}},
}
"""Each public data set's protocol in its paper."""

RECIPE_SECTIONS = {
    "auto": {"auto", "slopes"},
    "slope-ensemble": {"slope_ensemble", "slopes", "knn"},
    "cascade": {"cascade"},
    "knn": {"knn", "slopes"},
}
"""The sections of the settings that each recipe reads."""


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise CsilocError(f"A name is up to 100 letters, digits, '_', '-' and '.'; {name!r} is not.")
    return name


class Compute(Options):
    """Where the work is done. A change here retrains nothing."""

    cluster: str | None = Field(None, description="A Dask scheduler's address. Default: this machine's cores.")
    work: Path | None = Field(None, description="A folder that every worker sees. Default: .csiloc/work.")
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="Where networks are trained.")
    cache_gb: NonNegativeFloat = Field(4.0, description="How much computed features may take up between runs.")


class Job(Settings):
    """One survey, and all that decides its model."""

    name: str
    data: str
    read: ReadOptions = ReadOptions()

    _named = field_validator("name")(check_name)

    @classmethod
    def layered(cls, *layers: Mapping[str, Any]) -> Self:
        """Later layers override earlier ones, and a layer's own keys override its `preset`."""
        return cls.parse(reduce(_overlaid, (part for layer in layers for part in _with_preset(layer)), {}))

    @property
    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})

    @property
    def side_files(self) -> list[Path]:
        """The files that the settings name: label tables, and a split."""
        split = self.split.file and re.sub(r"(?<=\.npz):.*", "", self.split.file)
        named = (Path(file).expanduser() for file in (*(getattr(self.read, name) for name in TABLES), split) if file)
        return [file for file in named if file.is_file()]

    def relocated(self, move: Callable[[str], str], exists: Callable[[str], bool]) -> Self:
        """With `move` applied to each path. A table that `exists` denies is a name within the data, and stays."""
        tables = {name: move(file) for name in TABLES if (file := getattr(self.read, name)) and exists(file)}
        split = self.split.model_copy(update={"file": self.split.file and move(self.split.file)})
        return self.model_copy(
            update={"data": move(self.data), "read": self.read.model_copy(update=tables), "split": split}
        )

    def relevant(self) -> dict[str, Any]:
        """Plain values, less the sections that only other recipes read."""
        unread = set().union(*RECIPE_SECTIONS.values()) - RECIPE_SECTIONS[self.recipe]
        return self.model_dump(mode="json", exclude=unread, exclude_none=True)

    @property
    def candidates(self) -> list[str]:
        return [candidate.path for candidate in self.auto.candidates] if self.recipe == "auto" else []


class Params(Options):
    """`shared` holds the file's other keys: the settings that all surveys start from."""

    surveys: dict[str, dict[str, Any]] = Field(default_factory=dict)
    simulations: dict[str, Simulation] = Field(default_factory=dict)
    studies: dict[str, str] = Field(default_factory=dict)
    compute: Compute = Compute()
    shared: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _jobs_are_valid(self) -> Self:
        Job.layered(self.shared, {"name": "shared", "data": ""})
        for name in (*self.simulations, *self.surveys):
            if "." in check_name(name):
                raise ValueError(f"DVC reads a dot in a name as nesting, so '{name}' needs another name")
        if unknown := set(self.studies) - set(STUDIES):
            raise ValueError(f"There is no study {listing(unknown)}. There are: {', '.join(STUDIES)}")
        for name in self.surveys:
            try:
                self.job(name)
            except CsilocError as error:
                raise ValueError(f"surveys.{name}: {error}") from None
        return self

    @classmethod
    def load(cls, path: Path = PARAMS) -> Self:
        values = parse_yaml(path.read_bytes(), str(path)) or {}
        if not isinstance(values, dict):
            raise CsilocError(f"{path} must map the names of settings to their values.")
        own = {name: values.pop(name) for name in ("surveys", "simulations", "studies", "compute") if name in values}
        try:
            return cls.parse({name: value or {} for name, value in own.items()} | {"shared": values})
        except CsilocError as error:
            raise CsilocError(f"{path}: {error}") from None

    def job(self, name: str) -> Job:
        if name not in self.surveys:
            raise CsilocError(f"There is no survey '{name}'. There are: {listing(self.surveys)}.")
        if "data" not in self.surveys[name]:
            raise CsilocError("It needs `data`: the path of its file or folder.")
        return Job.layered(self.shared, self.surveys[name], {"name": name})


def parse_yaml(text: str | bytes, source: str) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    try:
        return YAML(typ="safe").load(text)
    except YAMLError as error:
        raise CsilocError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, given = text.partition("=")
        if not (key and equals):
            raise CsilocError(f"--set takes KEY=VALUE, such as slopes.degree=5; '{text}' is not.")
        nested = parse_yaml(given, f"The value of {key}")
        for part in reversed(key.strip().split(".")):
            nested = {part: nested}
        values = _overlaid(values, nested)
    return values


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def _with_preset(layer: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    own = dict(layer)
    if (preset := own.pop("preset", None)) is not None and preset not in list(PRESETS):
        raise CsilocError(f"There is no preset '{preset}'. There are: {listing(PRESETS)}.")
    if isinstance(split := own.get("split"), str):
        # The shorthand names the kind alone, and keeps the shares that an earlier layer gave.
        own["split"] = split_named(split)
    if isinstance(own.get("split"), Mapping) and "kind" in own["split"]:
        own["split"] = {"file": None, "region": None, **own["split"]}
    return [*_with_preset(PRESETS[preset]), own] if preset else [own]


def _overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _overlaid(merged[key], value) if both else value
    return merged
