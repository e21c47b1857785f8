"""Files that were recorded side by side at one place, each of one antenna or access point, as one survey."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import check_alike, merged_notes
from csiloc.io.channels.rows import LazyRows
from csiloc.io.channels.synchronizing import join_arrays
from csiloc.io.files.source import natural_key
from csiloc.io.text.units import UNIX_TIMES
from csiloc.survey import Survey

Files = dict[str, Survey]
"""Surveys by the names of their files."""


def join_antennas(antennas: Mapping[str, Files], every: Sequence[str], is_moving: bool) -> Files:
    """One visit's files of each antenna. The first of each go together, then the second, and so on."""
    counts = {name: len(antennas.get(name, ())) for name in sorted(every, key=natural_key)}
    if len(set(counts.values())) > 1:
        some = [file for files in antennas.values() for file in files]
        raise CsilocError(
            f"Antenna {min(counts, key=counts.__getitem__)} lacks a file to go with {listing(some, 4)}. "
            "Add it, or leave these out with exclude."
        )
    takes = [dict(take) for take in zip(*(antennas[name].items() for name in counts), strict=True)]
    return {next(iter(take)): _stacked(take, 2, is_moving) for take in takes}


def join_standing_arrays(arrays: Mapping[str, Files], window: float) -> Files:
    """One visit's files of each array. Nothing moves, so packets may be paired even where the clocks differ."""
    names = sorted(arrays, key=natural_key)
    joined = {}
    for files in zip_longest(*(arrays[name].items() for name in names)):
        take = {name: file for name, file in zip(names, files, strict=True) if file}
        parts = dict(take.values())
        times = [part.time for part in parts.values() if part.time is not None and np.isfinite(part.time).all()]
        if len(times) < len(parts) or any(part.csi is None for part in parts.values()):
            if any(part.shape[1] > 1 for part in parts.values()):
                raise CsilocError(f"{listing(list(parts), 2)} must each hold one array, to be joined as arrays.")
            joined[next(iter(parts))] = replace(_stacked(parts, 1, False), array_names=np.array(list(take)))
            continue
        starts = [time.min() for time in times]
        if min(starts) < UNIX_TIMES[0] or max(starts) > min(time.max() for time in times):
            shifted = zip(parts.items(), times, strict=True)
            parts = {file: replace(part, time=time - time.min() + starts[0]) for (file, part), time in shifted}
        survey = join_arrays({name: {file: parts[file]} for name, (file, _) in take.items()}, window, False)
        joined[next(iter(parts))] = survey
    return joined


def _stacked(parts: Files, axis: int, is_moving: bool) -> Survey:
    """Sample by sample, along the axis of arrays (1) or antennas (2). The labels are the first file's."""
    (first_name, first), *others = parts.items()
    for name, part in others:
        check_alike(first_name, first, name, part)
    notes = merged_notes({name: part.notes for name, part in parts.items()})
    lengths = [len(part) for part in parts.values()]
    if (samples := min(lengths)) < max(lengths):
        if is_moving:
            raise CsilocError(
                f"{listing(list(parts), 4)} differ in length ({listing(lengths)}), so their packets cannot be paired "
                "along a track. Call them `array`, not `antenna`, to join them by time."
            )
        notes.append(
            f"The files of one place differ in length; {sum(lengths) - samples * len(parts)} packets were left out."
        )
    cut = [part.select(slice(samples)) for part in parts.values()]
    changes: dict[str, Any] = {"notes": tuple(notes), "extra": {}}
    if channels := [part.csi for part in cut if part.csi is not None]:
        shape = tuple(size * len(cut) if i == axis else size for i, size in enumerate(cut[0].shape))
        changes["csi"] = LazyRows(
            shape,
            np.result_type(*(csi.dtype for csi in channels)),
            lambda start, stop: np.concatenate([csi[start:stop] for csi in channels], axis),
        )
    elif axis == 2:
        raise CsilocError(f"{first_name} has signal strengths alone, and so no antennas. Call them `array`.")
    if any(part.valid is not None for part in cut):
        valid = [np.ones(part.shape[:2], bool) if part.valid is None else part.valid for part in cut]
        changes["valid"] = np.hstack(valid) if axis == 1 else np.all(valid, 0)
    if any(part.rssi is not None for part in cut):
        levels = [part.levels() for part in cut]
        changes["rssi"] = np.hstack(levels) if axis == 1 else np.mean(levels, 0)
    if axis == 1:
        changes |= {"array_names": None, "frequency": None if first.frequency is None else first.frequency.ravel()}
    return replace(cut[0], **changes)
