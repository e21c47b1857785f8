"""Putting subcarriers in ascending order, and telling from the data which order they are in."""

from dataclasses import replace
from typing import cast

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.channels.rows import LazyRows
from csiloc.io.options import ReadOptions
from csiloc.survey import Rows, Survey

ENOUGH_SPECTRA = 512


def ascending_index(order: str, subcarriers: int) -> np.ndarray:
    """Which stored subcarrier goes where, for a `subcarrier_order`."""
    stored = np.arange(subcarriers)
    return np.fft.fftshift(stored) if order == "fft" else stored[::-1] if order == "descending" else stored


def reordered(csi: Rows, index: np.ndarray) -> Rows:
    """`csi[..., index]`, lazily."""
    if np.array_equal(index, np.arange(csi.shape[-1])):
        return csi
    return LazyRows(csi.shape, csi.dtype, lambda start, stop: csi[start:stop][..., index])


def sort_subcarriers(
    csi: Rows, frequency: np.ndarray | None, options: ReadOptions, notes: list[str]
) -> tuple[Rows, np.ndarray | None]:
    """Ascending subcarriers: by their frequencies if those are out of order, otherwise as the user states."""
    subcarriers = csi.shape[-1]
    if frequency is not None and frequency.shape == (subcarriers, csi.shape[1]) != (csi.shape[1], subcarriers):
        frequency = frequency.T
    if frequency is not None and frequency.shape[-1] == subcarriers and (np.diff(frequency) < 0).any():
        index = np.argsort(frequency.reshape(-1, subcarriers)[0])
        notes.append("Subcarriers were sorted by their frequencies.")
        return reordered(csi, index), frequency[..., index]
    if options.subcarrier_order in ("fft", "descending"):
        notes.append(f"Subcarriers were taken to be in {options.subcarrier_order} order, as stated, and now ascend.")
    return reordered(csi, ascending_index(options.subcarrier_order, subcarriers)), frequency


def in_ascending_order(survey: Survey, stated: str, name: str) -> Survey:
    """The survey of a release whose publishers do not give the order, with a note on what was decided."""
    order, evidence, stored = stated, "as stated", cast(Rows, survey.csi)
    if stated == "auto":
        _, arrays, antennas, _ = survey.shape
        count = max(ENOUGH_SPECTRA // (arrays * antennas) + 1, 256)
        first = max(len(survey) - count, 0) // 2
        order, evidence = detect_order(stored[first : first + count], name)
    csi = reordered(stored, ascending_index(order, survey.shape[-1]))
    note = f"Subcarrier order in the file: {order} ({evidence})."
    return replace(survey, csi=csi, notes=(*survey.notes, note), reading={**survey.reading, "subcarrier_order": order})


def detect_order(channels: np.ndarray, name: str) -> tuple[str, str]:
    """'ascending' or 'fft', and the evidence in words.

    A spectrum jumps where the band's two edges meet: between its ends if it ascends, in its middle in FFT order.
    Too little evidence is an error, or a short file could be read in another order than the training data was.
    """
    total = channels[..., 0].size
    chosen = np.arange(0, total, max(total // ENOUGH_SPECTRA - 1, 1) | 1)
    spectra = channels[np.unravel_index(chosen, channels.shape[:-1])]
    spectra = spectra[np.isfinite(spectra).all(1) & spectra.any(1)].astype(np.complex128)
    count, subcarriers = spectra.shape
    if not count or subcarriers < 8:
        return "ascending", "the data cannot show an order, so the stored one is kept"
    spectra /= np.abs(spectra).mean(1, keepdims=True)
    # A step of noise alone is chi-squared: with few spectra it takes a larger one to count as a jump.
    threshold = 1.5 + 12 / np.sqrt(count)
    smooth = False
    for values in (np.abs(spectra), spectra):
        middle, ends, far = _steps(values)
        smooth |= far > 2
        if max(middle, ends) > max(threshold, 2 * min(middle, ends)):
            evidence = f"the step in the middle is {middle:.1f} times the usual one, and between the ends {ends:.1f}"
            return "fft" if middle > ends else "ascending", evidence
    if smooth and count < ENOUGH_SPECTRA:
        raise CsilocError(
            f"{name} has too few samples to show whether its subcarriers ascend or are in FFT order. "
            "Set subcarrier_order to what `csiloc inspect` reports for the training data."
        )
    return "ascending", "neither the middle nor the ends show a jump, so the stored order is kept"


def seems_in_fft_order(channels: np.ndarray, usable: np.ndarray, may_jump: bool) -> bool:
    """Whether the guard bins lie in the middle and not at the ends; or, without any, the spectra jump there."""
    middle = len(usable) // 2
    if len(usable) >= 16 and not usable[middle - 1 : middle + 2].any():
        # A few bins about the carrier may be null as well, and those are then the first and the last.
        return bool(usable[[3, -3]].all())
    if not may_jump or not usable[1:].all():
        return False
    try:
        return detect_order(channels, "")[0] == "fft"
    except CsilocError:
        return False


def _steps(values: np.ndarray) -> tuple[float, float, float]:
    """Mean squared steps across the middle, across the ends and between distant bins, in units of the usual step."""
    subcarriers = values.shape[1]
    width = max(1, subcarriers // 128)
    skip = int(subcarriers >= 32)  # The DC bin lies at one of the two places, and may be a spike or a notch.
    level = sum(np.roll(values, -shift, 1) for shift in range(width)) / width
    step = (np.abs(np.roll(level, -skip, 1) - np.roll(level, width + skip, 1)) ** 2).mean(0)
    usual = np.median(step) + 1e-12
    far = (np.abs(level - np.roll(level, subcarriers // 3, 1)) ** 2).mean()
    return step[(subcarriers + 1) // 2] / usual, step[0] / usual, far / usual
