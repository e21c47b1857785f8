"""NetCDF, classic and version 4. Dimension names give the axes; units and packing follow the CF conventions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_LOADED_BYTES, check_size
from csiloc.io.files.source import head
from csiloc.io.formats.arrays import hdf5
from csiloc.io.formats.arrays.on_disk import FileArray, Loaded, Targets
from csiloc.io.formats.arrays.plain import plain_survey
from csiloc.io.formats.arrays.variables import Variables
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey

ATTRIBUTES = ("units", "scale_factor", "add_offset", "_FillValue", "missing_value")
BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"
NEVER_WRITTEN = 9.969209968386869e36
"""What NetCDF fills a variable of floats with, unless it has a fill value of its own."""


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".nc", ".nc4", ".netcdf", ".cdf")


def read(path: Path, options: ReadOptions) -> Survey:
    return plain_survey(path, (_classic if head(path, 3) == b"CDF" else _version_4)(path), options)


def _classic(path: Path) -> Variables:
    from scipy.io import netcdf_file

    check_size(str(path), path.stat().st_size, MAX_LOADED_BYTES)
    try:
        with netcdf_file(path, mmap=False) as file:
            found = {name: (Loaded(f"{path}: {name}", item.data), item) for name, item in file.variables.items()}
    except (TypeError, IndexError, KeyError, MemoryError) as error:
        raise CsilocError(f"{path} is not a whole NetCDF file of version 1, 2 or 4: {error}") from None
    return {name: partial(_described, array, item.dimensions, vars(item)) for name, (array, item) in found.items()}


def _version_4(path: Path) -> Variables:
    def open_variable(key: str) -> FileArray:
        with hdf5.open_file(path) as file:
            dataset = file[key]
            dimensions = tuple(axis[0].name.rpartition("/")[2] for axis in dataset.dims if len(axis))
            attributes = {name: dataset.attrs[name] for name in ATTRIBUTES if name in dataset.attrs}
        return _described(hdf5.open_dataset(path, key), dimensions, attributes)

    keys = list(hdf5.variables(path))
    with hdf5.open_file(path) as file:
        keys = [key for key in keys if not np.bytes_(file[key].attrs.get("NAME", b"")).startswith(BARE_DIMENSION)]
    return {key: partial(open_variable, key) for key in keys}


def _described(array: FileArray, dimensions: tuple[str, ...], attributes: Mapping[str, Any]) -> FileArray:
    if array.dtype.kind in "SU" and len(array.shape) == 2:
        # Text may be kept as rows of single bytes.
        rows = array.load().tolist()
        return Loaded(array.name, np.array([row[0][:0].join(row) for row in rows]))
    given = {name: np.ravel(attributes[name])[0] for name in ATTRIBUTES if np.size(attributes.get(name, ()))}
    fillers = [given[name] for name in ("_FillValue", "missing_value") if name in given]
    if array.dtype.kind == "f" or (array.dtype.kind in "iu" and given.keys() - {"units"}):
        array = _Unpacked(array, given.get("scale_factor", 1), given.get("add_offset", 0), fillers or [NEVER_WRITTEN])
    array.dimensions = dimensions
    array.unit = np.asarray(given.get("units", "")).astype(str).item().strip() or None
    return array


@dataclass(eq=False)
class _Unpacked(FileArray):
    source: FileArray
    scale: float
    offset: float
    fillers: list[float]

    def __post_init__(self) -> None:
        self.name, self.shape, self.dtype = self.source.name, self.source.shape, np.dtype(float)

    def fill(self, targets: Targets, axis: int) -> None:
        packed = [(rows, np.empty(target.shape, self.source.dtype)) for rows, target in targets]
        self.source.fill(packed, axis)
        for (_, values), (_, target) in zip(packed, targets, strict=True):
            target[...] = np.where(
                np.isin(values, self.fillers), np.nan, values * float(self.scale) + float(self.offset)
            )

    def along(self, axis: int, block: int) -> FileArray:
        return _Unpacked(self.source.along(axis, block), self.scale, self.offset, self.fillers)

    def is_scattered(self, axis: int) -> bool:
        return self.source.is_scattered(axis)
