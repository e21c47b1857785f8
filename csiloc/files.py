"""Output that appears whole or not at all, and that replaces nothing but what csiloc wrote.

A model, a store and a single file are known by their names and contents. Any other folder lists its own files.
"""

import json
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

from csiloc.errors import CsilocError, listing

MANIFEST = ".csiloc-files.json"
SIMULATION_MARKER = "simulated.json"
"""Lies beside simulated files, and holds the simulator's settings."""
LITTER = {".DS_Store", "Thumbs.db"}
"""What file browsers leave in any folder that they show."""
END_BYTES = 2**16
"""A file is judged by its size and this much of each end, so that checking a store of many gigabytes is quick."""


@dataclass(frozen=True)
class FileKind:
    """A kind of output file: what a message calls it, and a pattern that the ends of every such file match."""

    name: str
    signature: bytes

    def matches(self, file: Path) -> bool:
        return file.is_file() and re.search(self.signature, _ends(file)) is not None


_ANSWERS = rb"\A(?=(x,y|zone),(\w+,)*reliable\b)"
PREDICTIONS = FileKind("table of predictions", _ANSWERS + rb"(?!.*,true_)")
ERRORS = FileKind("table of errors", _ANSWERS + rb".*,true_")
STUDY_TABLE = FileKind("study's table", rb"\A.*,simulated\r?\n")
REPORT = FileKind("report", rb"(?is)\A\s*<!doctype html>.*?<title>[^<]*csiloc")
PLOT_METADATA = {"Creator": "csiloc plot"}
"""For `savefig`. Version 0.1 signed nothing: its plot of a survey is Matplotlib's PNG of 1300 by 520 pixels."""
PLOT = FileKind("plot", rb"(?s)csiloc plot|\A.{12}IHDR\0\0\x05\x14\0\0\x02\x08.{20,30}Matplotlib")

_KNOWN = {
    "model.json": (
        rb'(?s)\A\{\s*"format_version": ?\d+,.*?"model":',
        r"model\.(json|safetensors)|run\.json|report\.html",
    ),
    "survey.zarr/zarr.json": (rb'"zarr_format"', r"survey\.json|survey\.zarr/(.+/)?(zarr\.json|c(/\d+)*)"),
}
"""The folders that need no manifest. For each marker file: what it holds, and the paths that are written with it."""
_UNLISTED = _KNOWN | {
    SIMULATION_MARKER: (
        rb'"preset"',
        r"simulated\.json|survey\.npz|(h_Estimated|r_Position|SNR)_CTW_Train\.h5|[^/]+/Loc_\d+/Lab_139_\d+Ch1\.csv",
    ),
}
"""Version 0.1 wrote a simulation without a manifest too."""
_SHARED = {"model.json": ("model.json", "model.safetensors", "run.json", "report.html")}
"""The folders in which other files may stay, and the names that those must leave free.

Beside a survey they may not, since they would be read as part of it.
"""


def check_output(file: Path, kind: FileKind, inputs: Iterable[str | PathLike[str] | None] = ()) -> None:
    """Refuse to write `file` over one of `inputs`, or over anything but an earlier output of that kind."""
    if not file.exists():
        return
    if file.is_dir():
        raise CsilocError(f"{file} is a folder; give the name of a file.")
    for source in (Path(path).expanduser() for path in inputs if path):
        if source.exists() and file.samefile(source):
            raise CsilocError(f"{file} is part of the data, so it is left alone. Choose another path.")
    if not (kind.matches(file) or (file.is_file() and file.stat().st_size == 0)):
        raise CsilocError(f"{file} exists and is not csiloc's {kind.name}, so it is left alone. Choose another path.")


