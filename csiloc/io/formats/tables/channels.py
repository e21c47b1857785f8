"""A table with a row per sample, whose channel columns are named by part and index: re_0_12, im_0_12."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.levels import as_magnitudes, refuse_negative
from csiloc.io.channels.order import sort_subcarriers
from csiloc.io.channels.rows import Spool, joined
from csiloc.io.formats.arrays.axes import arrange, plain_axes
from csiloc.io.formats.arrays.on_disk import Loaded
from csiloc.io.formats.tables.batches import Batch
from csiloc.io.options import ReadOptions
from csiloc.io.text.complex_columns import combine, needed, part_of, phase_unit
from csiloc.io.text.units import hertz
from csiloc.survey import Rows, Survey

INDEX = re.compile(r"(?:(?<=[_ \[(])-)?\d+")
WHOLE_VALUES = {"csi", "h", "sc", "sub", "subcarrier"}
BESIDE = ("frequency", "valid", "rssi")
"""Numbered columns that are no part of the channel."""


def kind_of(name: str, stem: str | None) -> str | None:
    """What a numbered column holds: a part of the channel, its whole value ('csi'), or one of `BESIDE`."""
    if not INDEX.search(name) or not re.fullmatch(r"[A-Za-z][\w \[\]().:°\ufffd-]{0,60}", name):
        return None
    words = re.findall(r"[a-z]+", name.lower())
    if words[0] in BESIDE and set(words[1:]) <= {"dbm"}:
        return words[0]
    if stem and not name.lower().startswith(stem.lower()):
        return None
    return part_of(name) or ("csi" if stem or words[0] in WHOLE_VALUES else None)


def is_channel(name: str, options: ReadOptions) -> bool:
    return kind_of(name, options.csi_variable) not in (None, *BESIDE)


class ChannelColumns:
    """Gathers the channels, batch by batch. `header` has the columns that are no labels, by their places."""

    def __init__(self, path: Path, header: Mapping[int, str], level: int | None, options: ReadOptions) -> None:
        self._path, self._options = path, options
        kinds: dict[str, dict[tuple[int, ...], int]] = {} if level is None else {"rssi": {(0,): level}}
        for place, name in header.items():
            if (kind := kind_of(name, options.csi_variable)) and (kind != "rssi" or level is None):
                earlier = kinds.setdefault(kind, {}).setdefault(tuple(map(int, INDEX.findall(name))), place)
                if earlier != place:
                    raise CsilocError(f"{path} has two columns for one value: '{header[earlier]}' and '{name}'.")
        parts = [kind for kind in kinds if kind not in BESIDE]
        parts = ["csi"] if parts == ["csi"] else needed(parts, str(path))
        self.places: list[int] = []
        self._grids: dict[str, np.ndarray] = {}
        for kind in (*parts, *(kind for kind in BESIDE if kind in kinds)):
            keys = {key for part in (parts if kind in parts else [kind]) for key in kinds[part]}
            if len({len(key) for key in keys}) > 1:
                raise CsilocError(f"The {kind} columns of {path} do not all have the same number of indices.")
            levels = [sorted(set(level)) for level in zip(*keys, strict=True)]
            if absent := next((key for key in product(*levels) if key not in kinds[kind]), None):
                raise CsilocError(f"{path} lacks the {kind} column with the indices {listing(absent)}.")
            self._grids[kind] = len(self.places) + np.arange(len(keys)).reshape([len(level) for level in levels])
            self.places += [kinds[kind][key] for key in sorted(keys)]
        self._spool = Spool()
        self._blocks: list[Rows] = []
        self._beside: dict[str, list[np.ndarray]] = {kind: [] for kind in ("valid", "rssi") if kind in kinds}
        self._frequency: np.ndarray | None = None
        self._decided: dict[str, str] = {}

    def add(self, batch: Batch) -> None:
        numbers, options, name = batch.numbers(self.places), self._options, str(self._path)
        grids = {kind: numbers[:, places] for kind, places in self._grids.items()}
        if "frequency" in grids:
            self._frequency = grids["frequency"][0].real if self._frequency is None else self._frequency
            if (grids.pop("frequency") != self._frequency).any():
                raise CsilocError(f"{name} has frequencies that change from row to row.")
        for kind, blocks in self._beside.items():
            blocks.append(grids.pop(kind).real)
        channels = grids["csi"] if "csi" in grids else combine(self._with_units(grids), name)
        subcarriers = None if self._frequency is None else self._frequency.shape[-1]
        axes: Sequence[str] = (
            plain_axes(channels.shape, "csi" in grids and channels.dtype.kind != "c", subcarriers) or ()
        )
        if options.axes and (not options.is_inherited("axes") or options.axes.count(",") + 1 == channels.ndim):
            axes = options.axes.split(",")
        csi: Rows = arrange(Loaded(name, channels), axes)
        self._blocks.append(self._spool.add((as_magnitudes(csi, options, name) if "csi" in grids else csi)[:]))

    def _with_units(self, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The parts under names that say their units."""
        if "magnitude" in parts and self._options.decibels:
            parts["db"] = parts.pop("magnitude")
        elif "magnitude" in parts:
            refuse_negative(parts["magnitude"], str(self._path))
        if "phase" in parts:
            shown, unit = phase_unit(parts["phase"]), self._decided.get("phase_unit", self._options.phase_unit)
            is_assumed = self._options.is_inherited("phase_unit") or not self._options.phase_unit
            if not (unit or shown) or (is_assumed and (unit, shown) == ("rad", "deg")):
                raise CsilocError(f"{self._path} does not show the unit of its phase. Set phase_unit to rad or deg.")
            self._decided["phase_unit"] = unit = str(unit or shown)
            parts["radians" if unit == "rad" else "degrees"] = parts.pop("phase")
        return parts

    def survey(self, labels: dict[str, Any], notes: list[str]) -> Survey:
        csi, frequency = sort_subcarriers(joined(self._blocks), self._frequency, self._options, notes)
        beside: dict[str, Any] = {kind: np.concatenate(blocks) for kind, blocks in self._beside.items()}
        if "rssi" in beside and beside["rssi"].shape != csi.shape[:2]:
            notes.append(f"The rssi columns were not read: there must be one for each of the {csi.shape[1]} arrays.")
            del beside["rssi"]
        if self._decided and not self._options.phase_unit:
            notes.append(f"The phase was read in {self._decided['phase_unit']}, as its values suggest.")
        frequency = None if frequency is None else frequency * hertz(self._options)
        return Survey(csi, frequency=frequency, notes=tuple(notes), reading=self._decided, **labels | beside)
