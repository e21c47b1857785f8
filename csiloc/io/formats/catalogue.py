"""The known formats. Another package adds one by naming its module in the entry-point group `csiloc.formats`.

A format is a module that follows one of the protocols in `csiloc.io.formats.protocols`.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from csiloc.errors import CsilocError

BUILT_IN = {
    **{name: f"datasets.{name}" for name in ("ctw", "uci", "mamimo", "dichasus")},
    **{name: f"arrays.{name}" for name in ("numpy", "hdf5", "matlab", "netcdf")},
    **{name: f"wifi.{name}" for name in ("nexmon", "picoscenes", "feitcsi", "atheros", "intel", "esp32")},
    "jsonl": "wifi.scan_lines",
    "touchstone": "vna.touchstone",
    "vna": "vna.exports",
    "table": "tables.table",
}
"""Each format's module, in the order in which they are tried."""


@cache
def plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group="csiloc.formats")) if point.name not in BUILT_IN}


def names(with_plugins: bool = True) -> Iterator[str]:
    """Built-in formats first: the search for plugins is slow, and is spared where one of those fits."""
    yield from BUILT_IN
    if with_plugins:
        yield from plugins()


def load(name: str) -> Any:
    if name in BUILT_IN:
        return import_module(f"csiloc.io.formats.{BUILT_IN[name]}")
    if name not in plugins():
        raise CsilocError(f"Unknown format '{name}'. The formats are: {', '.join(names())}.")
    try:
        return plugins()[name].load()
    except (ImportError, AttributeError) as error:
        raise CsilocError(f"The plugin for the format '{name}' ({plugins()[name].value}) fails: {error}") from error