def check_replaceable(folder: Path, marker: str) -> list[Path]:
    """Refuse a folder that is neither empty nor an earlier output with the file `marker`.

    Returns the user's own entries in it, which replacing the output leaves where they are.
    """
    if not folder.exists() or (folder.is_dir() and not _files(folder)):
        return []
    if marker not in (own := _own_files(folder, marker)):
        raise CsilocError(f"{folder} has no {marker} that csiloc wrote, so it is left alone. Choose another path.")
    others = sorted(_files(folder) - own)
    entries = {name.partition("/")[0] for name in others}
    taken = {*_SHARED[marker], *(name.partition("/")[0] for name in own)} if marker in _SHARED else entries
    if in_the_way := [name for name in others if name.partition("/")[0] in taken]:
        raise CsilocError(
            f"{folder} holds files that csiloc did not write, so it is left alone: {listing(in_the_way)}. "
            "Move them, or choose another path."
        )
    return [folder / name for name in sorted(entries)]


@contextmanager
def replacing(target: Path, marker: str | None = None) -> Iterator[Path]:
    """Yield a path to write, which becomes `target` only if the block succeeds.

    With `marker` the path is a new, empty folder, and only an earlier output that has that file is replaced.
    Without it the path is a file to create. Where a user names that file, call `check_output` first.
    """
    target = target.resolve()
    if marker:
        check_replaceable(target, marker)
    elif target.exists() and not target.is_file():
        raise CsilocError(f"{target} is a {'folder' if target.is_dir() else 'device'}; give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    try:
        draft = scratch / target.name
        if marker:
            draft.mkdir()
        yield draft
        if marker and marker not in _KNOWN:
            stamps = {name: _stamp(draft / name) for name in sorted(_files(draft))}
            (draft / MANIFEST).write_text(json.dumps(stamps, indent=0), "utf-8")
        if marker:
            # Checked again, since files may have arrived while the draft was written.
            _swap(draft, target, scratch / f"{target.name}.old", check_replaceable(target, marker))
        else:
            draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_drafts(target: Path) -> None:
    """Remove what `replacing(target)` had half written when its process was killed."""
    for draft in target.parent.glob(f".{target.name}.*.partial"):
        shutil.rmtree(draft, ignore_errors=True)


def _swap(draft: Path, target: Path, old: Path, kept: list[Path]) -> None:
    if not kept and target != Path.cwd():
        if target.exists():
            target.rename(old)
        draft.rename(target)
        return
    # The user's files never move, so that no crash can take them along.
    if clashes := [entry.name for entry in kept if (draft / entry.name).exists()]:
        raise CsilocError(f"{target} holds files that csiloc did not write, so it is left alone: {listing(clashes)}.")
    old.mkdir()
    for entry in set(target.iterdir()) - set(kept):
        entry.rename(old / entry.name)
    for entry in list(draft.iterdir()):
        entry.rename(target / entry.name)


def _files(folder: Path) -> set[str]:
    """Every file and link below `folder`, by its relative path."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in found if path.name not in LITTER} - {MANIFEST}


def _own_files(folder: Path, marker: str) -> set[str]:
    """The files in `folder` that are as csiloc wrote them."""
    if marker not in _KNOWN and (folder / MANIFEST).is_file():
        stamps = json.loads((folder / MANIFEST).read_bytes())
        return {name for name, stamp in stamps.items() if (folder / name).is_file() and _stamp(folder / name) == stamp}
    if marker in _UNLISTED and FileKind(marker, _UNLISTED[marker][0]).matches(folder / marker):
        named = {name for name in _files(folder) if re.fullmatch(_UNLISTED[marker][1], name)}
        return {name for name in named if not name.endswith(".html") or REPORT.matches(folder / name)}
    return set()


def _stamp(file: Path) -> str:
    return f"{file.stat().st_size}:{zlib.crc32(_ends(file)):08x}"


def _ends(file: Path) -> bytes:
    with file.open("rb") as stream:
        head = stream.read(END_BYTES)
        stream.seek(max(len(head), file.stat().st_size - END_BYTES))
        return head + stream.read()
