"""Reading files one by one, labelling each, and joining them into one survey."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.rows import Spool, is_small
from csiloc.io.channels.stacking import Files, join_antennas, join_standing_arrays
from csiloc.io.channels.synchronizing import join_arrays
from csiloc.io.files.damage import naming
from csiloc.io.formats import catalogue
from csiloc.io.formats.choosing import Choice
from csiloc.io.formats.protocols import CaptureFormat
from csiloc.io.formats.wifi.captures import read_captures
from csiloc.io.labels.attaching import FIELDS, by_file, by_time, from_file, only_value
from csiloc.io.labels.gathering import Labelling
from csiloc.io.labels.tables import Labels
from csiloc.io.options import ReadOptions
from csiloc.parallel import progress
from csiloc.survey import Survey

VISIT = (*FIELDS, "place")


def read_files(choice: Choice, labelling: Labelling) -> Survey:
    source, options, spool = labelling.source, labelling.options, Spool()
    rows = labelling.by_file(choice.files)
    is_track = bool(labelling.of_files and labelling.of_files.is_track)
    names = {file: source.name(file) for file in choice.files}

    def label(file: Path, column: str) -> str:
        return str(only_value(rows[file], column, names[file])) if column in rows.get(file, ()) else ""

    def labelled(file: Path, part: Survey) -> Survey:
        if rows:
            part = by_file(part, rows[file], names[file], is_track)
            part = by_time(part, rows[file], names[file], options) if is_track else part
        return from_file(part, names[file])

    # Each array's files are read together, since its captures must agree in their sender and shape.
    own_files: dict[str, list[Path]] = {}
    for file in choice.files:
        own_files.setdefault(label(file, "array"), []).append(file)
    arrays = {
        array: {names[file]: labelled(file, part) for file, part in _read(choice.name, files, spool, options).items()}
        for array, files in own_files.items()
    }
    visits = {names[file]: "" if is_track else _visit(own) for file, own in rows.items()}
    is_moving = is_track or labelling.track is not None
    antennas = {names[file]: label(file, "antenna") for file in rows}
    if any(antennas.values()):
        arrays = {array: _with_antennas(parts, antennas, visits, is_moving) for array, parts in arrays.items()}
    if len(arrays) == 1:
        survey, names_array = concatenate(*arrays.values()), "" not in arrays
        return replace(survey, array_names=np.array(list(arrays))) if names_array and survey.shape[1] == 1 else survey
    if is_moving or "{array" not in (options.pattern or ""):
        return join_arrays(arrays, options.join_window, is_track)
    if not any(field in own for own in rows.values() for field in VISIT):
        visits = _namesakes(arrays) or visits
    at_visit: dict[str, dict[str, Files]] = {}
    for array, parts in arrays.items():
        for name, part in parts.items():
            at_visit.setdefault(visits[name], {}).setdefault(array, {})[name] = part
    joined = (join_standing_arrays(own, options.join_window) for own in at_visit.values())
    return concatenate({name: part for parts in joined for name, part in parts.items()})


def _visit(rows: Labels) -> str:
    """What the files that were recorded together have in common."""
    return str([rows.columns[field][0].tolist() for field in VISIT if field in rows])


def _namesakes(arrays: Mapping[str, Files]) -> dict[str, str]:
    """Without labels, files belong together if their names differ only in the array. Nothing if none do."""
    rest = {
        name: re.sub(rf"(?<![^\W_]){re.escape(array)}(?![^\W_])", "", name)
        for array, parts in arrays.items()
        for name in parts
    }
    return rest if len(set(rest.values())) < len(rest) else {}


def _with_antennas(parts: Files, antennas: Mapping[str, str], visits: Mapping[str, str], is_moving: bool) -> Files:
    at_visit: dict[str, dict[str, Files]] = {}
    for name, part in parts.items():
        at_visit.setdefault(visits[name], {}).setdefault(antennas[name], {})[name] = part
    every = list({antennas[name] for name in parts})
    return {name: part for own in at_visit.values() for name, part in join_antennas(own, every, is_moving).items()}


def _read(format: str, files: list[Path], spool: Spool, options: ReadOptions) -> Mapping[Path, Survey]:
    module = catalogue.load(format)
    if isinstance(module, CaptureFormat):
        return read_captures(module, files, spool, options)
    parts = {}
    for file in progress(files, "Reading"):
        with naming(file):
            part = module.read(file, options)
            # Many small files would otherwise add up in memory.
            if len(files) > 1 and part.csi is not None and is_small(part.csi):
                part = replace(part, csi=spool.add(part.csi[:]))
            parts[file] = part
    return parts
