"""Files of PicoScenes (Jiang et al., 2021), from Intel's AX200, AX210 and 5300, and from the Atheros QCA9300.

A frame is a run of named, versioned segments. Their layouts are those of PicoScenes' RXS-Parsing-Core.
"""

import re
import struct
from dataclasses import replace
from functools import cache
from math import nan
from pathlib import Path

import numpy as np

from csiloc.io.files.source import head
from csiloc.io.formats.wifi import atheros, intel, iwlwifi
from csiloc.io.formats.wifi.framing import DAMAGED, Framing
from csiloc.io.formats.wifi.ofdm import HT
from csiloc.io.formats.wifi.packets import Kind, RecordParser

MAGIC = b"\x15\x03\x15\x20"
HEADER = struct.Struct("<I4sHB")
"""Length of the rest, magic number, version, segments."""
MAX_FRAME_BYTES = 2**24
STATUS = {
    1: struct.Struct("<2xQ0s11xbb"),
    2: struct.Struct("<2xQ0s13xbb"),
    3: struct.Struct("<2xQ0s17xbb"),
    4: struct.Struct("<2xQ8s17xbb"),
    5: struct.Struct("<2xQ8s19xbb"),
    6: struct.Struct("<2xQ8s19xff"),
}
"""The segment RxSBasic, by version: the card's time, the host's time if any, noise floor, RSSI."""
CHANNEL = {
    1: struct.Struct("<HbHQ8xIHBBxB0sI"),
    2: struct.Struct("<HbHQ8xIHBBxB2sI"),
    3: struct.Struct("<HbHQ8xIHBB3xB2sI"),
    4: struct.Struct("<HxbHQ8xIHBB3xB2sI"),
    **dict.fromkeys((5, 6, 7), struct.Struct("<HxbHQ17xIHBB3xB2sI")),
}
"""The segment CSI, by version: device, format, width, carrier, spacing, tones, streams, receive antennas,
antenna order, the tones' offset if any, length of the channels."""
INTEL_5300, QCA9300, AX200, AX210 = 0x5300, 0x9300, 0x2000, 0x2100
MODES = {0: "legacy", 1: "HT", 2: "HT", 3: "HE"}
SENDER = slice(10, 16)


def _size(header: bytes) -> int:
    length, magic, *_ = HEADER.unpack(header)
    return length + 4 if magic == MAGIC and HEADER.size <= length <= MAX_FRAME_BYTES else 0


# PicoScenes' own transmitters repeat the magic number in their payload, but with another version after it.
FRAMING = Framing(HEADER.size, _size, re.compile(re.escape(MAGIC) + rb"[\1\2]\0[^\0]"), 4)


def recognizes(start: bytes) -> bool:
    return bool(FRAMING.size_at(start, 0))


def claims(path: Path) -> bool:
    return recognizes(head(path, HEADER.size))


class Parser(RecordParser):
    framing = FRAMING

    def parse(self, number: int, record: bytes) -> None:
        try:
            segments, frame = _segments(record)
            if b"CSI" not in segments or b"RxSBasic" not in segments:
                return self.skip(number, "without a channel")
            (status_version, status), (version, channel) = segments[b"RxSBasic"], segments[b"CSI"]
            if status_version not in STATUS or version not in CHANNEL:
                return self.skip(number, f"of a newer PicoScenes (RxSBasic {status_version}, CSI {version})")
            ticks, host_time, noise, rssi = STATUS[status_version].unpack_from(status)
            *fields, offset, size = CHANNEL[version].unpack_from(channel)
            sender = frame[SENDER]
            if b"MVMExtra" in segments:
                # Some versions leave the AX200's time at zero, and save stale bytes for a frame that they missed.
                *_, sender, card_ticks, _ = iwlwifi.HEADER.unpack_from(segments[b"MVMExtra"][1], 2)
                ticks = ticks or card_ticks
        except struct.error:
            return self.skip(number, DAMAGED)
        device, order, payload = fields[0], fields[-1], channel[CHANNEL[version].size :][:size]
        if device not in (INTEL_5300, QCA9300, AX200, AX210):
            return self.skip(number, f"from a software radio or another device ({device:#06x}) that is not supported")
        if not (kind := _kind(*fields, int.from_bytes(offset, "little", signed=True), len(payload))):
            return self.skip(number, "in a format whose subcarriers are not known")
        time = int.from_bytes(host_time, "little") / 1e9 or self.clock(ticks)
        rssi += noise if status_version < 3 else 0
        level = rssi if -128 < rssi < 0 else nan
        return self.add(number, kind, (device, order, payload), time, level, sender.hex(":"))

    def decode(self, kind: Kind, records: list[tuple[int, int, bytes]]) -> np.ndarray:
        devices, orders, payloads = zip(*records, strict=True)
        if devices[0] == INTEL_5300:
            return intel.unpack(kind, list(payloads), np.array(orders))
        if devices[0] != QCA9300:
            return iwlwifi.unpack(kind, list(payloads))
        by_stream = atheros.unpack(kind, list(payloads)).reshape(len(records), kind.streams, -1, len(kind.tones))
        return by_stream.swapaxes(1, 2).reshape(len(records), *kind.shape)


def _segments(record: bytes) -> tuple[dict[bytes, tuple[int, bytes]], bytes]:
    """Each segment's version and content, and the 802.11 frame that follows them."""
    _, _, version, count = HEADER.unpack_from(record)
    # Later versions hold several 802.11 frames: they count them here, and put its length before each.
    start, segments = HEADER.size + 2 * (version > 1), {}
    for _ in range(count):
        length, name_length = struct.unpack_from("<IB", record, start)
        name, own_version = struct.unpack_from(f"<{name_length}sH", record, start + 5)
        segments[name.rstrip(b"\0")] = own_version, record[start + 7 + name_length : start + 4 + length]
        start += 4 + length
    return segments, record[start + 4 * (version > 1) :]


@cache
def _kind(
    device: int,
    mode: int,
    width: int,
    carrier: int,
    spacing: int,
    tones: int,
    streams: int,
    receivers: int,
    order: int,
    offset: int,
    size: int,
) -> Kind | None:
    """The older cards also report extension streams, so their number follows from the size."""
    kind, needed = None, 4 * tones * streams * receivers
    if device in (AX200, AX210):
        kind = iwlwifi.kind_of(MODES.get(mode, ""), width, tones, receivers, streams, carrier)
    elif width not in (20, 40) or not 0 < receivers <= 3:
        return None
    elif device == INTEL_5300:
        streams = size // (60 * receivers)
        kind, needed = (
            intel.kind_of(order, receivers, streams, width, carrier),
            intel.channel_bytes(receivers * streams),
        )
    else:
        chain = atheros.channel_bytes(len(HT[width].tones) * receivers)
        kind, needed = (
            Kind(tuple(range(receivers)), size // chain, width, HT[width].tones, carrier),
            size - size % chain,
        )
    if not kind or kind.streams < 1 or size != needed or not spacing:
        return None
    tones_at, nulls = (tuple(tone + offset for tone in own) for own in (kind.tones, kind.nulls))
    return replace(kind, tones=tones_at, nulls=nulls, spacing=spacing, detail=(device, size, offset))
