"""Joining the captures of several access points by time, so that each becomes an array of one survey."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate, same_grid
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.source import natural_key
from csiloc.layout import NULL_SUBCARRIERS
from csiloc.survey import Survey

ABSENT = -1


def join_arrays(captures: Mapping[str, Mapping[str, Survey]], window: float, is_moving: bool) -> Survey:
    """`captures[array][file]` as one survey that keeps every packet. Only packets of one visit are joined."""
    names = sorted(captures, key=natural_key)
    arrays = [concatenate(captures[name]) for name in names]
    for name, array in zip(names, arrays, strict=True):
        if array.time is None or not np.isfinite(array.time).all():
            raise CsilocError(f"Arrays are joined by time, but {name} lacks times. Add a column `start` to the table.")
        if array.shape[1:] != (shape := (1, *arrays[0].shape[2:])) or array.is_complex != arrays[0].is_complex:
            raise CsilocError(
                f"The array {name} has {array.csi.dtype} samples of shape {array.shape[1:]}; "
                f"joining it to {names[0]} needs {arrays[0].csi.dtype} of shape {shape}."
            )
    visits: dict[str, list[dict[str, np.ndarray]]] = {}
    for number, name in enumerate(names):
        edges = np.cumsum([0, *map(len, captures[name].values())])
        for (file, part), (start, stop) in zip(captures[name].items(), pairwise(edges), strict=True):
            fields = () if is_moving else ("position", "environment", "group")
            visit = str([part.columns[field][0].tolist() for field in fields if field in part.columns])
            visits.setdefault(visit, [{} for _ in names])[number][file] = np.arange(start, stop)
    times = [np.asarray(array.time) for array in arrays]
    rows = np.concatenate([_match_visit(files, times, window) for files in visits.values()])
    return _combined(names, arrays, rows, window)


def _match_visit(files: list[dict[str, np.ndarray]], times: list[np.ndarray], window: float) -> np.ndarray:
    """(samples, arrays): which packet of each array belongs to a sample, in order of time."""
    moments, rows = np.empty(0), np.empty((0, len(files)), int)
    for array, own in enumerate(files):
        if not own:
            continue
        spans = sorted((times[array][part].min(), times[array][part].max(), file) for file, part in own.items())
        for (_, end, first), (begin, _, second) in pairwise(spans):
            if begin <= end:
                raise CsilocError(
                    f"{first} and {second} are of one array and overlap in time. "
                    "Give the files that were recorded together a `group` of their own."
                )
        packets = np.concatenate(list(own.values()))
        packets = packets[np.argsort(times[array][packets], kind="stable")]
        heard = times[array][packets]
        paired = np.zeros(len(packets), bool)
        if len(moments):
            sample = _nearest(moments, heard)
            paired = (_nearest(heard, moments)[sample] == np.arange(len(heard))) & (
                abs(moments[sample] - heard) <= window
            )
            rows[sample[paired], array] = packets[paired]
        alone = np.full(((~paired).sum(), len(files)), ABSENT)
        alone[:, array] = packets[~paired]
        moments = np.concatenate([moments, heard[~paired]])
        order = np.argsort(moments, kind="stable")
        moments, rows = moments[order], np.concatenate([rows, alone])[order]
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


def _combined(names: list[str], arrays: list[Survey], rows: np.ndarray, window: float) -> Survey:
    valid = rows != ABSENT
    starts = np.cumsum([0, *map(len, arrays)])
    first = valid.argmax(1)
    leading = starts[first] + rows[np.arange(len(rows)), first]
    columns = {
        field: np.concatenate([array.columns[field] for array in arrays])[leading]
        for field in ("position", "environment", "group", "time")
        if all(field in array.columns for array in arrays)
    }
    extra = {}
    if all("rssi" in array.extra for array in arrays):
        extra["rssi"] = np.where(
            valid, np.column_stack([a.extra["rssi"][rows[:, i]] for i, a in enumerate(arrays)]), np.nan
        )
    packets = [replace(array, extra={}).select(rows[valid[:, i], i]).csi for i, array in enumerate(arrays)]
    taken = np.vstack([np.zeros(len(arrays), int), valid.cumsum(0)])
    shape = (len(rows), len(arrays), *arrays[0].shape[2:])

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.zeros((stop - start, *shape[1:]), arrays[0].csi.dtype)
        for i, own in enumerate(packets):
            block[valid[start:stop, i], i] = own[taken[start, i] : taken[stop, i]][:, 0]
        return block

    grids = [array.frequency for array in arrays]
    if any(grid is None for grid in grids):
        frequency = None
    else:
        frequency = grids[0] if all(same_grid(grids[0], grid) for grid in grids) else np.vstack(grids)  # type: ignore[arg-type]
    constants = {"array_names": np.array(names)}
    if nulls := [array.constants[NULL_SUBCARRIERS] for array in arrays if NULL_SUBCARRIERS in array.constants]:
        constants[NULL_SUBCARRIERS] = np.unique(np.concatenate(nulls))
    heard = ", ".join(f"{name} {count}" for name, count in zip(names, valid.sum(0), strict=True))
    notes = [note for array in arrays for note in array.notes]
    notes.append(f"Packets within {window:g} s were joined into {len(rows)} samples. Heard by each array: {heard}.")
    return Survey(
        LazyRows(shape, arrays[0].csi.dtype, fetch),
        frequency=frequency,
        valid=valid,
        extra=extra,
        constants=constants,
        simulated=any(array.simulated for array in arrays),
        notes=tuple(dict.fromkeys(notes)),
        **columns,
    )
