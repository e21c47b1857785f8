"""Logs of the Linux 802.11n CSI Tool (Halperin et al., 2011), from an Intel 5300 card."""

import re
import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.framing import DAMAGED, Framing
from csiloc.io.formats.wifi.packets import Kind, RecordParser, as_complex, stacked, total_level
from csiloc.io.options import ReadOptions

CHANNEL, PAYLOAD = 0xBB, 0xC1
HEADER = struct.Struct("<3xI4xBB3BbBBHH")
"""Time, receive antennas, streams, three RSSIs, noise, gain, antenna order, length of the channels, rate flags."""
WSR_HEADER = struct.Struct("<II6s4x")
"""What the WSR Toolbox's driver puts before the channels: seconds, microseconds, sender and a counter."""
TONES = {20: (*range(-28, -1, 2), -1, *range(1, 28, 2), 28), 40: (*range(-58, 0, 4), *range(2, 59, 4))}
WIDE = 0x800
RSSI_OFFSET = 44
UNKNOWN_NOISE, USUAL_NOISE = -127, -92
STREAM_GAINS = {1: 1.0, 2: 2.0, 3: 10**0.45}
"""By how much the card lowers each stream's power."""
MAX_TRAILING_BYTES, MAX_EXTRA_BYTES = 16, 256
ROUGH = 0.5
"""Real channels have a roughness of 0.05 to 0.3, and misplaced bits one of up to 2."""


class _Record(NamedTuple):
    body: bytes
    order: int
    rssi: float
    noise: int


def _size(header: bytes) -> int:
    length = header[0] << 8 | header[1]
    if header[2] != CHANNEL:
        return length + 2 if header[2] == PAYLOAD and 1 < length <= 4096 else 0
    _, receivers, streams, *_, size, _ = HEADER.unpack(header)
    fits = 0 < receivers <= 3 and 0 < streams <= 3 and size == channel_bytes(receivers * streams)
    return length + 2 if fits and 0 <= length + 2 - HEADER.size - size <= MAX_EXTRA_BYTES else 0


FRAMING = Framing(HEADER.size, _size, re.compile(rb"\xbb.{8}[\1-\3]{2}", re.DOTALL), 2)


def recognizes(start: bytes) -> bool:
    # A datagram holds one record, without its length.
    bare = len(start).to_bytes(4)[2:] + start
    return FRAMING.find(start, 0, 4096) is not None or FRAMING.find(bare, 0, 1) is not None


def claims(path: Path) -> bool:
    return recognizes(head(path))


