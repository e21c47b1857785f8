"""From an array in any axis order, with any spelling of complex numbers, to a survey's `csi`."""

from collections.abc import Sequence

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.channels.rows import LazyRows, ReadAhead
from csiloc.io.files.limits import check_channels
from csiloc.io.formats.arrays.on_disk import FileArray
from csiloc.io.options import AXES
from csiloc.survey import block_rows

PLAIN_AXES = {
    1: ("subcarriers",),
    2: ("samples", "subcarriers"),
    3: ("samples", "antennas", "subcarriers"),
    4: ("samples", "arrays", "antennas", "subcarriers"),
}
PART_NAMES = (("real", "imag"), ("re", "im"), ("r", "i"))


def complex_type(dtype: np.dtype) -> np.dtype | None:
    """complex64, with the field names of this real/imaginary compound; None for any other type."""
    names = {name.lower(): name for name in dtype.names or ()}
    pair = next((pair for pair in PART_NAMES if set(pair) == set(names)), None)
    if pair is None:
        return None
    offsets = [4 * pair.index(name) for name in names]
    return np.dtype({"names": list(names.values()), "formats": [np.float32] * 2, "offsets": offsets})


def plain_axes(shape: Sequence[int], is_real: bool, subcarriers: int | None) -> tuple[str, ...] | None:
    """The plain form's axes for this shape: a last axis of 2 is real and imaginary, unless there are 2 frequencies."""
    split = is_real and len(shape) >= 3 and shape[-1] == 2 and (subcarriers != 2 or len(shape) == 5)
    if subcarriers == 1 and not split and shape and shape[-1] != 1:
        return PLAIN_AXES.get(len(shape) + 1, ("",))[:-1] or None  # MATLAB drops a last axis of 1.
    axes = PLAIN_AXES.get(len(shape) - split)
    return axes and axes + ("parts",) * split


def arrange(source: FileArray, axes: Sequence[str]) -> LazyRows:
    """`source`, whose axes have these names, as (samples, arrays, antennas, subcarriers)."""
    compound = complex_type(source.dtype)
    if source.dtype.kind not in "iufc" and compound is None:
        raise CsilocError(f"{source.name} holds {source.dtype}, not numbers.")
    if len(axes) != len(source.shape):
        raise CsilocError(f"{source.name} has shape {source.shape}, which does not fit the axes {','.join(axes)}.")
    sizes = dict(zip(axes, source.shape, strict=True))
    split = "parts" in sizes
    if split and (sizes["parts"] != 2 or source.dtype.kind not in "iuf"):
        raise CsilocError(f"{source.name} is {source.dtype} {source.shape}; its parts axis must hold 2 real numbers.")
    shape = tuple(sizes.get(name, 1) for name in AXES[:4])
    if 0 in shape:
        raise CsilocError(f"{source.name} is empty: its shape is {source.shape}.")
    check_channels(source.name, shape, source.dtype.itemsize * (1 + split))
    dtype = np.complex64 if split or source.dtype.kind in "cV" else np.float32
    along = axes.index("samples") if "samples" in sizes else None
    source = source.along(along or 0, block_rows(shape))
    kept = [name for name in axes if name != "parts"]
    order = [kept.index(name) for name in AXES[:4] if name in kept]

    def target(block: np.ndarray) -> np.ndarray:
        """The block, seen with the file's axes and kind of number."""
        if split:
            return np.moveaxis(block[..., None].view(np.float32), -1, axes.index("parts"))
        return block if compound is None else block.view(compound)

    def fetch_many(ranges: list[slice]) -> list[np.ndarray]:
        # A block keeps the file's own axis order in memory, so that reading never has to transpose.
        extents = [[rows.stop - rows.start if name == "samples" else sizes[name] for name in kept] for rows in ranges]
        blocks = [np.empty(extent, dtype, "F" if source.is_reversed else "C") for extent in extents]
        wanted = [slice(None)] if along is None else ranges
        with np.errstate(over="ignore", invalid="ignore"):
            source.fill(list(zip(wanted, map(target, blocks), strict=True)), along or 0)
        return [block.transpose(order).reshape(-1, *shape[1:]) for block in blocks]

    if along is not None and source.is_scattered(along):
        return LazyRows(shape, dtype, ReadAhead(shape, fetch_many))
    return LazyRows(shape, dtype, lambda start, stop: fetch_many([slice(start, stop)])[0])
