"""Signal strengths and magnitudes: what stands for 'not heard', and what is in decibels."""

from dataclasses import replace

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.channels.rows import LazyRows
from csiloc.io.options import ReadOptions
from csiloc.survey import Rows, Survey

STRONGEST, WEAKEST = 30.0, -150.0
"""No receiver reports a level beyond these, in dBm. Files use 100, 127 and -200 for 'not heard'."""
NOISE_FLOOR = -100.0
FILLER_SHARE = 0.05
"""Zero, or the lowest level at the noise floor, is a filler if it is commoner than any true extreme would be."""


def without_fillers(survey: Survey, options: ReadOptions) -> Survey:
    """NaN in place of the values that stand for 'not heard'."""
    if survey.rssi is None:
        return survey
    values, counts = np.unique(survey.rssi[np.isfinite(survey.rssi)], return_counts=True)
    is_filler = values == (np.nan if options.unheard is None else np.float32(options.unheard))
    reading = dict(survey.reading)
    is_dbm = (values < 0).any() or set(values.tolist()) <= {0, 100}
    if survey.csi is None and is_dbm:
        is_filler |= (values > STRONGEST) | (values < WEAKEST)
        is_common = counts > FILLER_SHARE * counts[~is_filler].sum()
        lowest = values[~is_filler].min(initial=0)
        is_extreme = (values == 0) | ((values == lowest) & (lowest <= NOISE_FLOOR))
        if not is_filler.any() and (fillers := values[is_common & is_extreme]).size:
            reading["unheard"] = float(fillers[0])
            is_filler |= is_common & is_extreme
    if not is_filler.any():
        return survey
    note = (
        f"A signal strength of {' or '.join(f'{value:g}' for value in values[is_filler][:4])} was read as 'not heard'."
    )
    rssi = np.where(np.isin(survey.rssi, values[is_filler]), np.float32(np.nan), survey.rssi)
    return replace(survey, rssi=rssi, reading=reading, notes=(*survey.notes, note))


def as_magnitudes(csi: Rows, options: ReadOptions, name: str) -> Rows:
    """Real channels as linear magnitudes, lazily."""
    if csi.dtype.kind == "c" and options.decibels and not options.is_inherited("decibels"):
        raise CsilocError(f"{name} is complex, so it cannot be in decibels.")
    if csi.dtype.kind == "c" or options.decibels is False:
        return csi

    def fetch(start: int, stop: int) -> np.ndarray:
        block = csi[start:stop]
        if options.decibels:
            with np.errstate(over="ignore"):
                return 10 ** (block / 20)
        refuse_negative(block, name)
        return block

    return LazyRows(csi.shape, csi.dtype, fetch)


def refuse_negative(magnitudes: np.ndarray, name: str) -> None:
    if (magnitudes < 0).any():
        raise CsilocError(
            f"{name} has negative values, which cannot be magnitudes. If they are in dB, set decibels. If they are "
            "real and imaginary parts, give those columns or an axis of their own. To take them as they are, set "
            "decibels to false (--no-decibels)."
        )
