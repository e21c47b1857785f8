"""What a user pointed at: one file, or the files under a folder."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from csiloc.files import SIMULATION_MARKER

IGNORED = re.compile(r"\..*|.*\.dvc|__MACOSX|~\$.*")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts run2 before run10, on every system alike."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))], name


@dataclass(frozen=True)
class Source:
    path: Path
    exclude: tuple[str, ...] = ()

    @cached_property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[Path]:
        """Every file but hidden ones, DVC's and the excluded, in a stable order."""
        return [file for file in self._all if not self.excludes(self.name(file))] if self.exclude else self._all

    @property
    def excluded(self) -> list[Path]:
        return [file for file in self._all if self.excludes(self.name(file))] if self.exclude else []

    def excludes(self, name: str) -> bool:
        """Whether a glob matches a file's path, its name, or a folder above it."""
        globs = (
            glob.lower().replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/") for glob in self.exclude
        )
        return any(fnmatchcase(f"/{name.lower()}/", f"*/{glob}/*") for glob in globs)

    @cached_property
    def _all(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        found: list[Path] = []
        seen = set()
        for parent, folders, names in os.walk(self.path, onerror=_fail, followlinks=True):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted((name for name in folders if not IGNORED.fullmatch(name)), key=natural_key)
            here = Path(parent)
            found += [here / name for name in sorted(names, key=natural_key) if not IGNORED.fullmatch(name)]
        return found

    def name(self, file: Path) -> str:
        """How a message or a label table calls one of the files."""
        return file.relative_to(self.folder).as_posix()

    @property
    def simulated(self) -> bool:
        """Whether a simulator left its mark beside the files."""
        return (self.folder / SIMULATION_MARKER).is_file() or any(file.name == SIMULATION_MARKER for file in self.files)


def head(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def text_head(path: Path, suffixes: tuple[str, ...]) -> str:
    """The ASCII at the start of a file with one of these suffixes: enough to know it by, in any encoding."""
    if path.suffix.lower() not in suffixes:
        return ""
    return head(path, 2**15).replace(b"\0", b"").decode("ascii", "ignore")


def _fail(error: OSError) -> None:
    raise error
