"""DATA, and the flags that say how to read it."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any, get_args, get_origin

from csiloc.io.options import ReadOptions
from csiloc.io.text.names import printable

if TYPE_CHECKING:
    from csiloc.localizer import Localizer
    from csiloc.survey import Survey


def add_data(parser: ArgumentParser, optional: bool = False) -> None:
    """DATA, and a flag for each of `ReadOptions`."""
    parser.add_argument("data", metavar="DATA", nargs="?" if optional else None, help="A survey's file, folder or zip.")
    add_read_flags(parser)


def add_read_flags(parser: ArgumentParser, title: str = "reading DATA") -> None:
    group = parser.add_argument_group(title)
    for name, field in ReadOptions.model_fields.items():
        kind: dict[str, Any] = {"metavar": _choices(field.annotation)}
        if field.annotation in (bool, bool | None):
            kind = {"action": "store_true" if field.annotation is bool else BooleanOptionalAction}
        elif get_origin(field.annotation) is tuple:
            kind["action"] = "append"
        help = (field.description or "").replace("%", "%%")
        group.add_argument(f"--{name.replace('_', '-')}", dest=f"read.{name}", default=SUPPRESS, help=help, **kind)


def _choices(annotation: Any) -> str:
    words = [word for part in (annotation, *get_args(annotation)) for word in get_args(part) if isinstance(word, str)]
    return "|".join(words) or "VALUE"


def read_flags(arguments: Namespace) -> dict[str, Any]:
    return {name.removeprefix("read."): value for name, value in vars(arguments).items() if name.startswith("read.")}


def read_data(arguments: Namespace, like: "Localizer | None" = None) -> "Survey":
    """For a model, `like`, DATA is read as its training data was, and the reader's notes go to standard error."""
    from csiloc.io import read

    survey = read(arguments.data, like=like, **read_flags(arguments))
    for note in survey.notes if like else ():
        notify(note)
    return survey


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
