"""Which format a source is in."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from csiloc.errors import CsilocError, listing
from csiloc.io.files.source import Source
from csiloc.io.formats import catalogue
from csiloc.io.formats.protocols import CaptureFormat, FileFormat, ReleaseFormat
from csiloc.io.options import ReadOptions


@dataclass(frozen=True)
class Choice:
    """A format's name, and the files that are in it; or its module, if it reads the source as a whole."""

    name: str
    files: list[Path]
    release: ReleaseFormat | None = None


def choose_format(source: Source, files: list[Path], options: ReadOptions) -> Choice | None:
    if options.format:
        module = catalogue.load(options.format)
        of_files = _of_files(options.format)
        if isinstance(module, ReleaseFormat) and (not of_files or module.claims_release(source)):
            return Choice(options.format, [], module)
        if not of_files:
            raise CsilocError(f"The format '{options.format}' needs `claims` and `read`, or their `_release` forms.")
        return Choice(options.format, [file for file in files if of_files.claims(file)] or files) if files else None
    for name in catalogue.names(source.path.is_dir()):
        if isinstance(module := catalogue.load(name), ReleaseFormat) and module.claims_release(source):
            return Choice(name, [], module)
    found: dict[str, list[Path]] = {}
    of_files_named = cache(_of_files)
    for file in files:
        for name in catalogue.names():
            if (module := of_files_named(name)) and module.claims(file):
                found.setdefault(name, []).append(file)
                break
    # A table beside many recordings is a summary of them, such as each one's mean signal strength.
    if 0 < 2 * len(found.get("table", ())) <= max(map(len, found.values()), default=0):
        del found["table"]
    if len(found) > 1:
        kinds = [f"{name} ({listing([source.name(file) for file in own], 2)})" for name, own in found.items()]
        raise CsilocError(
            f"{source.path} has files of several formats: {', '.join(kinds)}. Choose one with format, or set exclude."
        )
    return next((Choice(name, own) for name, own in found.items()), None)


def _of_files(name: str) -> FileFormat | CaptureFormat | None:
    """The format's module, if it reads files one by one."""
    module = catalogue.load(name)
    return module if isinstance(module, FileFormat | CaptureFormat) else None
