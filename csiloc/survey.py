"""The one data container: channel measurements, and where they were taken."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from csiloc.errors import CsilocError, listing
from csiloc.parallel import map_threads

BLOCK_VALUES = 2**22
"""Channel values handled at once: 32 MB of complex64."""

ROW_FIELDS = ("position", "environment", "group", "time", "valid")


class Rows(Protocol):
    """Channels that are read on demand, a slice of samples at a time, from any thread."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def block_rows(shape: tuple[int, ...]) -> int:
    """How many samples of a `csi` array of this shape make one block."""
    return int(np.clip(BLOCK_VALUES // prod(shape[1:]), 1, 8192))


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Channel measurements in metres, hertz and seconds.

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
    """

    csi: Rows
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

    def __post_init__(self) -> None:
        csi = self.csi if hasattr(self.csi, "dtype") else np.asarray(self.csi)
        if isinstance(csi, np.ndarray) and csi.ndim in (2, 3):
            csi = np.expand_dims(csi, tuple(range(1, 5 - csi.ndim)))
        object.__setattr__(self, "csi", csi)
        types = {"position": float, "frequency": float, "environment": str, "group": None, "time": float, "valid": bool}
        for name, dtype in types.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, _column(name, values, dtype))
        self._check_shapes()

    def _check_shapes(self) -> None:
        shape = self.csi.shape
        if len(shape) != 4 or 0 in shape:
            raise CsilocError(f"csi has shape {shape}; expected (samples, arrays, antennas, subcarriers), none empty.")
        if self.csi.dtype.kind not in "iufc":
            raise CsilocError(f"csi holds {self.csi.dtype}, not numbers.")
        samples, arrays, _, subcarriers = shape
        for name, values in (self.columns | dict(self.extra)).items():
            if values.ndim and len(values) != samples:
                raise CsilocError(f"csi has {samples} samples, but {name} has {len(values)} (shape {values.shape}).")
        allowed: dict[str, list[tuple[int, ...]]] = {
            **{name: [(samples,)] for name in ROW_FIELDS},
            "position": [(samples, 2), (samples, 3)],
            "valid": [(samples, arrays)],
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
        return self.csi.shape[0]

    def __repr__(self) -> str:
        samples, arrays, antennas, subcarriers = self.csi.shape
        kind = "simulated Survey" if self.simulated else "Survey"
        return f"<{kind}: {samples} samples, {arrays} arrays x {antennas} antennas x {subcarriers} subcarriers>"

    @property
    def is_complex(self) -> bool:
        return self.csi.dtype.kind == "c"

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those of the optional per-sample fields that are present."""
        return {name: values for name in ROW_FIELDS if (values := getattr(self, name)) is not None}

    @property
    def environments(self) -> list[str]:
        return [] if self.environment is None else np.unique(self.environment).tolist()

    def blocks(self, most: int | None = None) -> list[slice]:
        """Slices that cover the samples, each small enough to hold in memory."""
        step = min(block_rows(self.csi.shape), most or len(self))
        return [slice(start, min(start + step, len(self))) for start in range(0, len(self), step)]

    def channels(self, rows: slice = slice(None)) -> np.ndarray:
        """`csi[rows]` as complex64 or float32, with zeros where an array did not hear the packet."""
        with np.errstate(over="ignore"):
            block = np.asarray(self.csi[rows], np.complex64 if self.is_complex else np.float32)
        if self.valid is not None and not self.valid[rows].all():
            block = np.where(self.valid[rows][..., None, None], block, 0)
        return block

    @cached_property
    def ids(self) -> np.ndarray:
        """(samples,) uint64 hashes of the channels: a recording has the same id in any file or order."""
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
            csi=_Selection(self.csi, index),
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


def _column(name: str, values: Any, dtype: type | None) -> np.ndarray:
    try:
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
