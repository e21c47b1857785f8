"""Logs of the Linux 802.11n CSI Tool, from an Intel 5300 card."""

import struct
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from csiloc.errors import CsilocError, require
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.captures import DAMAGED, Capture, Kind, MicrosecondClock, records
from csiloc.io.options import ReadOptions

CHANNEL, PAYLOAD = 0xBB, 0xC1
HEADER = struct.Struct("<3xI4xBB3BxBBHH")
"""Time, receive antennas, streams, three RSSIs, gain, antenna order, length of the channels, rate flags."""
TONES = {
    False: (*range(-28, -1, 2), -1, *range(1, 28, 2), 28),
    True: (*range(-58, 0, 4), *range(2, 59, 4)),
}
WIDE = 0x800
RSSI_OFFSET = 44


def claims(path: Path) -> bool:
    data = head(path) if path.suffix.lower() in (".dat", ".bin", ".log", "") else b""
    starts = [i - 2 for i in range(2, len(data) - HEADER.size + 3) if data[i] == CHANNEL]
    return any(_size(data[start : start + HEADER.size], True) for start in starts)


def scan(path: Path, options: ReadOptions, capture: Capture) -> None:
    require("csiread", "wifi")
    clock, stamps, count = MicrosecondClock(), _host_times(path), 0
    with path.open("rb") as file:
        for number, record in records(file, HEADER.size, _size, capture):
            if record[2] != CHANNEL:
                continue
            ticks, receivers, streams, *levels, gain, order, _, rate = HEADER.unpack_from(record)
            kind = _kind(order, receivers, streams, bool(rate & WIDE), options.center_frequency)
            count += 1
            if stamps is not None and count > len(stamps):
                capture.skip(number, "without a host time")
            elif kind is None or not any(levels) or not record[HEADER.size :].strip(b"\0"):
                capture.skip(number, DAMAGED)
            else:
                rssi = 10 * np.log10(sum(10 ** (level / 10) for level in levels if level)) - RSSI_OFFSET - gain
                capture.add(number, kind, record, clock(ticks) if stamps is None else stamps[count - 1], rssi)
    if stamps is not None and abs(len(stamps) - count) > 1:
        raise CsilocError(f"{path} has {count} packets, but {path.name}stp has {len(stamps)} times.")
    capture.notes.append("Channels are scaled by RSSI, gain and noise, as the CSI Tool's get_scaled_csi does.")


def decode(kind: Kind, packets: list[bytes]) -> np.ndarray:
    # csiread scales only what it has read from a file.
    with TemporaryDirectory(prefix="csiloc-") as folder:
        (file := Path(folder, "packets.dat")).write_bytes(b"".join(packets))
        reader = require("csiread", "wifi").Intel(str(file), 3, kind.streams, if_report=False, bufsize=len(packets))
        reader.read()
    channels = reader.get_scaled_csi()[:, :, list(kind.receivers)]
    return channels.reshape(len(packets), len(kind.tones), -1).swapaxes(1, 2)


def _size(header: bytes, strict: bool) -> int:
    length = header[0] << 8 | header[1]
    if header[2] != CHANNEL:
        return length + 2 if not strict and header[2] == PAYLOAD and 1 < length <= 4096 else 0
    _, receivers, streams, *_, values, _ = HEADER.unpack(header)
    fits = 0 < receivers <= 3 and 0 < streams <= 3 and values == 60 * receivers * streams + 12
    return length + 2 if fits and 0 <= length - values - 21 <= 16 else 0


@cache
def _kind(order: int, receivers: int, streams: int, is_wide: bool, center: float | None) -> Kind | None:
    antennas = {order >> 2 * chain & 3 for chain in range(receivers)} - {3}
    return Kind(tuple(sorted(antennas)), streams, TONES[is_wide], center) if len(antennas) == receivers else None


def _host_times(path: Path) -> np.ndarray | None:
    """The host's clock at each packet, which csiread's version of the logger writes beside the log."""
    if not (file := path.with_name(path.name + "stp")).is_file():
        return None
    return np.fromfile(file, "<u4", file.stat().st_size // 8 * 2).reshape(-1, 2) @ [1, 1e-6]
