"""Reading the field's file formats into a `Survey`, and writing one."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from csiloc.io.options import ReadOptions
    from csiloc.survey import Survey

__all__ = ["read", "write"]


def read(
    path: str | PathLike[str], options: "ReadOptions | None" = None, *, like: Any = None, **settings: Any
) -> "Survey":
    """The survey in a file, folder or zip. Keywords are `ReadOptions` fields, and override `options`.

    `like` is a localizer, a survey or its `reading`: data of the same format is read as that one's was.
    """
    from csiloc.io.options import ReadOptions
    from csiloc.io.reading import read_survey
    from csiloc.io.remembering import EarlierReading, reading_of

    stated = {**(options.model_dump(exclude_defaults=True) if options else {}), **settings}
    return read_survey(
        Path(path).expanduser(), ReadOptions.parse(stated), EarlierReading(reading_of(like), set(stated))
    )


def write(survey: "Survey", path: str | PathLike[str]) -> None:
    """Save a survey in the plain form, as `.npz`, `.h5` or `.hdf5`."""
    from csiloc.io.formats.arrays.writing import write_plain

    write_plain(survey, Path(path).expanduser())
