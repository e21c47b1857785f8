"""The one data container: radio measurements, and where they were taken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Protocol, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from csiloc.errors import CsilocError, listing
from csiloc.parallel import map_threads

BLOCK_VALUES = 2**22
"""Channel values handled at once: 32 MB of complex64."""

ROW_FIELDS = ("position", "environment", "group", "time", "valid", "rssi", "zone", "burst", "file")
_TYPES: dict[str, type | None] = {
    **dict.fromkeys(("position", "frequency", "time"), float),
    **dict.fromkeys(("environment", "zone", "file", "array_names"), str),
    **dict.fromkeys(("group", "burst")),
    "valid": bool,
    "rssi": np.float32,
}


class Rows(Protocol):
    """Channels that are read on demand, a slice of samples at a time, from any thread."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def block_rows(shape: tuple[int, ...]) -> int:
    """How many samples of a `csi` array of this shape make one block."""
    return min(max(BLOCK_VALUES // max(prod(shape[1:]), shape[1]), 1), 8192)


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Channels, signal strengths or both, in metres, hertz, seconds and dBm.

    csi: (samples, arrays, antennas, subcarriers), complex, or real for magnitudes. Antennas of one array
        share a clock. A 3-D NumPy array is one array, and a 2-D one is one antenna. Anything else is lazy `Rows`.
    position: (samples, 2 or 3); absent in data to be located.
    frequency: (subcarriers,) or (arrays, subcarriers), ascending.
    environment, group, time: (samples,). A group's samples stay on one side of a split.
    valid: (samples, arrays); false where an array did not hear the packet.
    extra: further arrays with a row per sample, such as `snr`.
    constants: further arrays that describe the whole survey, such as `antenna_position`.
    simulated: whether the files say that a simulator made them.
    notes: what the reader decided or left out, for the user to read.
    rssi: (samples, arrays), NaN where an array, or access point, was not heard. With or without `csi`.
    array_names: (arrays,), by which a model matches its arrays to these.
    zone: (samples,), a floor, room or shelf. Unlike environments, zones share one frame.
    burst: (samples,), equal for packets that were taken together at one place.
    file: (samples,), the file that each sample was read from.
    reading: the format and the options that the survey was read with, as plain values.
    """

    csi: Rows | None = None
    position: np.ndarray | None = None
    frequency: np.ndarray | None = None
    environment: np.ndarray | None = None
    group: np.ndarray | None = None
    time: np.ndarray | None = None
    valid: np.ndarray | None = None
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    simulated: bool = False
    notes: tuple[str, ...] = ()
    rssi: np.ndarray | None = None
    array_names: np.ndarray | None = None
    zone: np.ndarray | None = None
    burst: np.ndarray | None = None
    file: np.ndarray | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.csi is not None:
            csi = self.csi if hasattr(self.csi, "dtype") else np.asarray(self.csi)
            if isinstance(csi, np.ndarray) and csi.ndim in (2, 3):
                csi = np.expand_dims(csi, tuple(range(1, 5 - csi.ndim)))
            object.__setattr__(self, "csi", csi)
        for name, dtype in _TYPES.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, _column(name, values, dtype))
        object.__setattr__(self, "extra", {name: np.asarray(values) for name, values in self.extra.items()})
        self._check_measurements()
        self._check_shapes()

    def _check_measurements(self) -> None:
        if self.csi is not None:
            if len(shape := self.csi.shape) != 4 or 0 in shape:
                raise CsilocError(
                    f"csi has shape {shape}; expected (samples, arrays, antennas, subcarriers), none empty."
                )
            if self.csi.dtype.kind not in "iufc":
                raise CsilocError(f"csi holds {self.csi.dtype}, not numbers.")
        elif self.rssi is None:
            raise CsilocError("A survey needs `csi`, `rssi` or both.")
        elif self.rssi.ndim != 2 or 0 in self.rssi.shape:
            raise CsilocError(f"rssi has shape {self.rssi.shape}; expected (samples, arrays), neither empty.")
        if self.array_names is not None:
            names, counts = np.unique(self.array_names, return_counts=True)
            if (counts > 1).any():
                raise CsilocError(f"array_names holds {listing(names[counts > 1])} more than once.")

    def _check_shapes(self) -> None:
        samples, arrays, _, subcarriers = self.shape
        measured = "rssi" if self.csi is None else "csi"
        for name, values in (self.columns | dict(self.extra)).items():
            if not np.ndim(values) and name in self.extra:
                raise CsilocError(f"The extra field {name} is a single value; it needs a row for each sample.")
            if values.ndim and len(values) != samples:
                raise CsilocError(
                    f"{measured} has {samples} samples, but {name} has {len(values)} (shape {values.shape})."
                )
        allowed: dict[str, list[tuple[int, ...]]] = {
            **{name: [(samples,)] for name in ROW_FIELDS},
            "position": [(samples, 2), (samples, 3)],
            "valid": [(samples, arrays)],
            "rssi": [(samples, arrays)],
            "array_names": [(arrays,)],
            "frequency": [(subcarriers,), (arrays, subcarriers)],
        }
        for name, shapes in allowed.items():
            if (given := getattr(self, name)) is not None and given.shape not in shapes:
                raise CsilocError(f"{name} has shape {given.shape}; expected {' or '.join(map(str, shapes))}.")
        if self.frequency is not None and not (
            np.isfinite(self.frequency).all() and (np.diff(self.frequency) > 0).all()
        ):
            raise CsilocError("frequency must be finite and ascend.")

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        samples, arrays, antennas, subcarriers = self.shape
        kind = "simulated Survey" if self.simulated else "Survey"
        if self.csi is None:
            return f"<{kind}: {samples} scans of {arrays} access points>"
        return f"<{kind}: {samples} samples, {arrays} arrays x {antennas} antennas x {subcarriers} subcarriers>"

    @property
    def shape(self) -> tuple[int, ...]:
        """(samples, arrays, antennas, subcarriers). With signal strength alone, the last two are 0."""
        return (*cast(np.ndarray, self.rssi).shape, 0, 0) if self.csi is None else tuple(self.csi.shape)

    @property
    def is_complex(self) -> bool:
        return self.csi is not None and self.csi.dtype.kind == "c"

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those of the optional per-sample fields that are present."""
        return {name: values for name in ROW_FIELDS if (values := getattr(self, name)) is not None}

    @property
    def environments(self) -> list[str]:
        return [] if self.environment is None else np.unique(self.environment).tolist()

    def blocks(self, most: int | None = None) -> list[slice]:
        """Slices that cover the samples, each small enough to hold in memory."""
        samples = len(self)
        step = min(block_rows(self.shape), most or samples)
        return [slice(start, min(start + step, samples)) for start in range(0, samples, step)]

    def channels(self, rows: slice = slice(None)) -> np.ndarray:
        """`csi[rows]` as complex64 or float32, with zeros where an array did not hear the packet."""
        if self.csi is None:
            return np.empty((len(range(len(self))[rows]), *self.shape[1:]), np.float32)
        with np.errstate(over="ignore"):
            block = np.asarray(self.csi[rows], np.complex64 if self.is_complex else np.float32)
        if self.valid is not None and not self.valid[rows].all():
            block = np.where(self.valid[rows][..., None, None], block, 0)
        return block

    def levels(self, rows: slice = slice(None)) -> np.ndarray:
        """`rssi[rows]`, with NaN wherever an array was not heard; all NaN if the survey has no signal strengths."""
        if self.rssi is None:
            return np.full((len(range(len(self))[rows]), self.shape[1]), np.nan, np.float32)
        heard = np.isfinite(self.rssi[rows]) & (True if self.valid is None else self.valid[rows])
        return np.where(heard, self.rssi[rows], np.float32(np.nan))

    @cached_property
    def ids(self) -> np.ndarray:
        """(samples,) uint64 hashes of the measurements: a recording has the same id in any file or order."""
        if self.csi is None:
            return np.concatenate([_scan_ids(self.levels(rows), self.array_names) for rows in self.blocks()])
        return np.concatenate(map_threads(lambda rows: content_ids(self.channels(rows)), self.blocks(), "Hashing"))

    def with_ids(self, ids: np.ndarray) -> "Survey":
        """This survey, spared the hashing because its ids are known."""
        vars(self)["ids"] = ids
        return self

    def select(self, rows: np.ndarray | slice) -> "Survey":
        """The samples at these indices, or under this mask. Lazy channels stay lazy."""
        index = np.arange(len(self))[rows]
        changes: dict[str, Any] = {name: values[index] for name, values in self.columns.items()}
        chosen = replace(
            self,
            csi=None if self.csi is None else _Selection(self.csi, index),
            extra={name: values[index] for name, values in self.extra.items()},
            **changes,
        )
        return chosen.with_ids(self.ids[index]) if "ids" in vars(self) else chosen

    def labels(self) -> np.ndarray:
        """The positions, for work that cannot do without every one of them."""
        if self.position is None:
            raise CsilocError("The survey has no positions. Give a `position` array, or a label table.")
        if (bad := np.flatnonzero(~np.isfinite(self.position).all(1))).size:
            raise CsilocError(f"The position is NaN or infinite in samples {listing(bad)} (counting from 0).")
        return self.position


def content_ids(channels: np.ndarray) -> np.ndarray:
    """One uint64 hash for each row of a block."""
    rows = np.ascontiguousarray(channels)
    return np.fromiter((xxh3_64_intdigest(row.data) for row in rows), np.uint64, len(rows))


def _scan_ids(levels: np.ndarray, names: np.ndarray | None) -> np.ndarray:
    """A sum over the readings, so that further access points, or another order of them, change no id."""
    labels = range(levels.shape[1]) if names is None else names.tolist()
    keys = np.fromiter((xxh3_64_intdigest(str(label).encode()) for label in labels), np.uint64)
    row, column = np.nonzero(np.isfinite(levels))
    readings = (keys[column] ^ levels[row, column].view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    ids = np.zeros(len(levels), np.uint64)
    np.add.at(ids, row, (readings ^ (readings >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9))
    return ids


def _column(name: str, values: Any, dtype: type | None) -> np.ndarray:
    try:
        if name == "time" and (dates := np.asarray(values)).dtype.kind in "Mm":
            values = (dates - np.zeros((), dates.dtype)) / np.timedelta64(1, "s")
        column: np.ndarray = np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise CsilocError(f"{name} cannot be read: {error}") from None
    return column.astype(str) if column.dtype.kind in "OS" else column


@dataclass(frozen=True, eq=False)
class _Selection:
    source: Rows
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), *self.source.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice) -> np.ndarray:
        wanted = self.index[rows]
        if isinstance(self.source, np.ndarray):
            return self.source[wanted]
        block = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        block_of = wanted // block_rows(self.source.shape)
        for number in np.unique(block_of):
            here = block_of == number
            first, last = int(wanted[here].min()), int(wanted[here].max())
            block[here] = self.source[first : last + 1][wanted[here] - first]
        return block
