"""Which axis of an array is which, where the user has not said."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.formats.arrays.axes import plain_axes
from csiloc.io.formats.arrays.on_disk import FileArray
from csiloc.io.options import ReadOptions

Axes = tuple[str, ...]

DIMENSIONS = {
    "samples": r"sample|packet|time|scan|frame|sweep|measurement|observation|index|position|point",
    "arrays": r"array|ap|access_?point|receiver|link|tx|transmitter|stream",
    "antennas": r"antenna|ant|rx|element",
    "subcarriers": r"sub_?carrier|carrier|freq|frequency|frequencie|tone|sc|bin",
    "parts": r"part|\w*complex|ri|re_?im|real_?imag|iq",
}
WIFI_COUNTS = {30, 52, 56, 114, 117, 234, 242, 245, 484, 996}
"""Numbers of subcarriers that Wi-Fi cards report, and that no array has as antennas."""
USUAL_COUNTS = WIFI_COUNTS | {64, 128, 256, 512, 1024, 2048, 924, 101, 201, 401, 601, 801, 1601}
FEW, MANY = 8, 100
"""An axis of a few is more likely antennas than subcarriers; and one of many, packets."""


def channel_axes(source: FileArray, fields: Mapping[str, np.ndarray], options: ReadOptions) -> tuple[Axes, bool]:
    """The axes, and whether they differ from the plain form's.

    They are those that the user states, or the file; or the plain ones, reversed if only then the other variables fit.
    """
    frequency = fields.get("frequency")
    subcarriers = None if frequency is None else max(frequency.shape)
    is_real = source.dtype.kind in "iuf"
    forward = plain_axes(source.shape, is_real, subcarriers)
    backward = (plain_axes(source.shape[::-1], is_real, subcarriers) or ())[::-1]

    def fits(axes: Axes | None) -> bool:
        if not axes or len(axes) != len(source.shape):
            return False
        sizes = dict(zip(axes, source.shape, strict=True))
        has_grid = frequency is None or sizes.get("subcarriers", 1) in frequency.shape
        has_parts = "parts" not in sizes or (sizes["parts"] == 2 and is_real)
        return has_grid and has_parts and have_rows(fields, sizes.get("samples", 1))

    stated = tuple(options.axes.split(",")) if options.axes else ()
    if len(stated) == len(source.shape) + 1:
        # MATLAB drops a last axis of 1; and two variables of parts add an axis.
        stated = stated[:-1] if stated[-1] == "samples" else stated
    elif stated and "parts" in source.dimensions[-1:] and "parts" not in stated:
        stated += ("parts",)
    if stated and not options.is_inherited("axes"):
        return stated, False
    for axes in (_named(source.dimensions), stated):
        if fits(axes):
            return axes, axes not in (forward, stated)
    if fits(backward) and not fits(forward):
        return backward, True
    if forward is None:
        raise CsilocError(f"{source.name} has shape {source.shape}. Say what its axes are with the setting axes.")
    # A model checks the shape itself.
    if frequency is None and not options.is_inherited("format"):
        _refuse_unlikely(source, forward, is_labelled=not have_rows(fields, -1))
    return forward, False


def _named(dimensions: Sequence[str]) -> Axes:
    """The axes, if the dimensions' names show each of them."""
    axes = tuple(
        axis
        for name in dimensions
        for axis, pattern in DIMENSIONS.items()
        if re.fullmatch(rf"(n_?|num_)?({pattern})s?(_?(id|index))?", name.lower())
    )
    return axes if len(set(axes)) == len(axes) == len(dimensions) else ()


def _refuse_unlikely(source: FileArray, axes: Axes, is_labelled: bool) -> None:
    """Nothing confirms the plain order, so another axis must not look more like the subcarriers."""
    sizes = dict(zip(axes, source.shape, strict=True))
    samples, last = sizes.get("samples", 1), sizes.get("subcarriers", 1)
    may_be_packets = not is_labelled and last >= MANY and last not in WIFI_COUNTS
    for axis, size in sizes.items():
        if axis == "samples":
            is_likelier = may_be_packets and last not in USUAL_COUNTS and last > 4 * size
        else:
            is_packets = not is_labelled and samples <= FEW and last not in WIFI_COUNTS
            is_likelier = axis != "subcarriers" and (
                1 < last <= FEW
                or (is_packets and size in WIFI_COUNTS)
                or (is_packets and last > size and last not in USUAL_COUNTS)
            )
        if is_likelier and size in USUAL_COUNTS:
            others = sorted((name for name in axes if name not in (axis, "parts")), key=sizes.__getitem__, reverse=True)
            roles = {axis: "subcarriers", "parts": "parts"} | dict(
                zip(others, ("samples", "antennas", "arrays"), strict=False)
            )
            raise CsilocError(
                f"{source.name} has shape {source.shape}, which would be {samples:,} samples of {last:,} subcarriers, "
                f"although its axis of {size} looks more like subcarriers. Say what its axes are with the setting "
                f"axes: probably {','.join(roles[name] for name in axes)}, or else {','.join(axes)}."
            )


def scans_are_columns(source: FileArray, fields: Mapping[str, np.ndarray], options: ReadOptions) -> bool:
    """Whether an array of signal strengths has a row for each access point."""

    def fits(shape: tuple[int, ...]) -> bool:
        return have_rows(fields, shape[0]) and len(fields.get("array_names", range(shape[1]))) == shape[1]

    if options.axes and not options.is_inherited("axes"):
        return options.axes.endswith("samples")
    if len(source.shape) != 2:
        return False
    if fits(source.shape) != fits(source.shape[::-1]):
        return not fits(source.shape)
    return (",".join(_named(source.dimensions)) or options.axes or "").endswith("samples")


def have_rows(fields: Mapping[str, np.ndarray], samples: int) -> bool:
    """Whether the labels are of this many samples."""
    return all(
        values.size in (2 * samples, 3 * samples) if field == "position" else values.size == samples
        for field, values in fields.items()
        if field in ("position", "environment", "group", "time", "zone")
    )


def rows_first(values: np.ndarray, samples: int, widths: tuple[int, ...], is_reversed: bool = False) -> np.ndarray:
    """A table with a row per sample, which the file may hold transposed or, for one sample, flat."""
    if values.ndim == 1:
        return values[None] if samples == 1 else values[:, None] if widths == (1,) else values
    if values.ndim != 2 or values.shape[0] not in widths:
        return values
    fits = values.shape[1] in widths and values.shape[0] == samples
    return values.T if not fits or (is_reversed and values.shape[1] == samples) else values
