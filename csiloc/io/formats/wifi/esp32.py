"""Logs of the ESP32 CSI Tool. The channel is the legacy training field, which every packet has."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from csiloc.errors import require
from csiloc.io.files.source import text_head
from csiloc.io.formats.wifi.captures import CUT_OFF, DAMAGED, Capture, Kind, channel_center
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import SUFFIXES, open_text

MARK = "CSI_DATA"
LINE = re.compile(
    r"CSI_DATA,\w+,(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}(?:,-?\d{1,18}){20},\d+(?:\.\d+)?,\d+,\[([-\d ]*)\]"
)
VALUES = re.compile(r"(?:-?\d{1,3} )*")
SENDER, RSSI, CHANNEL, SECONDARY, TIME, LENGTH = 2, 3, 16, 17, 23, 24
TONES = tuple(range(-32, 32))
NULLS = tuple(tone for tone in TONES if abs(tone) > 26 or tone in (0, 1))
"""Guard bins and DC; and tone 1, on which the chip's invalid first word falls in a 20 MHz channel."""


def claims(path: Path) -> bool:
    return MARK in text_head(path, (*SUFFIXES, ".log"))


def scan(path: Path, options: ReadOptions, capture: Capture) -> None:
    require("csiread", "wifi")
    capture.unit = "lines"
    # A serial line garbles bytes; such lines are counted like any other damage.
    with open_text(path, options, errors="replace") as file:
        for number, line in enumerate(map(_as_logged, file), 1):
            if (start := line.rfind(MARK + ",")) < 0 or line.lower().lstrip().startswith("type"):
                continue
            found = LINE.match(line, start)
            if not found:
                capture.skip(number, DAMAGED if "]" in line else CUT_OFF)
                continue
            fields, values = found[0].split(",")[:-1], found[1].split()
            legacy = " ".join(values[: 2 * len(TONES)]) + " "
            complete = len(values) >= 2 * len(TONES) and len(values) in (2 * len(TONES), int(fields[LENGTH]))
            if not complete or not VALUES.fullmatch(legacy):
                capture.skip(number, f"with {len(values)} values" if not complete else DAMAGED)
                continue
            record = ",".join([*fields, f"[{legacy}]\n"]), fields[SECONDARY] == "0"
            kind = _kind(int(fields[CHANNEL]))
            capture.add(number, kind, record, float(fields[TIME]), int(fields[RSSI]), fields[SENDER].lower())


def decode(kind: Kind, packets: list[tuple[str, bool]]) -> np.ndarray:
    reader = require("csiread", "wifi").ESP32(None, if_report=False)
    channels = np.empty((len(packets), 1, len(TONES)), np.complex64)
    for row, (line, is_fft_order) in zip(channels, packets, strict=True):
        reader.pmsg(line)
        # The field ascends if there is a secondary channel, and is in FFT order if there is none.
        row[0] = np.fft.fftshift(reader.csi[0]) if is_fft_order else reader.csi[0]
    return channels


def _as_logged(line: str) -> str:
    """Without the quotes, separator and decimal mark that a spreadsheet saves it with."""
    line = line.replace('"', "")
    for separator in ";\t":
        if MARK + separator in line:
            line = line.replace(",", ".").replace(separator, ",")
    return line.replace(", ", ",")


@cache
def _kind(channel: int) -> Kind:
    return Kind((0,), 1, TONES, channel_center(channel), NULLS)
