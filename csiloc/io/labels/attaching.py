"""Giving samples the labels of their file, of their row, or of their moment on a track."""

from dataclasses import replace

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.labels.tables import Labels
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey

FIELDS = ("position", "environment", "group", "zone")


def from_file(survey: Survey, name: str) -> Survey:
    """Say which file the samples came from. If it has one position, its samples are a burst: one for each group."""
    if survey.file is None:
        survey = replace(survey, file=np.broadcast_to(np.array(name), len(survey)))
    if survey.burst is not None or survey.position is None or not (survey.position == survey.position[0]).all():
        return survey
    visits = [
        np.unique(survey.columns[field], return_inverse=True)[1] for field in FIELDS[1:] if field in survey.columns
    ]
    burst = np.unique(np.column_stack(visits), axis=0, return_inverse=True)[1] if visits else np.zeros(len(survey), int)
    return replace(survey, burst=burst)


def by_row(survey: Survey, labels: Labels, name: str) -> Survey:
    if len(labels) != len(survey):
        raise CsilocError(
            f"{name} has {len(survey)} samples, but {labels.path} has {len(labels)} rows. "
            "A table without a file or time column needs one row for each sample."
        )
    return replace(survey, **{field: labels.columns[field] for field in FIELDS if field in labels})  # type: ignore[arg-type]


def only_value(rows: Labels, column: str, name: str) -> np.ndarray:
    """What a file's rows say in a column, where they must agree."""
    values = rows.columns[column]
    differs = [not np.array_equal(value, values[0], equal_nan=values.dtype.kind == "f") for value in values]
    if any(differs):
        raise CsilocError(
            f"{rows.path} gives {name} more than one {column}, on lines {rows.lines[0]} and {rows.lines[differs][0]}."
        )
    return values[0]


def by_file(survey: Survey, rows: Labels, name: str, is_track: bool) -> Survey:
    """Apply what holds for a whole file. The positions of a track do not."""
    if "start" in rows:
        time = np.zeros(len(survey)) if survey.time is None else survey.time - survey.time[0]
        survey = replace(survey, time=time + only_value(rows, "start", name))
    if is_track:
        return survey
    values = {field: only_value(rows, field, name) for field in FIELDS if field in rows}
    notes = survey.notes
    if not np.isfinite(values.get("position", 0.0)).all():
        notes += (f"The position on line {rows.lines[0]} of {rows.path.name} is empty or not finite.",)
    columns = {field: np.repeat(np.asarray(value)[None], len(survey), 0) for field, value in values.items()}
    return replace(survey, notes=notes, **columns)  # type: ignore[arg-type]


def by_time(survey: Survey, track: Labels, name: str, options: ReadOptions) -> Survey:
    """Interpolate the track. Samples outside it, or in its gaps, are counted and left out."""
    if survey.time is None:
        raise CsilocError(f"{track.path} is a timed track, but the samples of {name} have no times.")
    track = _in_order(track)
    known, time = track.columns["time"], survey.time
    steps = np.diff(known)
    longest = options.max_gap or max(1.0, 3 * float(np.quantile(steps, 0.5, method="lower")))
    broken = steps > longest
    for field in ("environment", "group", "zone"):
        if field in track:
            broken |= track.columns[field][1:] != track.columns[field][:-1]

    before = np.clip(np.searchsorted(known, time, "right") - 1, 0, len(known) - 1)
    outside = ~((time >= known[0]) & (time <= known[-1]))
    in_gap = ~outside & np.append(broken, False)[before] & (time != known[before])
    if (outside | in_gap).all():
        raise CsilocError(
            f"No sample of {name} (times {time.min():.3f} to {time.max():.3f} s) lies on the track in {track.path} "
            f"({known[0]:.3f} to {known[-1]:.3f} s, gaps over {longest:g} s excepted). If their clocks differ, add a "
            "column `start` with the track's time at the file's first packet. If its times are not seconds, put their "
            "unit in the header, as in `time (ms)`."
        )
    columns = {field: track.columns[field][before] for field in FIELDS if field in track}
    columns["position"] = np.column_stack([np.interp(time, known, axis) for axis in track.columns["position"].T])
    notes = [
        f"{lost.sum()} samples {where} were left out: {listing(np.flatnonzero(lost), 4)}."
        for lost, where in ((outside, "outside the track"), (in_gap, f"in the track's gaps (over {longest:g} s)"))
        if lost.any()
    ]
    labelled = replace(survey, notes=(*survey.notes, *notes), **columns)  # type: ignore[arg-type]
    return labelled.select(~(outside | in_gap)) if notes else labelled


def _in_order(track: Labels) -> Labels:
    """Each moment once. Rows without a position, where the tracker lost its target, become gaps."""
    values = np.column_stack([track.columns["time"], track.columns["position"]])
    rows = np.flatnonzero(np.isfinite(values).all(1))
    rows = rows[np.unique(values[rows], axis=0, return_index=True)[1]]
    if (clash := np.flatnonzero(np.diff(values[rows, 0]) == 0)).size:
        first, second = sorted(track.lines[rows[clash[0] : clash[0] + 2]])
        raise CsilocError(
            f"{track.path} gives two positions for one time, on lines {first} and {second}. "
            "A spreadsheet may have rounded the times."
        )
    if len(rows) < 2:
        raise CsilocError(f"The track in {track.path} needs at least two timed positions; it has {len(rows)}.")
    return track.select(rows)
