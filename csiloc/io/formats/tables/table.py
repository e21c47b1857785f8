"""A table of measurements: channels with a row per sample, or signal strengths in the wide or the long form."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.files.damage import DAMAGE
from csiloc.io.files.source import text_head
from csiloc.io.formats.tables.batches import PARQUET, Batch, open_batches
from csiloc.io.formats.tables.channels import ChannelColumns, is_channel, kind_of
from csiloc.io.formats.tables.long import LongColumns, long_columns
from csiloc.io.formats.tables.wide import WideColumns, is_named_level, level_places
from csiloc.io.labels.columns import Columns, find_columns, parse_columns, split_unit
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import DELIMITERS, SUFFIXES
from csiloc.io.text.lists import is_list
from csiloc.io.text.workbooks import WORKBOOKS, open_table
from csiloc.survey import Survey

ABOUT_FILES = ("file", "array", "antenna", "place", "start")
"""Columns that have a meaning in a label table only."""
NUMBER = re.compile(r"[-+(\u2212]*[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
MANY_UNREAD = 24
"""So many unread columns beside a few signal strengths are probably a channel."""

Measurements = ChannelColumns | WideColumns | LongColumns


def claims(path: Path) -> bool:
    if path.suffix.lower() not in (*SUFFIXES, *WORKBOOKS):
        return path.suffix.lower() in PARQUET
    options = ReadOptions()
    # The first line often shows it, without the cost of opening the table.
    opening, _, rest = text_head(path, SUFFIXES).partition("\n")
    names = [cell.strip('" \r') for cell in re.split(f"[{DELIMITERS}]", opening)]
    names += [f"{name}_0" for name in names if name.isalpha() and "[" in rest]
    if len(names) > 1 and any(is_channel(name, options) for name in names):
        return True
    has_levels = sum(is_named_level(name, options) for name in names) > 1 or _is_long(dict(enumerate(names)), options)
    if has_levels and "file" not in find_columns(names, options):
        return True
    with suppress(*DAMAGE), open_batches(path, options, *_recognizers(path, options), []) as (sheet, batches):
        labels = find_columns(sheet.header, options)
        header = _unlabelled(sheet.header, labels)
        if any(is_channel(name, options) for name in header.values()):
            return True
        if "file" not in labels and (first := next(batches, None)):
            return _is_long(header, options) or bool(level_places(header, first, options))
    return False


def _is_long(header: Mapping[int, str], options: ReadOptions) -> bool:
    return long_columns(header, options).keys() >= {"array", "rssi"}


def read(path: Path, options: ReadOptions) -> Survey:
    notes: list[str] = []
    if options.is_inherited("csi_variable") or options.is_inherited("rssi_variable"):
        stem = (options.csi_variable or options.rssi_variable or "").lower().partition(",")[0].strip("*")
        if path.suffix.lower() in SUFFIXES and stem not in text_head(path, SUFFIXES).lower():
            options = options.without_inherited()
    with open_batches(path, options, *_recognizers(path, options), notes) as (sheet, batches):
        if (first := next(batches, None)) is None:
            raise CsilocError(f"{path} has no complete row. {' '.join(notes)}".strip())
        found = find_columns(sheet.header, options, path)
        columns = {name: at for name, at in found.items() if name not in ABOUT_FILES}
        header = _unlabelled(sheet.header, columns)
        measurements = _measurements(path, header, first, options)
        cells: dict[str, list[str]] = {name: [] for name in columns}
        lines: list[int] = []
        for batch in chain([first], batches):
            measurements.add(batch)
            lines += batch.lines
            for name, (place, _) in columns.items():
                cells[name] += batch.cells(place)
    if unused := [header[place] for place in sorted(header.keys() - measurements.places) if header[place]]:
        notes.append(f"Columns that were not read: {listing(unused)}.")
    return measurements.survey(parse_columns(sheet, columns, cells, lines, options), notes)


def _unlabelled(names: list[str], columns: Columns) -> dict[int, str]:
    taken = {place for name, (place, _) in columns.items() if name not in ABOUT_FILES}
    return {place: name for place, name in enumerate(names) if place not in taken}


def _recognizers(path: Path, options: ReadOptions) -> tuple[Callable[[list[str]], bool], Callable[[str], bool]]:
    """How to tell the header from the titles above it, and which columns of lists to spread."""

    def is_wanted(name: str) -> bool:
        first = f"{name}_0"
        return bool(kind_of(first, options.csi_variable)) or name.lower() in (
            "position",
            (options.position_variable or "position").lower(),
            (options.rssi_variable or "rssi").lower(),
        )

    def is_known(cells: list[str]) -> bool:
        if any(map(NUMBER.fullmatch, cells)) and not find_columns(cells, options).keys() >= set("xy"):
            return False
        lists = [cell for cell in cells if re.fullmatch(r"\w+", cell) and is_wanted(cell)]
        measured = sum(is_channel(cell, options) or is_named_level(cell, options) for cell in cells)
        if (width := sum(map(bool, cells))) < 2:
            return bool(lists)
        # One such word in a pair is a remark, such as "Device,aa:bb:cc:00:00:01".
        return (
            measured >= (1 if width > 2 else 2)
            or len(lists) > 1
            or len(find_columns(cells, options)) > 1
            or len(long_columns(dict(enumerate(cells)), options)) > 1
        )

    def is_words(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and not any(map(NUMBER.fullmatch, cells))

    # Access points may have any names, and then the header is the first line of words.
    if path.suffix.lower() not in PARQUET:
        with suppress(CsilocError), open_table(path, options, is_known, ""):
            return is_known, is_wanted
    return is_words, is_wanted


def _measurements(path: Path, header: Mapping[int, str], first: Batch, options: ReadOptions) -> Measurements:
    long = long_columns(header, options)
    if options.scan_variable and "scan" not in long and not options.is_inherited("scan_variable"):
        raise CsilocError(f"{path} has no column '{options.scan_variable}'.")
    channels = {place for place, name in header.items() if is_channel(name, options) and not _is_in_dbm(name)}
    others = {place: name for place, name in header.items() if place not in channels}
    levels = level_places(others, first, options)
    if channels and (options.csi_variable or len(channels) >= len(levels)):
        _refuse_sweep(path, others, first)
        level = long.get("rssi")
        is_level = level is not None and is_named_level(header[level], options)
        return ChannelColumns(path, header, level if is_level else None, options)
    if options.csi_variable or not (levels or _is_long(header, options)):
        raise CsilocError(
            f"{path} has no channel columns, such as re_0 and im_0, and no signal strengths. It has "
            f"{listing(list(header.values()))}. Name the measurements with csi_variable or rssi_variable."
        )
    is_long = _is_long(header, options) and len(set(levels) - {long["rssi"]}) < 2
    used = long.values() if is_long else level_places(header, first, options)
    unread = [place for place in header if place not in used]
    lists = [place for place in unread if is_list(first.cells(place)[0])]
    if not options.rssi_variable and (lists or len(unread) > MANY_UNREAD > len(used)):
        raise CsilocError(
            f"{path} has signal strengths, but also {listing([header[place] for place in lists or unread], 4)}, which "
            "may be channels. Name those with csi_variable; or name the signal strengths with rssi_variable."
        )
    if unread and not options.rssi_variable and list(used) == [long.get("rssi")]:
        raise CsilocError(
            f"{path} has one column of signal strengths, and none that names the access point. Name that with "
            f"array_variable, out of {listing([header[place] for place in unread])}; or, if there is just one, set "
            f"rssi_variable to '{header[long['rssi']]}'."
        )
    return LongColumns(path, long) if is_long else WideColumns(path, header, list(used), options)


def _is_in_dbm(name: str) -> bool:
    """'door2 (dBm)' is an access point, where 'csi_2 (dBm)' is a subcarrier."""
    stem, unit = split_unit(name)
    return unit == "dbm" and not kind_of(stem, None)


def _refuse_sweep(path: Path, header: Mapping[int, str], first: Batch) -> None:
    for place, name in header.items():
        if re.fullmatch(r"f(req(uency)?)?(_[kmg]?hz)?|stimulus|subcarrier(_index)?", split_unit(name)[0]):
            with suppress(CsilocError):
                steps = np.diff(first.numbers([place])[:, 0].real)
                if len(steps) > 1 and max((steps > 0).mean(), (steps < 0).mean()) > 0.8:
                    break
    else:
        return
    raise CsilocError(
        f"{path} seems to be a sweep: its column '{name}' makes each row a frequency, not a sample. "
        "Name each trace as an analyser does, as in re(S21) and im(S21)."
    )
