"""What the firmware of Intel's AX200 and AX210 reports, which FeitCSI and PicoScenes both save as it comes."""

import struct
from functools import cache

import numpy as np

from csiloc.io.formats.wifi.ofdm import HE, HT, LEGACY
from csiloc.io.formats.wifi.packets import Kind, as_complex, stacked

HEADER = struct.Struct("<I8xQ26xBB4xI4xII6s14xII")
"""Length of the channels, host time, receive antennas, streams, tones, two RSSIs, sender, time, rate flags."""
PLANS = {"legacy": {20: LEGACY}, "HT": HT, "HE": HE}
PADDED_TONES = {"HT": 498, "HE": 2020}
"""Some firmware pads the lower half of a 160 MHz frame to a power of two, which makes this many values."""


@cache
def kind_of(mode: str, width: int, count: int, receivers: int, streams: int, center: float | None) -> Kind | None:
    """The kind of a report with `count` values for each antenna. The cards give no channel at the pilots."""
    if width not in PLANS.get(mode, {}) or not (0 < receivers <= 2 and 0 < streams <= 4):
        return None
    plan = PLANS[mode][width]
    if count == len(plan.tones) or (width == 160 and count == PADDED_TONES[mode]):
        tones, nulls = plan.tones, plan.pilots
    elif count == len(plan.tones) - len(plan.pilots):
        tones, nulls = tuple(sorted({*plan.tones} - {*plan.pilots})), ()
    else:
        return None
    return Kind(tuple(range(receivers)), streams, width, tones, center, nulls, plan.spacing, count)


def unpack(kind: Kind, payloads: list[bytes]) -> np.ndarray:
    """Signed 16-bit numbers by receive antenna, stream, subcarrier, and real and imaginary part."""
    antennas, tones = kind.shape
    values = as_complex(stacked(payloads, "<i2")).reshape(len(payloads), antennas, -1)
    if values.shape[2] == tones:
        return values
    return np.concatenate([values[..., : tones // 2], values[..., -tones // 2 :]], -1)
