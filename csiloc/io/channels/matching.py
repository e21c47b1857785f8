"""Giving several surveys the same arrays, or access points, in the same order. They are matched by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.limits import check_levels
from csiloc.survey import Survey


def with_same_arrays(parts: Mapping[str, Survey]) -> Mapping[str, Survey]:
    """Each part with every array that any of them names; those that it lacked are unheard."""
    named = {key: part.array_names.tolist() for key, part in parts.items() if part.array_names is not None}
    if not named:
        return parts
    if unnamed := [key for key in parts if key not in named]:
        raise CsilocError(f"{next(iter(named))} names its arrays, but these files do not: {listing(unnamed)}.")
    order = list(dict.fromkeys(name for names in named.values() for name in names))
    check_levels(listing(list(parts), 2), sum(map(len, parts.values())), len(order))
    place = {name: number for number, name in enumerate(order)}
    grids = {
        name: grid
        for key, part in parts.items()
        if part.frequency is not None
        for name, grid in zip(named[key], np.broadcast_to(part.frequency, part.shape[1::2]), strict=True)
    }
    return {
        key: part if named[key] == order else _spread(part, [place[name] for name in named[key]], order, grids)
        for key, part in parts.items()
    }


def _spread(part: Survey, places: list[int], names: list[str], grids: Mapping[str, np.ndarray]) -> Survey:
    def widened(values: np.ndarray, absent: Any) -> np.ndarray:
        wide = np.full((len(values), len(names), *values.shape[2:]), absent, values.dtype)
        wide[:, places] = values
        return wide

    changes: dict[str, Any] = {"array_names": np.array(names)}
    if part.rssi is not None:
        changes["rssi"] = widened(part.rssi, np.nan)
    if part.valid is not None or (part.csi is not None and len(places) < len(names)):
        changes["valid"] = widened(np.ones(part.shape[:2], bool) if part.valid is None else part.valid, False)
    if (csi := part.csi) is not None:
        shape = (len(part), len(names), *part.shape[2:])
        changes["csi"] = LazyRows(shape, csi.dtype, lambda start, stop: widened(np.asarray(csi[start:stop]), 0))
    if part.frequency is not None and part.frequency.ndim == 2:
        own = dict(zip(places, part.frequency, strict=True))
        others = {name: grid for name, grid in grids.items() if len(grid) == part.shape[-1]}
        changes["frequency"] = np.array([own.get(i, others.get(name, own[places[0]])) for i, name in enumerate(names)])
    return replace(part, **changes)
