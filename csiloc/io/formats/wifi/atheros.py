"""Logs of the Atheros CSI Tool (Xie, Li and Li, 2015), in either byte order."""

import re
from functools import cache
from math import nan
from pathlib import Path
from struct import Struct

import numpy as np

from csiloc.io.files.source import head
from csiloc.io.formats.wifi.framing import Framing
from csiloc.io.formats.wifi.ofdm import HT, bonded_center
from csiloc.io.formats.wifi.packets import Kind, RecordParser, as_complex, stacked
from csiloc.io.options import ReadOptions

HEADERS = [Struct(order + "HQHHB3xBBBb3xH") for order in "<>"]
"""Length, time, length of the channels, frequency in MHz, error, tones, receive antennas, streams, RSSI, payload."""
HEADER_SIZE = HEADERS[0].size
WIDTHS = {56: 20, 114: 40}
NOISE_FLOOR = -95
"""ath9k counts RSSI from the noise floor, which the log lacks. This is the driver's default, in dBm."""
NO_RSSI = -128


def _fields(record: bytes) -> tuple[int, ...] | None:
    """The header, in the byte order in which its lengths add up."""
    for header in HEADERS:
        length, _, size, frequency, *_, payload = fields = header.unpack_from(record)
        if length == HEADER_SIZE - 2 + size + payload and 2300 <= frequency <= 6200:
            return fields
    return None


FRAMING = Framing(
    HEADER_SIZE, lambda header: fields[0] + 2 if (fields := _fields(header)) else 0, re.compile(rb"[8r][\1-\3]{2}"), 18
)


def recognizes(start: bytes) -> bool:
    return any(FRAMING.size_at(start, offset) for offset in (0, 1))


def claims(path: Path) -> bool:
    return recognizes(head(path, HEADER_SIZE + 1))


class Parser(RecordParser):
    framing = FRAMING

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._start: bytes | None = b""

    def feed(self, data: bytes, is_last: bool = False) -> None:
        if self._start is not None:
            self._start += data
            if len(self._start) <= HEADER_SIZE and not is_last:
                return
            # Some versions of the logger write a byte for the byte order first.
            data, self._start = self._start[0 if FRAMING.size_at(self._start, 0) else 1 :], None
        super().feed(data, is_last)

    def parse(self, number: int, record: bytes) -> None:
        _, ticks, size, frequency, error, tones, receivers, streams, rssi, _ = _fields(record) or ()
        needed = channel_bytes(tones * receivers * streams)
        if error or tones not in WIDTHS or not (0 < receivers <= 3 and 0 < streams <= 3) or size < needed:
            return self.skip(number, "with a PHY error" if error else "without a channel")
        kind = _kind(receivers, streams, WIDTHS[tones], frequency * 1e6, self.options.center_frequency)
        if kind.center is None:
            self.notes.add(f"The 40 MHz channel's centre is 10 MHz above or below the logged {frequency} MHz.")
        level = nan if rssi == NO_RSSI else rssi + NOISE_FLOOR
        return self.add(number, kind, record[HEADER_SIZE : HEADER_SIZE + needed], self.clock(ticks), level)

    def decode(self, kind: Kind, records: list[bytes]) -> np.ndarray:
        return unpack(kind, records)


def channel_bytes(values: int) -> int:
    return values * 20 // 8


def unpack(kind: Kind, payloads: list[bytes]) -> np.ndarray:
    """Signed 10-bit numbers by subcarrier, antenna, and imaginary and real part."""
    antennas, tones = kind.shape
    bit = 20 * (np.arange(tones) * antennas + np.arange(antennas)[:, None])
    bit = (bit[..., None] + [10, 0]).ravel()
    data = stacked(payloads).astype(np.uint16)
    words = (data[:, bit // 8] | data[:, bit // 8 + 1] << 8) << (6 - bit % 8).astype(np.uint16)
    return as_complex(words.astype(np.int16) >> 6).reshape(-1, antennas, tones)


@cache
def _kind(receivers: int, streams: int, width: int, primary: float, stated: float | None) -> Kind:
    """The driver logs the primary channel, which is only half of a 40 MHz one."""
    center = primary if width == 20 else stated or bonded_center(primary)
    return Kind(tuple(range(receivers)), streams, width, HT[width].tones, center, detail=primary)
