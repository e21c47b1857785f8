"""Output that appears whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from csiloc.errors import CsilocError


def check_replaceable(folder: Path, marker: str) -> None:
    """Refuse a path that holds anything but an earlier output, which is known by its `marker` file."""
    if folder.exists() and not (folder / marker).is_file() and (not folder.is_dir() or any(folder.iterdir())):
        raise CsilocError(f"{folder} exists and has no {marker}, so it is left alone. Choose another path.")


@contextmanager
def replacing(target: Path, marker: str | None = None) -> Iterator[Path]:
    """Yield a path to write, which becomes `target` only if the block succeeds.

    With `marker` the path is a new, empty folder, and an earlier output that has that file is replaced.
    Without it the path is a file to create, and a folder is never replaced.
    """
    target = target.resolve()
    if marker:
        check_replaceable(target, marker)
    elif target.is_dir():
        raise CsilocError(f"{target} is a folder; give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    try:
        draft = scratch / target.name
        if marker:
            draft.mkdir()
        yield draft
        if target.is_dir():
            target.rename(scratch / f"{target.name}.old")
        draft.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
