"""From a path to a survey: choose the format, read the files, label and join them."""

import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.rows import IN_MEMORY_BYTES, LazyRows, Spool
from csiloc.io.channels.synchronizing import join_arrays
from csiloc.io.files.archive import unpack
from csiloc.io.files.scratch import Scratch
from csiloc.io.files.source import Source
from csiloc.io.formats import catalogue as registry
from csiloc.io.formats.wifi.captures import Capture, surveys
from csiloc.io.labels.attaching import by_file, by_row, by_time, from_file, only_value
from csiloc.io.labels.tables import Labels, read_labels, rows_by_file, table_path
from csiloc.io.options import ReadOptions
from csiloc.io.store import is_store, open_store
from csiloc.parallel import progress
from csiloc.survey import Rows, Survey

PICKLES = (".pickel", ".pickle", ".pkl", ".pt", ".joblib")
MAX_ZIP_DEPTH = 2
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
)


def read_survey(path: Path, options: ReadOptions) -> Survey:
    with _naming(path):
        if not path.exists():
            raise CsilocError(f"{path} does not exist.")
        if is_store(path):
            return open_store(path)
        survey = _read_source(Source(path), options, 0)
        if survey.csi is not None and _is_small(survey.csi):
            return replace(survey, csi=np.ascontiguousarray(survey.csi[:]))
        return survey