class Parser(RecordParser):
    framing = FRAMING
    undecodable = "from a modified Intel 5300 driver, in whose longer records no channel was found"

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._host_times: np.ndarray | None = None
        self._count = 0
        self.notes.add("Channels are scaled by RSSI, gain and noise, as the CSI Tool's get_scaled_csi does.")

    def look_beside(self, path: Path) -> None:
        """csiread's version of the logger writes the host's clock at each packet into a second file."""
        if (file := path.with_name(path.name + "stp")).is_file():
            self._host_times = np.fromfile(file, "<u4", file.stat().st_size // 8 * 2).reshape(-1, 2) @ [1, 1e-6]

    def feed(self, data: bytes, is_last: bool = False) -> None:
        super().feed(data, is_last)
        if is_last and self._host_times is not None and abs(len(self._host_times) - self._count) > 1:
            raise CsilocError(
                f"{self.name} has {self._count} packets, but {self.name}stp has {len(self._host_times)} times."
            )

    def feed_datagram(self, data: bytes) -> None:
        super().feed_datagram(len(data).to_bytes(2) + data if data[0] in (CHANNEL, PAYLOAD) else data)

    def parse(self, number: int, record: bytes) -> None:
        if record[2] != CHANNEL:
            return None
        ticks, receivers, streams, *levels, noise, gain, order, size, rate = HEADER.unpack_from(record)
        kind = kind_of(order, receivers, streams, 40 if rate & WIDE else 20, self.options.center_frequency)
        body, self._count = record[HEADER.size :], self._count + 1
        if self._host_times is not None and self._count > len(self._host_times):
            return self.skip(number, "without a host time")
        if kind is None or not any(levels) or not body.strip(b"\0"):
            return self.skip(number, DAMAGED)
        time, sender = self.clock(ticks) if self._host_times is None else self._host_times[self._count - 1], ""
        if extra := len(body) - size:
            self.notes.add(f"Records are {extra} bytes longer than the Intel 5300 tool's: the driver is modified.")
        if extra == WSR_HEADER.size:
            seconds, microseconds, address = WSR_HEADER.unpack_from(body)
            if seconds and microseconds < 10**6:
                time, sender, body = seconds + microseconds / 1e6, address.hex(":"), body[extra:]
        rssi = total_level([level for level in levels if level]) - RSSI_OFFSET - gain
        return self.add(number, kind, _Record(body, order, rssi, noise), time, rssi, sender)

    def decode(self, kind: Kind, records: list[_Record]) -> np.ndarray:
        bodies, orders, rssi, noise = zip(*records, strict=True)
        channels = _located(kind, list(bodies), np.array(orders)).astype(complex)
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = 10 ** (np.array(rssi) / 10) / ((channels.real**2 + channels.imag**2).sum((1, 2)) / len(kind.tones))
            thermal = 10 ** (np.where(np.equal(noise, UNKNOWN_NOISE), USUAL_NOISE, noise) / 10)
            total_noise = (thermal + gain * channels.shape[1]) / STREAM_GAINS[kind.streams]
            return np.asarray(channels * np.sqrt(gain / total_noise)[:, None, None])


def channel_bytes(antennas: int) -> int:
    return 60 * antennas + 12


@cache
def kind_of(order: int, receivers: int, streams: int, width: int, center: float | None) -> Kind | None:
    """`order` has two bits for each receive chain, which name the antenna that it is switched to."""
    antennas = {order >> 2 * chain & 3 for chain in range(receivers)} - {3}
    return Kind(tuple(sorted(antennas)), streams, width, TONES[width], center) if len(antennas) == receivers else None


def unpack(kind: Kind, payloads: list[bytes], orders: np.ndarray) -> np.ndarray:
    """Each subcarrier has 3 spare bits, and then signed bytes by chain, stream, and real and imaginary part."""
    antennas, tones = kind.shape
    bit = 3 + np.arange(tones) * (3 + 16 * antennas) + 16 * np.arange(antennas)[:, None]
    bit = (bit[..., None] + [0, 8]).ravel()
    data = stacked(payloads).astype(np.uint16)
    parts = (data[:, bit // 8] | data[:, bit // 8 + 1] << 8) >> (bit % 8).astype(np.uint16)
    chains = as_complex(parts.astype(np.int8)).reshape(len(data), len(kind.receivers), -1)
    by_antenna = np.argsort(orders[:, None] >> 2 * np.arange(len(kind.receivers)) & 3)
    return np.asarray(chains[np.arange(len(data))[:, None], by_antenna].reshape(-1, antennas, tones))


def _located(kind: Kind, bodies: list[bytes], orders: np.ndarray) -> np.ndarray:
    """Modified drivers add bytes before or after the channels. Only the right end gives a smooth channel."""
    size = channel_bytes(kind.shape[0])
    first = unpack(kind, [body[:size] for body in bodies], orders)
    if not (extra := np.array([len(body) - size for body in bodies])).any():
        return first
    last = unpack(kind, [body[-size:] for body in bodies], orders)
    at_first, at_last = _roughness(first), _roughness(last)
    is_last = at_last < np.where(extra <= MAX_TRAILING_BYTES, at_first / 2, at_first)
    channels = np.where(is_last[:, None, None], last, first)
    channels[(extra > MAX_TRAILING_BYTES) & (np.minimum(at_first, at_last) > ROUGH)] = np.nan
    return channels


def _roughness(channels: np.ndarray) -> np.ndarray:
    """The power of the step between neighbouring subcarriers, less the packet's phase slope, over their power."""
    likeness = np.abs((channels[..., 1:] * channels[..., :-1].conj()).sum((1, 2)))
    return np.asarray(2 - 2 * likeness / np.maximum((np.abs(channels[..., 1:]) ** 2).sum((1, 2)), 1))
