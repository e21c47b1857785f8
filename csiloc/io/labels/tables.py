"""Label tables: finding and reading one, and matching its rows to files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.files.source import Source
from csiloc.io.formats.arrays.numpy import open_npy
from csiloc.io.labels.columns import find_columns, parse_columns
from csiloc.io.options import ReadOptions
from csiloc.io.text.names import plain_name
from csiloc.io.text.units import metres
from csiloc.io.text.workbooks import open_table


@dataclass(frozen=True)
class Labels:
    """Columns such as file, position, zone, array and time, with their line numbers."""

    path: Path
    columns: Mapping[str, np.ndarray]
    lines: np.ndarray
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def select(self, rows: np.ndarray | list[int]) -> "Labels":
        return Labels(self.path, {name: values[rows] for name, values in self.columns.items()}, self.lines[rows])

    @property
    def is_track(self) -> bool:
        """Timed positions, unless there is just one for each file."""
        if "time" not in self or "position" not in self:
            return False
        return "file" not in self or len(np.unique(self.columns["file"])) < len(self)


def table_path(source: Source, options: ReadOptions, setting: str) -> Path | None:
    """The table that the setting `labels`, `track` or `places` names; by default, the data folder's own."""
    given = getattr(options, setting)
    if "none" in (given, options.labels):
        return None
    if given is None:
        names = (f"{setting}.csv", f"{setting}.xlsx")
        own = [file for file in source.path.glob("*") if file.name.lower() in names and not source.excludes(file.name)]
        if len(own) > 1:
            raise CsilocError(f"{source.path} has both {own[0].name} and {own[1].name}. Choose one with {setting}.")
        return own[0] if own else None
    places = list(dict.fromkeys([Path(given).expanduser(), source.folder / given]))
    if found := [place for place in places if place.is_file()]:
        return found[0]
    raise CsilocError(f"The label table was not found: looked for {' and '.join(map(str, places))}.")


def read_labels(path: Path, options: ReadOptions) -> Labels:
    if path.suffix.lower() == ".npy":
        position = np.atleast_2d(open_npy(path).load()).astype(float) * metres(options)
        return Labels(path, {"position": position}, np.arange(len(position)))
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)

    def is_header(cells: list[str]) -> bool:
        found = find_columns(cells, options).keys()
        # A title such as "Floor,2" is no header.
        has_zone = bool(found & {"zone", "floor"}) and not any(cell[:1].isdigit() for cell in cells)
        return found >= set("xy") or has_zone or (bool(found & {"file", "place"}) and len(found) > 1)

    with open_table(path, options, is_header, "the columns x and y, or zone, or file and array") as sheet:
        columns = find_columns(sheet.header, options, path)
        numbered = list(sheet.rows)
    if not numbered:
        raise CsilocError(f"{path} has a header but no rows.")
    width, needed = len(sheet.header), max(place for place, _ in columns.values()) + 1
    for line, cells in numbered:
        if not needed <= len(cells) <= width:
            hint = " A decimal comma needs quotes, or semicolons between the columns." if len(cells) > width else ""
            raise CsilocError(f"{path}, line {line}, has {len(cells)} values, but the header has {width}.{hint}")
    lines, rows = zip(*numbered, strict=True)
    by_column = {name: [row[place] for row in rows] for name, (place, _) in columns.items()}
    used = {place for place, _ in columns.values()}
    unused = [name for place, name in enumerate(sheet.header) if name and place not in used]
    notes = [f"Columns of {path.name} that were not read: {listing(unused)}."] if unused else []
    return Labels(path, parse_columns(sheet, columns, by_column, lines, options), np.array(lines), tuple(notes))


def rows_by_file(labels: Labels, source: Source, files: list[Path]) -> dict[Path, Labels]:
    """Each file's rows. A file goes by any ending of its path that is unique, with or without its suffix."""
    known: dict[str, list[Path]] = {}
    for file in (*files, *source.excluded):
        whole = PurePosixPath(plain_name(file.absolute().as_posix()))
        for spelling in {*_tails(whole), *_tails(whole.with_suffix(""))}:
            known.setdefault(spelling, []).append(file)

    def matches(written: str) -> list[Path]:
        path = PurePosixPath(written.replace("\\", "/"))
        # A path from another machine shares only its end with ours.
        is_foreign = path.is_absolute() or ":" in written or ".." in path.parts
        hits = next((known[tail] for tail in _tails(path)[: None if is_foreign else 1] if tail in known), [])
        exact = [file for file in hits if source.name(file) == str(path)]
        return exact or [file for file in hits if not source.excludes(source.name(file))] or hits[:1]

    written_names, inverse = np.unique(labels.columns["file"], return_inverse=True)
    rows: dict[Path, list[int]] = {}
    found = [matches(str(written)) for written in written_names]
    for row, number in enumerate(inverse):
        if len(found[number]) > 1:
            raise CsilocError(
                f"{labels.path}, line {labels.lines[row]}: '{written_names[number]}' could be any of "
                f"{listing([source.name(file) for file in found[number]])}."
            )
        if found[number]:
            rows.setdefault(found[number][0], []).append(row)
    if source.path.is_dir() and (
        absent := [str(name) for name, hits in zip(written_names, found, strict=True) if not hits]
    ):
        raise CsilocError(
            f"{labels.path} names files that are missing from {source.path}, or hold no data: {listing(absent)}."
        )
    if unlisted := [source.name(file) for file in files if file not in rows]:
        raise CsilocError(f"{labels.path} has no row for {listing(unlisted)}. Add a row for each, or set exclude.")
    return {file: labels.select(rows[file]) for file in files}


def _tails(path: PurePosixPath) -> list[str]:
    """The path's endings in lower case, the longest first."""
    return ["/".join(path.parts[start:]).lower() for start in range(len(path.parts))]
