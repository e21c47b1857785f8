"""pcap files of nexmon_csi. A frame's cores and spatial streams arrive as a packet each, and make one sample."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from csiloc.errors import CsilocError, require
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.captures import CUT_OFF, DAMAGED, Capture, Kind, channel_center, records
from csiloc.io.options import ReadOptions

CHIPS = ("4339", "43455c0", "4358", "4366c0")
CHIP_VERSIONS = {
    0x0001: "4339",
    0x0065: "43455c0",
    0xA6DC: "43455c0",
    0x0003: "4358",
    0xDEAD: "4358",
    0x006A: "4366c0",
    0xE834: "4366c0",
}
PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 10**6),
    b"\xa1\xb2\xc3\xd4": (">", 10**6),
    b"\x4d\x3c\xb2\xa1": ("<", 10**9),
    b"\xa1\xb2\x3c\x4d": (">", 10**9),
}
PCAPNG = b"\n\r\r\n"
LINK_HEADERS = {1: 14, 113: 16, 276: 20}
IP_AND_UDP = 28
MAGIC = b"\x11\x11"
HEADER = struct.Struct("<2xbx6sHBBHH")
"""RSSI, transmitter, sequence number, core and stream in either of two bytes, channel, chip version."""
OCCUPIED = {64: (1, 26, (7, 21)), 128: (2, 58, (11, 25, 53)), 256: (2, 122, (11, 39, 75, 103))}
"""For each FFT size, the first and last tone that every frame fills, and the pilots, where the chips report spikes."""
FRAME_SECONDS = 0.05


class _Packet(NamedTuple):
    number: int
    time: float
    rssi: float
    sender: bytes
    frame: tuple[int, int, int, str]
    antenna: tuple[int, int]
    payload: bytes


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".pcap", ".pcapng", ".cap", "") and head(path, 4) in (*PCAP, PCAPNG)


def scan(path: Path, options: ReadOptions, capture: Capture) -> None:
    require("csiread", "wifi")
    chip = options.chip and options.chip.lower().removeprefix("bcm")
    if chip and chip not in CHIPS:
        raise CsilocError(f"Unknown Nexmon chip '{options.chip}'. The known ones are {', '.join(CHIPS)}.")
    frames: dict[bytes, list[_Packet]] = {}
    with path.open("rb") as file:
        for packet in _packets(path, file, chip, capture):
            frame = frames.setdefault(packet.sender, [])
            # Some transmitters never change their sequence number, so a repeated antenna starts a frame too.
            if frame and (
                packet.frame != frame[0].frame
                or packet.time - frame[0].time > FRAME_SECONDS
                or any(other.antenna == packet.antenna for other in frame)
            ):
                _add(frame, capture)
                frame.clear()
            frame.append(packet)
    for frame in frames.values():
        _add(frame, capture)
    if used := sorted({str(kind.detail) for kind in capture.kinds}):
        capture.notes.append(
            f"Decoded for chip {', '.join(used)}, as {'stated' if chip else 'its version field says'}."
        )


def decode(kind: Kind, frames: list[list[bytes]]) -> np.ndarray:
    csiread, width = require("csiread", "wifi"), len(kind.tones) * 20 // 64
    old, new = (reader(None, kind.detail, width, if_report=False) for reader in (csiread.Nexmon, csiread.NexmonPull46))
    channels = np.empty((len(frames), len(frames[0]), len(kind.tones)), np.complex64)
    for row, payload in zip(channels.reshape(-1, len(kind.tones)), (p for frame in frames for p in frame), strict=True):
        reader = old if payload.startswith(2 * MAGIC) else new
        reader.pmsg(payload)
        row[...] = reader.csi[0]
    return np.fft.fftshift(channels, -1)


def _packets(path: Path, file: BinaryIO, chip: str | None, capture: Capture) -> Iterator[_Packet]:
    start = file.read(24)
    if start[:4] not in PCAP or len(start) < 24:
        fix = " Convert it: editcap -F pcap IN OUT" if start[:4] == PCAPNG else ""
        raise CsilocError(f"{path} is not a classic pcap file.{fix}")
    order, ticks = PCAP[start[:4]]
    if (link := struct.unpack(order + "I", start[20:])[0]) not in LINK_HEADERS:
        raise CsilocError(f"{path} has link type {link}, not the UDP packets that nexmon_csi sends.")
    header = struct.Struct(order + "4I")

    def size_of(data: bytes, strict: bool) -> int:
        seconds, fraction, saved, sent = header.unpack(data)
        fits = fraction < ticks and 0 < saved <= sent <= 2**18
        return 16 + saved if fits and (not strict or (saved == sent > 256 and seconds > 0)) else 0

    for number, record in records(file, header.size, size_of, capture):
        seconds, fraction, saved, sent = header.unpack_from(record)
        payload = record[16 + LINK_HEADERS[link] + IP_AND_UDP :]
        if not payload.startswith(MAGIC):
            capture.skip(number, "of other traffic")
            continue
        # Some firmware appends a few bytes.
        tones = next((size for size in OCCUPIED if 0 <= len(payload) - HEADER.size - 4 * size <= 8), 0)
        if saved < sent or not tones:
            capture.skip(number, CUT_OFF if saved < sent else DAMAGED)
            continue
        rssi, sender, sequence, low, high, channel, version = HEADER.unpack_from(payload)
        if not (own_chip := chip or CHIP_VERSIONS.get(version)):
            raise CsilocError(
                f"{path} comes from an unknown Nexmon chip (version {version:#06x}). "
                f"Set chip to one of {', '.join(CHIPS)}."
            )
        rssi = np.nan if payload.startswith(2 * MAGIC) else rssi
        antenna = (low | high) & 7, (low | high) >> 3 & 7
        frame = sequence, channel & 0xFF, tones, own_chip
        yield _Packet(number, seconds + fraction / ticks, rssi, sender, frame, antenna, payload)


def _add(frame: list[_Packet], capture: Capture) -> None:
    first, ordered = frame[0], sorted(frame, key=lambda packet: packet.antenna)
    if kind := _kind(tuple(packet.antenna for packet in ordered), *first.frame[1:]):
        payloads = [packet.payload for packet in ordered]
        capture.add(first.number, kind, payloads, first.time, first.rssi, first.sender.hex(":"))
    else:
        capture.skip(first.number, "with part of their frame missing")


@cache
def _kind(antennas: tuple[tuple[int, int], ...], channel: int, size: int, chip: str) -> Kind | None:
    cores, streams = (sorted(set(values)) for values in zip(*antennas, strict=True))
    if len(antennas) != len(cores) * len(streams):
        return None
    first, last, pilots = OCCUPIED[size]
    tones = tuple(range(-size // 2, size // 2))
    nulls = tuple(tone for tone in tones if not first <= abs(tone) <= last or abs(tone) in pilots)
    return Kind(tuple(cores), len(streams), tones, channel_center(channel), nulls, chip)
