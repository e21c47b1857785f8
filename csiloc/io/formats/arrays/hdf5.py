"""HDF5 files. Datasets in groups go by their paths."""

from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_ARRAY_BYTES, MAX_LOADED_BYTES, check_size
from csiloc.io.files.scratch import Scratch
from csiloc.io.formats.arrays.on_disk import STRIP_BYTES, FileArray, Loaded, Mapped, Targets, assign, index
from csiloc.io.formats.arrays.plain import plain_survey
from csiloc.io.formats.arrays.variables import Variables
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5", ".hdf", ".he5")


def read(path: Path, options: ReadOptions) -> Survey:
    return plain_survey(path, variables(path), options)


def open_file(path: Path) -> Any:
    import h5py

    # Without a lock, which read-only and network file systems refuse, unless this process already holds one.
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:
        return h5py.File(path, "r")


def variables(path: Path) -> Variables:
    from h5py import Dataset

    names: list[str] = []
    with open_file(path) as file:
        # The visit follows no link to another file.
        file.visititems(lambda name, item: names.append(name) if isinstance(item, Dataset) else None)
    return {name: partial(open_dataset, path, name) for name in names}


def open_dataset(path: Path, key: str) -> FileArray:
    import h5py

    name = f"{path}: {key}"
    with open_file(path) as file:
        dataset = file[key]
        if not dataset.size:
            raise CsilocError(f"{name} is empty.")
        check_size(name, dataset.nbytes, MAX_ARRAY_BYTES)
        if dataset.is_virtual or dataset.external:
            raise CsilocError(f"{name} keeps its values in other files. Copy them into this one first.")
        if not _is_written(dataset):
            raise CsilocError(f"{name} declares the shape {dataset.shape}, but not all of it was ever written.")
        if h5py.check_string_dtype(dataset.dtype):
            check_size(name, dataset.nbytes, MAX_LOADED_BYTES)
            return Loaded(name, np.array(dataset.asstr("utf-8")[()], str))
        if dataset.dtype.hasobject:
            raise CsilocError(f"{name} holds references or rows of varying length, not a plain array.")
        offset = dataset.id.get_offset()
        if offset is not None and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype):
            return Mapped(name, path, offset, dataset.shape, dataset.dtype)
        return _Dataset(name, path.absolute(), key, dataset.shape, dataset.dtype, dataset.chunks)


def _is_written(dataset: Any) -> bool:
    """HDF5 reads what a crashed writer never reached as zeros."""
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    expected = prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= expected)


@dataclass(eq=False)
class _Dataset(FileArray):
    """A chunked or compressed dataset, which only the library can read."""

    name: str
    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None

    def fill(self, targets: Targets, axis: int) -> None:
        try:
            with open_file(self.path) as file:
                for rows, target in targets:
                    assign(target, file[self.key][index(axis, rows, len(self.shape))])
        except OSError as error:
            raise CsilocError(f"{self.name} cannot be read: {error}") from error

    def along(self, axis: int, block: int) -> FileArray:
        """Chunks that span many blocks would be inflated again for each, so those are inflated once, to disk."""
        if self.chunks is None or self.chunks[axis] <= block:
            return self
        scratch = Scratch(f"Unpacking {self.name}", self.nbytes)
        copy = scratch.path / "values"
        split = int(np.argmax(np.divide(self.shape, self.chunks)))
        step = self.chunks[split] * max(1, self.shape[split] * STRIP_BYTES // self.nbytes // self.chunks[split])
        for start in range(0, self.shape[split], step):
            rows = slice(start, start + step)
            whole = np.memmap(copy, self.dtype, "r+" if start else "w+", shape=self.shape)
            self.fill([(rows, whole[index(split, rows, len(self.shape))])], split)
        return Mapped(self.name, copy, 0, self.shape, self.dtype, scratch)
