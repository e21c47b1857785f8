"""How large an input may claim to be. Each claim is checked before any of the data is read."""

import shutil
from math import prod
from pathlib import Path

from csiloc.errors import CsilocError

GB = 10**9
MAX_ARRAY_BYTES = 500 * GB
"""A channel array, which is read a block at a time."""
MAX_LOADED_BYTES = 4 * GB
"""Anything that is held whole: positions, say, or a MATLAB v5 variable."""
MAX_TEXT_BYTES = 1 * GB
"""A label table or one VNA sweep."""
MAX_SAMPLE_VALUES = 2**24
MAX_SAMPLES = 100_000_000
MAX_ARCHIVE_BYTES = 500 * GB
MAX_ARCHIVE_MEMBERS = 2_000_000


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise CsilocError(f"{what} would take {size / GB:,.1f} GB; the limit is {limit / GB:,.0f} GB.")


def check_channels(what: str, shape: tuple[int, ...], itemsize: int) -> None:
    """`shape` has the samples first."""
    check_size(what, prod(shape) * itemsize, MAX_ARRAY_BYTES)
    if shape[0] > MAX_SAMPLES:
        raise CsilocError(f"{what} declares {shape[0]:,} samples; the limit is {MAX_SAMPLES:,}.")
    if (values := prod(shape[1:])) > MAX_SAMPLE_VALUES:
        raise CsilocError(f"{what} declares {values:,} values in each sample; the limit is {MAX_SAMPLE_VALUES:,}.")


def check_levels(what: str, scans: int, access_points: int) -> None:
    check_size(
        f"{what}: {scans:,} scans of {access_points:,} access points", 4 * scans * access_points, MAX_LOADED_BYTES
    )


def check_room(what: str, size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise CsilocError(f"{what} would take {size / GB:,.1f} GB, but {folder} has {free / GB:,.1f} GB free.")
