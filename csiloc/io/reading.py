"""From a path to a survey: open a store or a zip, choose the format, read and label."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.files import SIMULATION_MARKER
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.levels import without_fillers
from csiloc.io.channels.rows import LazyRows, is_small
from csiloc.io.files.archive import unpack
from csiloc.io.files.damage import naming
from csiloc.io.files.scratch import Scratch
from csiloc.io.files.source import Source
from csiloc.io.formats.choosing import Choice, choose_format
from csiloc.io.formats.unrecognized import unrecognized
from csiloc.io.labels.gathering import Labelling, table_paths
from csiloc.io.labels.patterns import NamePattern
from csiloc.io.labels.spelling import with_one_spelling
from csiloc.io.options import ReadOptions
from csiloc.io.parts import read_files
from csiloc.io.remembering import EarlierReading
from csiloc.io.store import is_store, open_store
from csiloc.io.text.delimited import SUFFIXES
from csiloc.io.text.workbooks import WORKBOOKS
from csiloc.survey import Survey

MAX_ZIP_DEPTH = 2
COMPANIONS = (".datstp",)
"""Files that a reader opens beside those it claims."""


def read_survey(path: Path, options: ReadOptions, like: EarlierReading) -> Survey:
    with naming(path):
        if not path.exists():
            raise CsilocError(f"{path} does not exist.")
        if is_store(path):
            return _read_store(path, options)
        survey = with_one_spelling(_read_source(Source(path, options.exclude), options, like, 0))
        if survey.csi is not None and is_small(survey.csi):
            return replace(survey, csi=np.ascontiguousarray(survey.csi[:]))
        return survey


def _read_store(path: Path, options: ReadOptions) -> Survey:
    survey = open_store(path)
    stated = options.model_dump(mode="json", exclude_defaults=True)
    # Asking for no label table asks nothing of a store.
    if refused := [name for name, value in stated.items() if value not in (survey.reading.get(name), "none")]:
        raise CsilocError(
            f"{path} is a store, which holds a survey as it was first read, so it takes no {listing(refused)}. "
            "Leave that out, or read the raw files."
        )
    return survey


def _read_source(source: Source, options: ReadOptions, like: EarlierReading, depth: int) -> Survey:
    zips = [file for file in source.files if file.suffix.lower() == ".zip"]
    if len(zips) == len(source.files) == 1:
        return _read_zip(zips[0], options, like, depth)
    tables = table_paths(source, options)
    files = [file for file in source.files if file.suffix.lower() != ".zip" and not _is_among(file, tables)]
    if choice := choose_format(source, files, options):
        return _read_as(choice, source, [*files, *zips], tables, options, like)
    if zips:
        return _read_zips(source, zips, files, tables, options, like, depth)
    # A table's own header does not show that it holds measurements where only the options name them.
    named = {**like.settings, **options.model_dump(exclude_defaults=True)}.keys() & {"csi_variable", "rssi_variable"}
    if named and (texts := [file for file in files if file.suffix.lower() in (*SUFFIXES, *WORKBOOKS)]):
        return _read_as(Choice("table", texts), source, files, tables, options, like)
    if format := like.reading.get("format"):
        with suppress(CsilocError):
            if choice := choose_format(source, files, options.model_copy(update={"format": format})):
                return _read_as(choice, source, files, tables, options, like)
    raise CsilocError(unrecognized(source, files or source.files))


def _is_among(file: Path, tables: dict[str, Path]) -> bool:
    return any(file.name == table.name and file.samefile(table) for table in tables.values())


def _read_as(
    choice: Choice,
    source: Source,
    files: list[Path],
    tables: dict[str, Path],
    options: ReadOptions,
    like: EarlierReading,
) -> Survey:
    is_named_alike = _is_named_alike(choice, tables, options, like)
    pattern = None if is_named_alike or choice.release else like.device_pattern(choice.files)
    options = like.applied(options, choice.name, is_named_alike, pattern)
    if options.pitch and "{x" not in (options.pattern or ""):
        raise CsilocError("pitch applies to {x} and {y} in a pattern, and there are none.")
    labelling = Labelling.read(source, tables, options, pattern)
    notes = [f"Files that were excluded: {listing(list(map(source.name, source.excluded))) or 'none'}."] * bool(
        source.exclude
    )
    if choice.release:
        if labelling.of_files or options.pattern:
            raise CsilocError(f"{source.path} is one data set, whose files take no labels. Give a row per sample.")
        survey = choice.release.read_release(source, options)
    else:
        survey = read_files(choice, labelling)
        survey = replace(survey, simulated=survey.simulated or (source.path / SIMULATION_MARKER).is_file())
        notes += _unread(source, files, choice.files)
    survey = without_fillers(labelling.applied(survey), options)
    is_unlabelled = survey.position is None and survey.zone is None and not (choice.release or tables or options.labels)
    if is_unlabelled and source.path.is_dir() and not like.reading:
        notes.append("There are no positions: looked for labels.csv and track.csv. For labels in names, set pattern.")
    devices = labelling.pattern.devices(choice.files) if labelling.pattern else {}
    return like.recorded(replace(survey, notes=(*survey.notes, *notes)), options, choice.name, devices)


def _is_named_alike(choice: Choice, tables: dict[str, Path], options: ReadOptions, like: EarlierReading) -> bool:
    """Whether the earlier pattern is stated again, or fits every file where no table labels them instead."""
    if not (earlier := like.reading.get("pattern")) or "pattern" in like.stated:
        return earlier is not None and earlier == options.pattern
    pattern = NamePattern(earlier)
    is_overruled = bool(tables.keys() & {"labels", "track"}) and "x" in pattern.fields
    return not is_overruled and pattern.fits(choice.files)


def _unread(source: Source, files: list[Path], read: list[Path]) -> list[str]:
    known = {*read, source.folder / SIMULATION_MARKER}
    unread = [source.name(file) for file in files if file not in known and file.suffix not in COMPANIONS]
    return [f"Files that were not read: {listing(unread)}."] if unread else []


def _read_zips(
    source: Source,
    zips: list[Path],
    files: list[Path],
    tables: dict[str, Path],
    options: ReadOptions,
    like: EarlierReading,
    depth: int,
) -> Survey:
    """Tables beside one zip label what is in it. Beside several, they label the samples of all."""
    if len(zips) == 1:
        beside = {setting: str(path.absolute()) for setting, path in tables.items()}
        survey = _read_zip(zips[0], options.model_copy(update=beside), like, depth)
    else:
        inner = options.model_copy(update={"labels": "none"}) if tables else options
        survey = concatenate(
            {source.name(file): _in_zip(_read_zip(file, inner, like, depth), source.name(file)) for file in zips}
        )
        labelling = Labelling.read(source, tables, like.applied(options, survey.reading.get("format", ""), False))
        if table := labelling.of_files or labelling.places:
            raise CsilocError(f"{table.path} labels files, but they are in several zips. Unpack those first.")
        survey = labelling.applied(survey)
    return replace(survey, notes=(*survey.notes, *_unread(source, files, [])))


def _in_zip(survey: Survey, name: str) -> Survey:
    return survey if survey.file is None else replace(survey, file=f"{name}/" + survey.file)


def _read_zip(path: Path, options: ReadOptions, like: EarlierReading, depth: int) -> Survey:
    if depth >= MAX_ZIP_DEPTH:
        raise CsilocError(f"{path} is a zip inside {depth} others. Unpack it first.")
    scratch = Scratch(f"Unpacking {path}", 0)
    with naming(path):
        unpack(path, scratch.path)
    root = scratch.path
    while len(inside := [entry for entry in root.iterdir() if entry.name != "__MACOSX"]) == 1 and inside[0].is_dir():
        root = inside[0]
    try:
        if is_store(root):
            survey = _read_store(root, options)
        else:
            survey = _read_source(Source(root, options.exclude), options, like, depth + 1)
    except CsilocError as error:
        raise CsilocError(str(error).replace(str(scratch.path), str(path))) from None
    if (csi := survey.csi) is None:
        return survey

    def fetch(start: int, stop: int, _keep_alive: Scratch = scratch) -> np.ndarray:
        return csi[start:stop]

    return replace(survey, csi=LazyRows(survey.shape, csi.dtype, fetch))
