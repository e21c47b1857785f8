"""Joining the captures of several access points by time, so that each becomes an array of one survey."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate, same_grid
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.source import natural_key
from csiloc.layout import NULL_SUBCARRIERS
from csiloc.survey import Rows, Survey

ABSENT = -1
VISIT_FIELDS = ("position", "environment", "group", "zone")


def join_arrays(captures: Mapping[str, Mapping[str, Survey]], window: float, is_moving: bool) -> Survey:
    """`captures[array][file]` as one survey that keeps every packet. Only packets of one visit are joined."""
    names = sorted(captures, key=natural_key)
    arrays = [concatenate(captures[name]) for name in names]
    for name, array in zip(names, arrays, strict=True):
        if array.time is None or not np.isfinite(array.time).all():
            raise CsilocError(f"Arrays are joined by time, but {name} lacks times. Add a column `start` to the table.")
        check_joinable(names[0], arrays[0], name, array)
    visits: dict[str, list[dict[str, np.ndarray]]] = {}
    for number, name in enumerate(names):
        edges = np.cumsum([0, *map(len, captures[name].values())])
        for (file, part), (start, stop) in zip(captures[name].items(), pairwise(edges), strict=True):
            fields = () if is_moving else VISIT_FIELDS
            visit = str([part.columns[field][0].tolist() for field in fields if field in part.columns])
            visits.setdefault(visit, [{} for _ in names])[number][file] = np.arange(start, stop)
    times = [np.asarray(array.time) for array in arrays]
    rows = np.concatenate([_match_visit(files, times, window) for files in visits.values()])
    survey = combine(names, arrays, rows)
    heard = ", ".join(f"{name} {count}" for name, count in zip(names, (rows != ABSENT).sum(0), strict=True))
    notes = [note for array in arrays for note in array.notes]
    notes.append(f"Packets within {window:g} s were joined into {len(rows)} samples. Heard by each array: {heard}.")
    return replace(survey, notes=tuple(dict.fromkeys(notes)), **_recordings(arrays, rows))


def check_joinable(first_name: str, first: Survey, name: str, array: Survey) -> None:
    if array.shape[1:] != (shape := (1, *first.shape[2:])) or array.is_complex != first.is_complex:
        own, wanted = ("complex" if survey.is_complex else "real" for survey in (array, first))
        raise CsilocError(
            f"The array {name} has {own} samples of shape {array.shape[1:]}; "
            f"joining it to {first_name} needs {wanted} ones of shape {shape}."
        )


def match_times(times: Sequence[np.ndarray], packets: Sequence[np.ndarray], window: float) -> np.ndarray:
    """(samples, arrays): which of each array's `packets` belongs to a sample, in order of time.

    A packet joins a sample if each is the other's nearest, and they are within `window` seconds.
    """
    moments, rows = np.empty(0), np.empty((0, len(times)), int)
    for array, (time, own) in enumerate(zip(times, packets, strict=True)):
        own = own[np.argsort(time[own], kind="stable")]
        heard, paired = time[own], np.zeros(len(own), bool)
        if len(moments) and len(own):
            sample = _nearest(moments, heard)
            is_mutual = _nearest(heard, moments)[sample] == np.arange(len(heard))
            paired = is_mutual & (abs(moments[sample] - heard) <= window)
            rows[sample[paired], array] = own[paired]
        alone = np.full(((~paired).sum(), len(times)), ABSENT)
        alone[:, array] = own[~paired]
        moments = np.concatenate([moments, heard[~paired]])
        order = np.argsort(moments, kind="stable")
        moments, rows = moments[order], np.concatenate([rows, alone])[order]
    return rows


def combine(names: Sequence[str], arrays: Sequence[Survey], rows: np.ndarray) -> Survey:
    """Surveys of one array each as one, with a sample for each of the `rows` that `match_times` gives."""
    valid = rows != ABSENT
    columns: dict[str, Any] = {
        field: _leading([array.columns[field] for array in arrays], rows)
        for field in (*VISIT_FIELDS, "time")
        if all(field in array.columns for array in arrays)
    }
    if any(array.rssi is not None for array in arrays):
        levels = [array.levels()[own, 0] for array, own in zip(arrays, rows.T, strict=True)]
        columns["rssi"] = np.where(valid, np.column_stack(levels), np.nan)
    grids = [array.frequency for array in arrays if array.frequency is not None]
    if len(grids) == len(arrays):
        columns["frequency"] = grids[0] if all(same_grid(grids[0], grid) for grid in grids) else np.vstack(grids)
    nulls = [array.constants[NULL_SUBCARRIERS] for array in arrays if NULL_SUBCARRIERS in array.constants]
    return Survey(
        _channels(arrays, rows),
        valid=valid,
        array_names=np.array(names),
        constants={NULL_SUBCARRIERS: np.unique(np.concatenate(nulls))} if nulls else {},
        simulated=any(array.simulated for array in arrays),
        **columns,
    )


def _match_visit(files: list[dict[str, np.ndarray]], times: list[np.ndarray], window: float) -> np.ndarray:
    for own, time in zip(files, times, strict=True):
        spans = sorted((time[part].min(), time[part].max(), file) for file, part in own.items())
        for (_, end, first), (begin, _, second) in pairwise(spans):
            if begin <= end:
                raise CsilocError(
                    f"{first} and {second} are of one array and overlap in time. "
                    "Give the files that were recorded together a `group` of their own."
                )
    rows = match_times(times, [np.concatenate([np.empty(0, int), *own.values()]) for own in files], window)
    shared = rows[(rows != ABSENT).sum(1) > 1]
    if sum(map(bool, files)) > 1 and (
        apart := [f for i, own in enumerate(files) for f in own if (shared[:, i] == ABSENT).all()]
    ):
        raise CsilocError(
            f"No packet of {listing(apart)} lies within {window:g} s of another array's. If their clocks differ, add a "
            "column `start` with the time of each file's first packet; otherwise raise join_window."
        )
    return rows


def _nearest(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.searchsorted((known[1:] + known[:-1]) / 2, wanted)


def _leading(columns: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """For each sample, the value of the first array that heard it."""
    first = (rows != ABSENT).argmax(1)
    starts = np.cumsum([0, *map(len, columns)])
    return np.asarray(np.concatenate(columns)[starts[first] + rows[np.arange(len(rows)), first]])


def _recordings(arrays: list[Survey], rows: np.ndarray) -> dict[str, Any]:
    """`file` and `burst`. Files that share samples are one recording, which goes by the first array's file."""
    files = [array.file for array in arrays if array.file is not None]
    if len(files) < len(arrays):
        return {}
    file = _leading(files, rows)
    for array, own in enumerate(files[1:], 1):
        is_shared = (rows[:, array] != ABSENT) & (rows[:, :array] != ABSENT).any(1)
        partners = dict(zip(own[rows[is_shared, array]].tolist(), file[is_shared].tolist(), strict=True))
        names, index = np.unique(file, return_inverse=True)
        file = np.array([partners.get(name, name) for name in names.tolist()])[index]
    is_still = all(array.burst is not None for array in arrays)
    return {"file": file, "burst": np.unique(file, return_inverse=True)[1] if is_still else None}


def _channels(arrays: Sequence[Survey], rows: np.ndarray) -> Rows | None:
    if (first := arrays[0].csi) is None:
        return None
    valid = rows != ABSENT
    packets = {i: Survey(array.csi).select(rows[valid[:, i], i]) for i, array in enumerate(arrays) if valid[:, i].any()}
    taken = np.vstack([np.zeros(len(arrays), int), valid.cumsum(0)])
    shape = (len(rows), len(arrays), *first.shape[2:])

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.zeros((stop - start, *shape[1:]), first.dtype)
        for i, own in packets.items():
            block[valid[start:stop, i], i] = own.channels(slice(taken[start, i], taken[stop, i]))[:, 0]
        return block

    return LazyRows(shape, first.dtype, fetch)
