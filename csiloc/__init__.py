"""Turn a survey of radio channel measurements into an indoor localizer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csiloc.errors import CsilocError
    from csiloc.io import read
    from csiloc.localizer import Localizer, load
    from csiloc.survey import Survey

__all__ = ["CsilocError", "Localizer", "Survey", "load", "read"]

# Imported on first use, so that `csiloc --help` pays for none of them.
_HOMES = {"CsilocError": "errors", "Localizer": "localizer", "Survey": "survey", "load": "localizer", "read": "io"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'csiloc' has no attribute {name!r}")
    return getattr(import_module(f"csiloc.{_HOMES[name]}"), name)
