"""MATLAB files, v5 and v7.3. Arrays have the axes that MATLAB shows; a struct's fields go by `struct.field`."""

from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_LOADED_BYTES, check_size
from csiloc.io.files.source import head
from csiloc.io.formats.arrays import hdf5
from csiloc.io.formats.arrays.on_disk import FileArray, Loaded, Reversed
from csiloc.io.formats.arrays.plain import plain_survey
from csiloc.io.formats.arrays.variables import Variables
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
ITEM_BYTES = {"single": 4, "int16": 2, "uint16": 2, "int8": 1, "uint8": 1, "logical": 1, "char": 2}
PLAIN = "Save numbers, a char array or a cell array of text (cellstr)."


def claims(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def read(path: Path, options: ReadOptions) -> Survey:
    return plain_survey(path, variables(path), options)


def variables(path: Path) -> Variables:
    start = head(path, 520)
    if HDF5_SIGNATURE in (start[:8], start[512:]):
        keys = [key for key in hdf5.variables(path) if not key.startswith("#")]
        return {key.replace("/", "."): partial(_open_v73, path, key) for key in keys}
    found: dict[str, Callable[[], FileArray]] = {}
    for name, shape, kind in _scipy("whosmat", path):
        load = partial(_load_v5, path, name, prod(shape) * ITEM_BYTES.get(kind, 8))
        if kind == "struct" and prod(shape) == 1:
            struct = load().flat[0]
            found |= {
                f"{name}.{key}": partial(_plain, f"{path}: {name}.{key}", struct[key]) for key in struct.dtype.names
            }
        else:
            found[name] = partial(_open_v5, f"{path}: {name}", load)
    return found


def _scipy(function: str, path: Path, **settings: Any) -> Any:
    from scipy.io import matlab

    try:
        return getattr(matlab, function)(str(path), appendmat=False, **settings)
    except (matlab.MatReadError, TypeError, IndexError, MemoryError) as error:
        raise CsilocError(f"{path} is not a complete MATLAB file: {error}") from None


def _load_v5(path: Path, name: str, size: int) -> np.ndarray:
    check_size(f"{path}: {name}", size, MAX_LOADED_BYTES)
    return _scipy("loadmat", path, variable_names=[name])[name]


def _open_v5(name: str, load: Callable[[], np.ndarray]) -> FileArray:
    return _plain(name, load())


def _plain(name: str, values: Any) -> FileArray:
    if not isinstance(values, np.ndarray) or values.dtype.names:
        raise CsilocError(f"{name} is a sparse matrix, a struct array or an object. {PLAIN}")
    if values.dtype.hasobject:
        if not all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in values.flat):
            raise CsilocError(f"{name} is a cell array that does not hold text. {PLAIN}")
        values = np.array(["".join(cell.flat) for cell in values.flat])
    if values.dtype.kind == "U":
        return Loaded(name, np.char.rstrip(values))  # MATLAB pads the rows of a char array.
    return Reversed(Loaded(name, values.T))


def _open_v73(path: Path, key: str) -> FileArray:
    name = f"{path}: {key}"
    with hdf5.open_file(path) as file:
        dataset = file[key]
        kind = np.asarray(dataset.attrs.get("MATLAB_class", b"")).astype(str).item()
        if dataset.attrs.get("MATLAB_empty"):
            raise CsilocError(f"{name} is empty.")
        if "MATLAB_object_decode" in dataset.attrs:
            raise CsilocError(f"{name} is a MATLAB {kind} object. {PLAIN}")
        if kind == "cell":
            check_size(name, dataset.nbytes, MAX_LOADED_BYTES)
            cells = [file[reference] for reference in dataset[()].T.flat]
            if not all(getattr(cell, "dtype", None) == np.uint16 and cell.size < 2**16 for cell in cells):
                raise CsilocError(f"{name} is a cell array that does not hold text. {PLAIN}")
            return Loaded(name, np.array([_text(cell[()]) for cell in cells]))
    array = Reversed(hdf5.open_dataset(path, key))
    return Loaded(name, np.array([_text(row) for row in array.load()])) if kind == "char" else array


def _text(codes: np.ndarray) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le").rstrip()
