"""Lazy channel arrays: `Rows` that are computed, joined or spooled."""

import weakref
from collections.abc import Callable, Sequence
from math import prod
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any

import numpy as np

from csiloc.survey import Rows, block_rows

IN_MEMORY_BYTES = 2**26
"""Channels up to this size are simply kept in memory."""
READ_AHEAD_BLOCKS = 12


def is_small(csi: Rows) -> bool:
    return prod(csi.shape) * csi.dtype.itemsize <= IN_MEMORY_BYTES


class LazyRows:
    """Rows that `fetch(start, stop)` reads on demand. It is never asked for none."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, fetch: Callable[[int, int], np.ndarray]) -> None:
        self.shape, self.dtype, self._fetch = shape, np.dtype(dtype), fetch

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice | int) -> np.ndarray:
        if not isinstance(rows, slice):
            row = range(len(self))[rows]
            return self._fetch(row, row + 1)[0]
        if not (wanted := range(len(self))[rows]):
            return np.empty((0, *self.shape[1:]), self.dtype)
        first, last = sorted((wanted[0], wanted[-1]))
        return self._fetch(first, last + 1)[:: wanted.step]


class ReadAhead:
    """Fetches from a file in which every read costs a pass over the whole, such as one with samples on the last axis.

    Once blocks are asked for in order, one pass reads the next several, and each is kept until it is taken.
    """

    def __init__(self, shape: tuple[int, ...], fetch_many: Callable[[list[slice]], list[np.ndarray]]) -> None:
        self._samples, self._step, self._fetch_many = shape[0], block_rows(shape), fetch_many
        self._waiting: dict[int, np.ndarray] = {}
        self._expected = -1
        self._lock = Lock()

    def __call__(self, start: int, stop: int) -> np.ndarray:
        number, skipped = divmod(start, self._step)
        if stop > (number + 1) * self._step:
            return self._fetch_many([slice(start, stop)])[0]
        with self._lock:
            if number not in self._waiting and number == self._expected and 8 * (stop - start) >= self._step:
                self._read_from(number)
            block = self._waiting.get(number)
            if block is None:
                self._expected = number + 1 if 8 * (stop - start) >= self._step else self._expected
            elif stop - start == len(block):
                return self._waiting.pop(number)
        return self._fetch_many([slice(start, stop)])[0] if block is None else block[skipped:][: stop - start].copy("K")

    def _read_from(self, first: int) -> None:
        numbers = range(first, min(first + READ_AHEAD_BLOCKS, -(-self._samples // self._step)))
        # The block before may still be on its way to another thread.
        self._waiting = {number: block for number, block in self._waiting.items() if number == first - 1}
        ranges = [slice(number * self._step, min((number + 1) * self._step, self._samples)) for number in numbers]
        self._waiting |= zip(numbers, self._fetch_many(ranges), strict=True)
        self._expected = numbers.stop


def joined(parts: Sequence[Rows]) -> Rows:
    """The parts one after another. They agree in all but their length and precision."""
    if len(parts) == 1:
        return parts[0]
    edges = np.cumsum([0, *(part.shape[0] for part in parts)])
    dtype = np.result_type(*{part.dtype for part in parts})

    def fetch(start: int, stop: int) -> np.ndarray:
        touched = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
        pieces = [parts[i][max(start - int(edges[i]), 0) : stop - int(edges[i])] for i in touched]
        return np.asarray(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), dtype)

    return LazyRows((int(edges[-1]), *parts[0].shape[1:]), dtype, fetch)


class Spool:
    """Keeps parsed blocks, so that they are parsed once: in memory at first, then in a temporary file."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def add(self, block: np.ndarray) -> LazyRows:
        shape, dtype, row_bytes = block.shape, block.dtype, block[:1].nbytes
        data = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(data.data)

        def fetch(start: int, stop: int) -> np.ndarray:
            rows = np.empty((stop - start, *shape[1:]), dtype)
            with self._lock:
                self._file.seek(offset + start * row_bytes)
                self._file.readinto(rows.reshape(-1).view(np.uint8).data)
            return rows

        return LazyRows(shape, dtype, fetch)