def _is_small(csi: Rows) -> bool:
    return prod(csi.shape) * csi.dtype.itemsize <= IN_MEMORY_BYTES


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn what the parsers raise on a damaged file into one message that names it."""
    try:
        yield
    except CsilocError:
        raise
    except DAMAGE as error:
        hint = "" if isinstance(error, OSError) and error.errno else " It may be cut off or damaged."
        raise CsilocError(f"{path} cannot be read: {str(error).rstrip('.')}.{hint}") from error


def _read_source(source: Source, options: ReadOptions, depth: int) -> Survey:
    files = [file for file in source.files if file.suffix.lower() != ".zip"]
    zips = [file for file in source.files if file.suffix.lower() == ".zip"]
    if zips and not files and len(zips) == 1:
        return _read_zip(zips[0], options, depth)

    paths = [table_path(source, options, setting) for setting in ("labels", "track")]
    labels, track = (read_labels(path, options) if path else None for path in paths)
    if track and not track.is_track:
        raise CsilocError(f"{track.path} is not a timed track: it needs the columns time, x and y.")
    if labels and "file" not in labels and labels.is_track and not track:
        labels, track = None, labels
    elif track and "file" in track and not labels:
        labels, track = track, None
    notes = [note for table in (labels, track) if table for note in table.notes]

    if release := _release(source, options):
        survey = release.read_release(source, options)
        if labels and "file" in labels:
            raise CsilocError(f"{labels.path} labels files, but {source.path} is one data set. Give a row per sample.")
    else:
        tables = {path.resolve() for path in paths if path}
        names = {path.name for path in tables}
        files = [file for file in files if file.name not in names or file.resolve() not in tables]
        module, claimed = _claimed(source, files, options)
        if module:
            survey = _read_files(module, source, claimed, labels, options)
        elif zips:
            unlabelled = options.model_copy(update={"labels": "none"}) if labels or track else options
            if labels and "file" in labels and len(zips) == 1:
                return _read_zip(zips[0], options.model_copy(update=_absolute(paths)), depth)
            survey = concatenate({source.name(file): _read_zip(file, unlabelled, depth) for file in zips})
            claimed, zips = zips, []
        else:
            raise CsilocError(_unrecognized(source, files))
        read = {*claimed, source.folder / "simulated.json"}
        if unread := [source.name(file) for file in (*files, *zips) if file not in read and file.suffix != ".datstp"]:
            notes.append(f"Files that were not read: {listing(unread)}.")
        survey = replace(survey, simulated=survey.simulated or (source.path / "simulated.json").is_file())

    if labels and "file" not in labels:
        survey = by_row(survey, labels, str(source.path))
    if track:
        survey = by_time(survey, track, str(source.path), options)
    if (
        survey.position is None
        and survey.zone is None
        and source.path.is_dir()
        and not (release or labels or options.labels)
    ):
        notes.append("There are no positions: looked for labels.csv and track.csv in the folder.")
    return replace(survey, notes=(*survey.notes, *notes))


def _absolute(paths: list[Path | None]) -> dict[str, str]:
    return {name: str(path.absolute()) for name, path in zip(("labels", "track"), paths, strict=True) if path}


def _read_zip(path: Path, options: ReadOptions, depth: int) -> Survey:
    if depth >= MAX_ZIP_DEPTH:
        raise CsilocError(f"{path} is a zip inside {depth} others. Unpack it first.")
    scratch = Scratch(f"Unpacking {path}", 0)
    with _naming(path):
        unpack(path, scratch.path)
    root = scratch.path
    while len(inside := [entry for entry in root.iterdir() if entry.name != "__MACOSX"]) == 1 and inside[0].is_dir():
        root = inside[0]
    try:
        survey = open_store(root) if is_store(root) else _read_source(Source(root), options, depth + 1)
    except CsilocError as error:
        raise CsilocError(str(error).replace(str(scratch.path), str(path))) from None

    if (csi := survey.csi) is None:
        return survey

    def fetch(start: int, stop: int, _keep_alive: Scratch = scratch) -> np.ndarray:
        return csi[start:stop]

    return replace(survey, csi=LazyRows(survey.shape, csi.dtype, fetch))


def _release(source: Source, options: ReadOptions) -> Any:
    """The format that reads all the files as one data set, if there is one."""
    for name in [options.format] if options.format else registry.names(source.path.is_dir()):
        module = registry.load(name)
        is_forced = options.format and not hasattr(module, "claims")
        if hasattr(module, "read_release") and (is_forced or module.claims_release(source)):
            return module
    return None


def _claimed(source: Source, files: list[Path], options: ReadOptions) -> tuple[Any, list[Path]]:
    """The one format of the files, and those that are in it."""
    if options.format:
        module = registry.load(options.format)
        files = [file for file in files if module.claims(file)] or files
        return (module if files else None), files
    found: dict[str, list[Path]] = {}
    for file in files:
        for name in registry.names():
            if hasattr(module := registry.load(name), "claims") and module.claims(file):
                found.setdefault(name, []).append(file)
                break
    if len(found) > 1:
        kinds = [f"{name} ({listing([source.name(file) for file in own], 2)})" for name, own in found.items()]
        raise CsilocError(f"{source.path} has files of several formats: {', '.join(kinds)}. Choose one with format.")
    return next(((registry.load(name), own) for name, own in found.items()), (None, []))


def _unrecognized(source: Source, files: list[Path]) -> str:
    if pickles := [file for file in files if file.suffix.lower() in PICKLES]:
        return f"{pickles[0]} is a pickle, which can run code and is never loaded. Use .npz, .npy, .h5 or .mat."
    if not any(file.stat().st_size for file in files):
        return f"{source.path} holds no data."
    seen = f" (it has {listing([source.name(file) for file in files], 4)})" if source.path.is_dir() else ""
    return (
        f"{source.path} is in no format that csiloc recognizes{seen}. "
        f"To learn what a format misses in it, set format to one of: {', '.join(registry.names())}."
    )


def _read_files(module: Any, source: Source, files: list[Path], labels: Labels | None, options: ReadOptions) -> Survey:
    spool = Spool()
    if labels is None or "file" not in labels:
        read = {source.name(file): part for file, part in _parts(module, files, spool, options).items()}
        return concatenate({name: from_file(part, name) for name, part in read.items()})
    rows, is_track = rows_by_file(labels, source, files), labels.is_track
    arrays: dict[str, list[Path]] = {}
    for file in files:
        name = str(only_value(rows[file], "array", source.name(file))) if "array" in labels else ""
        arrays.setdefault(name, []).append(file)

    def labelled(file: Path, part: Survey) -> Survey:
        part = by_file(part, rows[file], source.name(file), is_track)
        part = by_time(part, rows[file], source.name(file), options) if is_track else part
        return from_file(part, source.name(file))

    parts = {
        name: {source.name(file): labelled(file, part) for file, part in _parts(module, own, spool, options).items()}
        for name, own in arrays.items()
    }
    return join_arrays(parts, options.join_window, is_track) if len(parts) > 1 else concatenate(*parts.values())


def _parts(module: Any, files: list[Path], spool: Spool, options: ReadOptions) -> Mapping[Path, Survey]:
    parts, captures = {}, {}
    for file in progress(files, "Reading"):
        with _naming(file):
            if hasattr(module, "scan"):
                capture = captures[file] = Capture(module.decode, spool, options)
                module.scan(file, options, capture)
                capture.finish(file)
                continue
            part = module.read(file, options)
            # Many small files would otherwise add up in memory.
            if len(files) > 1 and part.csi is not None and _is_small(part.csi):
                part = replace(part, csi=spool.add(np.asarray(part.csi[:])))
            parts[file] = part
    return surveys(captures) if captures else parts
