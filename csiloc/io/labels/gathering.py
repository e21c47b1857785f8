"""Everything that labels a source from outside: its tables, and the names of its files."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from csiloc.errors import CsilocError, listing
from csiloc.io.files.source import Source
from csiloc.io.labels.attaching import by_row, by_time, only_value
from csiloc.io.labels.patterns import NamePattern, labels_from_names
from csiloc.io.labels.tables import Labels, read_labels, rows_by_file, table_path
from csiloc.io.options import TABLES, ReadOptions
from csiloc.survey import Survey


def table_paths(source: Source, options: ReadOptions) -> dict[str, Path]:
    return {setting: path for setting in TABLES if (path := table_path(source, options, setting))}


@dataclass(frozen=True)
class Labelling:
    """Each table by the part that it plays, whichever setting named it."""

    source: Source
    options: ReadOptions
    pattern: NamePattern | None
    of_files: Labels | None
    of_samples: Labels | None
    track: Labels | None
    places: Labels | None
    notes: tuple[str, ...]

    @classmethod
    def read(
        cls, source: Source, paths: dict[str, Path], options: ReadOptions, pattern: NamePattern | None = None
    ) -> "Labelling":
        """`pattern` stands in for that of the options."""
        labels, track, places = tables = [read_labels(paths[key], options) if key in paths else None for key in TABLES]
        notes = tuple(note for table in tables if table for note in table.notes)
        if track and not track.is_track:
            raise CsilocError(f"{track.path} is not a timed track: it needs the columns time, x and y.")
        if places and "place" not in places:
            raise CsilocError(f"{places.path} needs a column `place`.")
        if labels and "file" not in labels and labels.is_track and not track:
            labels, track = None, labels
        elif (
            labels and "file" not in labels and "place" in labels and "{place" in (options.pattern or "") and not places
        ):
            labels, places = None, labels
        elif track and "file" in track and not labels:
            labels, track = track, None
        pattern = pattern or (NamePattern(options.pattern) if options.pattern else None)
        of_files, of_samples = (labels, None) if labels and "file" in labels else (None, labels)
        return cls(source, options, pattern, of_files, of_samples, track, places, notes)

    def by_file(self, files: list[Path]) -> dict[Path, Labels]:
        """Each file's rows; nothing if files are not labelled one by one."""
        rows = rows_by_file(self.of_files, self.source, files) if self.of_files else {}
        if self.pattern:
            named = labels_from_names(self.source, files, self.pattern, self.options)
            if self.of_files and self.options.is_inherited("pattern"):
                own = {name: values for name, values in named.columns.items() if name not in self.of_files}
                named = replace(named, columns=own)
            rows = {file: _beside(rows.get(file), named.select([i]), "the pattern") for i, file in enumerate(files)}
        first = next(iter(rows.values()), None)
        if not first or "place" not in first or "position" in first:
            return rows
        if self.places is None:
            if "zone" in first or self.options.labels == "none" or self.options.is_inherited("pattern"):
                return rows
            raise CsilocError(
                f"The places need positions: looked for places.csv in {self.source.folder}, with the columns place, x "
                "and y. To name places without positions, call them `zone`."
            )
        return _at_places(rows, self.places)

    def applied(self, survey: Survey) -> Survey:
        """With the labels that do not go by file."""
        if self.of_samples:
            survey = by_row(survey, self.of_samples, str(self.source.path))
        if self.track:
            survey = by_time(survey, self.track, str(self.source.path), self.options)
        return replace(survey, notes=(*survey.notes, *self.notes))


def _beside(rows: Labels | None, row: Labels, origin: str) -> Labels:
    """`rows`, each with the further columns of one `row`."""
    if rows is None:
        return row
    if both := sorted(rows.columns.keys() & row.columns.keys() - {"place"}):
        raise CsilocError(f"The files' {both[0]} is given twice, the second time by {origin}. Leave one of them out.")
    further = {name: values.repeat(len(rows), 0) for name, values in row.columns.items()}
    return replace(rows, columns={**further, **rows.columns})


def _at_places(rows: dict[Path, Labels], places: Labels) -> dict[Path, Labels]:
    known: dict[str, int] = {}
    for number, name in enumerate(places.columns["place"].tolist()):
        if (earlier := known.setdefault(_place_key(name), number)) != number:
            raise CsilocError(
                f"{places.path} has the place '{name}' twice, "
                f"on lines {places.lines[earlier]} and {places.lines[number]}."
            )
    names = {file: str(only_value(own, "place", file.name)) for file, own in rows.items()}
    if absent := sorted({name for name in names.values() if _place_key(name) not in known}):
        raise CsilocError(f"{places.path} has no row for the places {listing(absent)}.")
    return {
        file: _beside(own, places.select([known[_place_key(names[file])]]), str(places.path))
        for file, own in rows.items()
    }


def _place_key(name: str) -> str:
    """A spreadsheet turns 05 into 5, or 5.0."""
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0+$", "", name.casefold())
