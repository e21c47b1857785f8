"""The error that a user can fix, and helpers that word it."""

from collections.abc import Sized
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import Any


class CsilocError(ValueError):
    """A mistake in the input. The command line shows its message and no traceback."""


def listing(items: Any, limit: int = 8) -> str:
    """The first few of `items`, for a message."""
    items = items if isinstance(items, Sized) else list(items)
    shown = ", ".join(str(item) for item in islice(items, limit))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(count: int, noun: str) -> str:
    """'1 packet', or '1,200 packets'."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CsilocError(
            f"This needs {module}, which is not installed. In csiloc's checkout, run: pip install '.[{extra}]'"
        ) from error
