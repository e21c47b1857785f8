"""Arrays that stay in their files until a range along one axis is asked for."""

import mmap
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.limits import MAX_LOADED_BYTES, check_size

STRIP_BYTES = 2**26
"""The most of a file that one read keeps mapped, and so resident."""


class Stored:
    """An array in a file. `name` says where, for messages."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_reversed = False

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def copy_to(self, target: np.ndarray, axis: int, rows: slice) -> None:
        """Fill `target` with `rows` along `axis`."""
        raise NotImplementedError

    def along(self, axis: int, block: int) -> "Stored":
        """The same values, in a form that is quick to read `block` rows of `axis` at a time."""
        return self

    def load(self) -> np.ndarray:
        check_size(self.name, self.nbytes, MAX_LOADED_BYTES)
        values = np.empty(self.shape, self.dtype)
        if values.size:
            self.copy_to(values, 0, slice(None))
        return values


def index(axis: int, rows: slice, ndim: int) -> tuple[slice, ...]:
    return tuple(rows if i == axis else slice(None) for i in range(ndim))


@dataclass(eq=False)
class Loaded(Stored):
    """An array that its library can only give whole."""

    name: str
    values: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.values.shape, self.values.dtype

    def copy_to(self, target: np.ndarray, axis: int, rows: slice) -> None:
        target[...] = self.values[index(axis, rows, len(self.shape))]


@dataclass(eq=False)
class Reversed(Stored):
    """`source` with its axes in the opposite order."""

    source: Stored
    is_reversed = True

    def __post_init__(self) -> None:
        self.name, self.shape, self.dtype = self.source.name, self.source.shape[::-1], self.source.dtype

    def copy_to(self, target: np.ndarray, axis: int, rows: slice) -> None:
        self.source.copy_to(target.T, len(self.shape) - 1 - axis, rows)

    def along(self, axis: int, block: int) -> Stored:
        return Reversed(self.source.along(len(self.shape) - 1 - axis, block))

    def load(self) -> np.ndarray:
        return self.source.load().T


@dataclass(eq=False)
class Mapped(Stored):
    """Uncompressed values at an offset in a file. `owner` keeps a temporary file alive."""

    name: str
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.path = self.path.absolute()
        self._check_length()

    def _check_length(self) -> None:
        if (missing := self.offset + self.nbytes - self.path.stat().st_size) > 0:
            raise CsilocError(f"{self.name} is cut off: {missing:,} bytes of its {self.shape} values are missing.")

    def copy_to(self, target: np.ndarray, axis: int, rows: slice) -> None:
        self._check_length()
        ndim = len(self.shape)
        # Unless `axis` comes first, a few rows touch every page of the file: map it a strip at a time.
        strips = [index(0, slice(None), ndim)]
        if axis > 0:
            longest = int(np.argmax(self.shape[:axis]))
            step = max(1, self.shape[longest] * STRIP_BYTES // self.nbytes)
            strips = [index(longest, slice(i, i + step), ndim) for i in range(0, self.shape[longest], step)]
        with self.path.open("rb") as file:
            for strip in strips:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                whole = np.ndarray(self.shape, self.dtype, mapping, self.offset)
                target[(*strip, ...)] = whole[(*strip, ...)][(*index(axis, rows, ndim), ...)]
