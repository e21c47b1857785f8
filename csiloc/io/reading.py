"""From a path to a survey: choose the format, read the files, label and join them."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io import registry
from csiloc.io.archive import unpack
from csiloc.io.joining import concatenate
from csiloc.io.options import ReadOptions
from csiloc.io.rows import IN_MEMORY_BYTES, LazyRows, Spool
from csiloc.io.scratch import Scratch
from csiloc.io.source import Source
from csiloc.io.store import is_store, open_store
from csiloc.parallel import progress
from csiloc.survey import Survey

PICKLES = (".pickel", ".pickle", ".pkl", ".pt", ".joblib")


def read_survey(path: Path, options: ReadOptions) -> Survey:
    with naming(path):
        if not path.exists():
            raise CsilocError(f"{path} does not exist.")
        if is_store(path):
            return open_store(path)
        survey = _read_zip(path, options) if _is_zip(path) else _read_source(Source(path), options)
        if prod(survey.csi.shape) * survey.csi.dtype.itemsize <= IN_MEMORY_BYTES:
            return replace(survey, csi=np.ascontiguousarray(survey.csi[:]))
        return survey


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn what the parsers raise on a damaged file into one message that names it."""
    try:
        yield
    except CsilocError:
        raise
    except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        hint = "" if isinstance(error, OSError) and error.errno else " It may be cut off or damaged."
        raise CsilocError(f"{path} cannot be read: {str(error).rstrip('.')}.{hint}") from error


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def _read_zip(path: Path, options: ReadOptions) -> Survey:
    scratch = Scratch(f"Unpacking {path}", 0)
    unpack(path, scratch.path)
    root = scratch.path
    while len(inside := [entry for entry in root.iterdir() if entry.name != "__MACOSX"]) == 1 and inside[0].is_dir():
        root = inside[0]
    try:
        survey = open_store(root) if is_store(root) else _read_source(Source(root), options)
    except CsilocError as error:
        raise CsilocError(str(error).replace(str(root), str(path))) from None

    def fetch(start: int, stop: int, _keep_alive: Scratch = scratch) -> np.ndarray:
        return survey.csi[start:stop]

    return replace(survey, csi=LazyRows(survey.csi.shape, survey.csi.dtype, fetch))


def _read_source(source: Source, options: ReadOptions) -> Survey:
    for name in [options.format] if options.format else registry.BUILT_IN:
        module = registry.load(name)
        if hasattr(module, "read_release") and (options.format or module.claims_release(source)):
            return module.read_release(source, options)
    module, files = _claimed(source, source.files, options)
    spool, parts = Spool(), {}
    for file in progress(files, "Reading"):
        with naming(file):
            part = module.read(file, options)
        if len(files) > 1 and isinstance(part.csi, np.ndarray):
            part = replace(part, csi=spool.add(part.csi))
        parts[source.name(file)] = part
    return concatenate(parts)


def _claimed(source: Source, files: list[Path], options: ReadOptions) -> tuple[Any, list[Path]]:
    """The one format of the files, and those that are in it."""
    found: dict[str, list[Path]] = {}
    for file in files:
        names = [options.format] if options.format else registry.names()
        for name in names:
            if hasattr(module := registry.load(name), "claims") and module.claims(file):
                found.setdefault(name, []).append(file)
                break
    if len(found) == 1:
        [(name, files)] = found.items()
        return registry.load(name), files
    if pickles := [file for file in files if file.suffix.lower() in PICKLES]:
        raise CsilocError(f"{pickles[0]} is a pickle.")
    raise CsilocError(f"{source.path} is in no known format: {listing(found)}.")
