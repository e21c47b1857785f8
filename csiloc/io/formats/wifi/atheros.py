"""Logs of the Atheros CSI Tool, in either byte order."""

from functools import cache, partial
from pathlib import Path
from struct import Struct

import numpy as np

from csiloc.errors import CsilocError, require
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.captures import Capture, Kind, MicrosecondClock, records
from csiloc.io.options import ReadOptions

HEADERS = {"little": Struct("<HQHHB3xBBBB3xH"), "big": Struct(">HQHHB3xBBBB3xH")}
"""Length, time, length of the channels, centre in MHz, error, tones, receive antennas, streams, RSSI, payload."""
HEADER_SIZE = 27
TONES = {56: (*range(-28, 0), *range(1, 29)), 114: (*range(-58, -1), *range(2, 59))}


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".dat", ".bin", ".log", "") and _framing(path) is not None


def scan(path: Path, options: ReadOptions, capture: Capture) -> None:
    require("csiread", "wifi")
    if (framing := _framing(path)) is None:
        raise CsilocError(f"{path} does not start with a record of the Atheros CSI Tool.")
    start, endian = framing
    clock = MicrosecondClock()
    with path.open("rb") as file:
        file.seek(start)
        for number, record in records(file, HEADER_SIZE, partial(_size, endian), capture):
            _, ticks, size, center, error, tones, receivers, streams, rssi, _ = HEADERS[endian].unpack_from(record)
            fits = tones in TONES and 0 < receivers <= 3 and 0 < streams <= 3
            if error or not fits or 8 * size < 20 * tones * receivers * streams:
                capture.skip(number, "with a PHY error" if error else "without a channel")
            else:
                kind = _kind(tones, receivers, streams, center, endian)
                capture.add(number, kind, record[2 : HEADER_SIZE + size], clock(ticks), rssi)


def decode(kind: Kind, packets: list[bytes]) -> np.ndarray:
    shape = len(kind.receivers), kind.streams
    reader = require("csiread", "wifi").Atheros(None, *shape, tones=len(kind.tones), if_report=False)
    channels = np.empty((len(packets), len(kind.tones), *shape), np.complex64)
    for row, packet in zip(channels, packets, strict=True):
        reader.pmsg(packet + bytes(2), kind.detail)  # It reads whole 16-bit words.
        row[...] = reader.csi[0]
    return channels.reshape(len(packets), len(kind.tones), -1).swapaxes(1, 2)


def _framing(path: Path) -> tuple[int, str] | None:
    """Where the records start, and their byte order. Some versions of the logger write a byte before them."""
    data = head(path, HEADER_SIZE + 1).ljust(HEADER_SIZE + 1, b"\0")
    choices = [(start, endian) for start in (0, 1) for endian in HEADERS]
    return next(((at, endian) for at, endian in choices if _size(endian, data[at : at + HEADER_SIZE], True)), None)


def _size(endian: str, header: bytes, strict: bool) -> int:
    length, _, size, center, *_, payload = HEADERS[endian].unpack(header)
    return length + 2 if length == HEADER_SIZE - 2 + size + payload and 2300 <= center <= 6200 else 0


@cache
def _kind(tones: int, receivers: int, streams: int, center: int, endian: str) -> Kind:
    return Kind(tuple(range(receivers)), streams, TONES[tones], center * 1e6, detail=endian)
