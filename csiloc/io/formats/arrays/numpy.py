"""NumPy's `.npy` and `.npz`."""

import shutil
import struct
import zipfile
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_ARRAY_BYTES, check_size
from csiloc.io.files.scratch import Scratch
from csiloc.io.files.source import Source, head
from csiloc.io.formats.arrays.on_disk import FileArray, Loaded, Mapped, Reversed
from csiloc.io.formats.arrays.plain import plain_survey
from csiloc.io.formats.arrays.variables import Variables
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey

SMALL_BYTES = 2**20


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def read(path: Path, options: ReadOptions) -> Survey:
    return plain_survey(path, variables(path, options.csi_variable or options.rssi_variable or "csi"), options)


def claims_release(source: Source) -> bool:
    """A folder with a `.npy` file for each variable."""
    return any((source.path / name).is_file() for name in ("csi.npy", "rssi.npy"))


def read_release(source: Source, options: ReadOptions) -> Survey:
    files = [file for file in source.files if file.suffix == ".npy" and file.parent == source.path]
    return plain_survey(source.path, {file.stem: partial(open_npy, file) for file in files}, options)


def variables(path: Path, lone_name: str = "csi") -> Variables:
    """A `.npy` file's one array goes by `lone_name`."""
    if head(path, 6) == np.lib.format.MAGIC_PREFIX or path.suffix.lower() == ".npy":
        return {lone_name: partial(open_npy, path)}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    return {member.filename.removesuffix(".npy"): partial(_open_member, path, member) for member in members}


def open_npy(path: Path) -> FileArray:
    with path.open("rb") as file:
        shape, fortran, dtype = _header(file, str(path))
        array = Mapped(str(path), path, file.tell(), shape, dtype)
    return Reversed(array) if fortran else array


def _header(file: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape in storage order, whether that is the reverse of the array's, and the type."""
    version = np.lib.format.read_magic(file)
    parse = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = parse(file)
    if dtype.hasobject:
        raise CsilocError(
            f"{name} holds pickled Python objects, which can run code and are never loaded. "
            "Save it as numbers, or as text with `.astype(str)`."
        )
    check_size(name, prod(shape) * dtype.itemsize, MAX_ARRAY_BYTES)
    return shape[::-1] if fortran else shape, fortran, dtype


def _open_member(path: Path, member: zipfile.ZipInfo) -> FileArray:
    name = f"{path}: {member.filename.removesuffix('.npy')}"
    check_size(name, member.file_size, MAX_ARRAY_BYTES)
    array: FileArray
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        shape, fortran, dtype = _header(file, name)
        if (size := prod(shape) * dtype.itemsize) > member.file_size - file.tell():
            raise CsilocError(f"{name} is cut off: it declares {size:,} bytes and has {member.file_size:,}.")
        if member.compress_type == zipfile.ZIP_STORED:
            array = Mapped(name, path, _data_offset(path, member) + file.tell(), shape, dtype)
        elif size <= SMALL_BYTES:
            array = Loaded(name, np.ndarray(shape, dtype, file.read(size)))
        else:
            scratch = Scratch(f"Unpacking {name}", member.file_size)
            with (scratch.path / "values").open("wb") as copy:
                shutil.copyfileobj(file, copy, SMALL_BYTES)
            array = Mapped(name, scratch.path / "values", 0, shape, dtype, scratch)
    return Reversed(array) if fortran else array


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """A member's bytes follow its 30-byte local header, which ends in the lengths of two more fields."""
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
