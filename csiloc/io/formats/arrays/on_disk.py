"""Arrays that stay in their files until a range along one axis is asked for."""

import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_LOADED_BYTES, check_size
from csiloc.parallel import cores

MAX_MAPPED_BYTES = 2**32
"""Rows that lie all over a file make all of it resident, if only as the system's cache. A larger one goes in strips."""
STRIP_BYTES = 2**26
"""The most of such a file that one thread keeps mapped."""
MAX_STRIPS_AT_ONCE = 4

Targets = Sequence[tuple[slice, np.ndarray]]


class FileArray:
    """An array in a file. `name` says where, for messages. Some files also name its dimensions and its unit."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_reversed = False
    dimensions: tuple[str, ...] = ()
    unit: str | None = None

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def fill(self, targets: Targets, axis: int) -> None:
        """Copy each range along `axis` into the array that goes with it."""
        raise NotImplementedError

    def along(self, axis: int, block: int) -> "FileArray":
        """The same values, in a form that is quick to read `block` rows of `axis` at a time."""
        return self

    def is_scattered(self, axis: int) -> bool:
        """Whether reading a few rows of `axis` takes a pass over the whole file."""
        return False

    def load(self) -> np.ndarray:
        check_size(self.name, self.nbytes, MAX_LOADED_BYTES)
        values = np.empty(self.shape, self.dtype)
        if values.size:
            self.fill([(slice(None), values)], 0)
        return values


def index(axis: int, rows: slice, ndim: int) -> tuple[slice, ...]:
    return tuple(rows if i == axis else slice(None) for i in range(ndim))


def assign(target: np.ndarray, values: np.ndarray) -> None:
    """`target[...] = values`, five times quicker where that would interleave real and imaginary parts."""
    pairs = [i for i, size in enumerate(target.shape) if size == 2 and target.strides[i] == target.itemsize]
    if pairs and values.strides[pairs[0]] != values.itemsize:
        # NumPy would make the axis of two its inner loop.
        for part in (0, 1):
            np.moveaxis(target, pairs[0], 0)[part] = np.moveaxis(values, pairs[0], 0)[part]
    else:
        target[...] = values


@dataclass(eq=False)
class Loaded(FileArray):
    """An array that its library can only give whole."""

    name: str
    values: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.values.shape, self.values.dtype

    def fill(self, targets: Targets, axis: int) -> None:
        for rows, target in targets:
            assign(target, self.values[index(axis, rows, len(self.shape))])


@dataclass(eq=False)
class Reversed(FileArray):
    """`source` with its axes in the opposite order."""

    source: FileArray
    is_reversed = True

    def __post_init__(self) -> None:
        self.name, self.shape, self.dtype = self.source.name, self.source.shape[::-1], self.source.dtype

    def fill(self, targets: Targets, axis: int) -> None:
        self.source.fill([(rows, target.T) for rows, target in targets], len(self.shape) - 1 - axis)

    def along(self, axis: int, block: int) -> FileArray:
        return Reversed(self.source.along(len(self.shape) - 1 - axis, block))

    def is_scattered(self, axis: int) -> bool:
        return self.source.is_scattered(len(self.shape) - 1 - axis)

    def load(self) -> np.ndarray:
        return self.source.load().T


@dataclass(eq=False)
class Paired(FileArray):
    """Real and imaginary parts that are kept apart, as one array with a last axis of 2."""

    real: FileArray
    imaginary: FileArray

    def __post_init__(self) -> None:
        real, imaginary = self.real, self.imaginary
        if real.shape != imaginary.shape or {real.dtype.kind, imaginary.dtype.kind} - set("iuf"):
            raise CsilocError(f"{real.name} and its imaginary part must be real numbers of one shape.")
        self.name, self.shape, self.dtype = real.name, (*real.shape, 2), np.result_type(real.dtype, imaginary.dtype)
        self.dimensions = real.dimensions and (*real.dimensions, "parts")

    def fill(self, targets: Targets, axis: int) -> None:
        for number, part in enumerate((self.real, self.imaginary)):
            part.fill([(rows, target[..., number]) for rows, target in targets], axis)

    def along(self, axis: int, block: int) -> FileArray:
        return Paired(self.real.along(axis, block), self.imaginary.along(axis, block))

    def is_scattered(self, axis: int) -> bool:
        return self.real.is_scattered(axis)


@dataclass(eq=False)
class Mapped(FileArray):
    """Uncompressed values at an offset in a file. `owner` keeps a temporary file alive."""

    name: str
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object = field(default=None, repr=False)
    _kept: np.ndarray | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.path = self.path.absolute()
        self._check_length()

    def _check_length(self) -> None:
        if (missing := self.offset + self.nbytes - self.path.stat().st_size) > 0:
            raise CsilocError(f"{self.name} is cut off: {missing:,} bytes of its {self.shape} values are missing.")

    def _is_spread(self, axis: int) -> bool:
        return prod(self.shape[:axis]) > 2 and self.nbytes > STRIP_BYTES

    def is_scattered(self, axis: int) -> bool:
        return self._is_spread(axis) and self.nbytes > MAX_MAPPED_BYTES

    def _map(self) -> np.ndarray:
        with self.path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self.dtype, mapping, self.offset)

    def fill(self, targets: Targets, axis: int) -> None:
        self._check_length()
        ndim = len(self.shape)

        def copy(values: np.ndarray, strip: Any = ()) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                for rows, target in targets:
                    assign(target[(*strip, ...)], values[(*strip, ...)][index(axis, rows, ndim)])

        if self.is_scattered(axis):
            longest = int(np.argmax(self.shape[:axis]))
            step = max(1, self.shape[longest] * STRIP_BYTES // self.nbytes)
            strips = [index(longest, slice(i, i + step), ndim) for i in range(0, self.shape[longest], step)]
            with ThreadPoolExecutor(min(cores(), MAX_STRIPS_AT_ONCE)) as pool:
                list(pool.map(lambda strip: copy(self._map(), strip), strips))
            return
        if (values := self._kept) is None:
            values = self._map()
        # Mapping every page again for each block would take longer than reading it. The last block ends a pass.
        is_last = targets[-1][0].stop in (None, *self.shape[axis : axis + 1])
        self._kept = values if self._is_spread(axis) and not is_last else None
        copy(values)
