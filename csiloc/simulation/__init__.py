"""A seeded, physical channel simulator: the source of the default data, and of surveys for tests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csiloc.simulation.raw import write_raw
    from csiloc.simulation.settings import Simulation
    from csiloc.simulation.surveys import simulate

__all__ = ["Simulation", "simulate", "write_raw"]

# Imported on first use, so that reading the settings does not load SciPy or h5py.
_HOMES = {"Simulation": "settings", "simulate": "surveys", "write_raw": "raw"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
