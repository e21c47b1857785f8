"""The UDP packets of nexmon_csi (Gringoli et al., 2019), bare or in a capture file.

A frame's cores and spatial streams arrive as a packet each, and make one sample. The layout is that of the
firmware's csi_extractor.c.
"""

import struct
from functools import cache
from math import nan
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.files.source import head
from csiloc.io.formats.wifi.framing import DAMAGED
from csiloc.io.formats.wifi.ofdm import HT, LEGACY, channel_center
from csiloc.io.formats.wifi.packets import Kind, PacketParser, Packets, as_complex, stacked
from csiloc.io.formats.wifi.pcap import Datagrams, is_pcap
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
FLOAT_BITS = {"4358": (9, 5), "4366c0": (12, 6)}
"""The chips that send a sign and mantissa for each part, and one exponent: the bits of each."""
SCALED_BITS = 11
"""Their packets are scaled by a power of two, so that the largest part has this many bits."""
MAGIC = b"\x11\x11"
OLD_MAGIC = 2 * MAGIC
HEADER = struct.Struct("<2xbx6sHBBHH")
"""RSSI, transmitter, sequence number, core and stream in either of two bytes, channel, chip version."""
STATUS_TONES = {64: (28, 29, 30), 128: (0, 1, 2), 256: (0, 1, 2)}
"""For each FFT size, the tones that the firmware overwrites with the PHY's status."""
BAND_TONES = 64
"""The tones in 20 MHz."""
IN_SEAM, BESIDE_SEAM = np.array([-5, -4, -3, 3, 4, 5]), np.array([-9, -8, -7, 7, 8, 9])
FRAME_SECONDS = 0.05
SILENT_DB, WEAK_DB = -18, -6
"""Against a packet's strongest 20 MHz, a band is empty below the first, or below the second if it looks like noise.

In real captures, a wide frame's bands fade by up to 13 dB, and those beside a narrow frame lie 20 to 48 dB down.
"""
NOISY, SMOOTH = 0.45, 0.7
"""How steadily phase turns from tone to tone: noise passes the first once in 10,000, and a channel is near 1."""


class _Packet(NamedTuple):
    number: int
    time: float
    rssi: float
    frame: tuple[int, int, int, str]
    antenna: tuple[int, int]
    payload: bytes


class _Frame(NamedTuple):
    """The 20 MHz bands of the capture that a frame fills. A legacy frame is sent as a copy in each of them."""

    first: int
    bands: int
    is_legacy: bool


class _Detail(NamedTuple):
    chip: str
    frame: _Frame


def recognizes(start: bytes) -> bool:
    return is_pcap(start) or (start.startswith(MAGIC) and bool(_fft_size(start)))


def claims(path: Path) -> bool:
    start = head(path, 4)
    return is_pcap(start) or (bool(start) and path.suffix.lower() in (".pcap", ".pcapng"))


class Parser(PacketParser):
    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._chip = options.chip and options.chip.lower().removeprefix("bcm")
        if self._chip and self._chip not in CHIPS:
            raise CsilocError(f"Unknown Nexmon chip '{options.chip}'. The known ones are {', '.join(CHIPS)}.")
        self._datagrams = Datagrams(name, MAGIC, self.losses)
        self._frames: dict[bytes, list[_Packet]] = {}
        self._count = self._last_length = 0
        self._knows_chip = False

    def feed(self, data: bytes, is_last: bool = False) -> None:
        for number, time, payload in self._datagrams.split(data, is_last):
            self._parse(number, time, payload)
        for sender in list(self._frames) if is_last else ():
            self._close(sender)

    def feed_datagram(self, data: bytes) -> None:
        self._count += 1
        self._parse(self._count, self.arrival, data)

    def pause(self) -> None:
        for sender in [sender for sender, frame in self._frames.items() if len(frame) >= self._last_length]:
            self._close(sender)

    def decode(self, kind: Kind, records: list[list[bytes]]) -> np.ndarray:
        payloads, size = [payload for frame in records for payload in frame], len(kind.tones)
        values = [payload[HEADER.size : HEADER.size + 4 * size] for payload in payloads]
        if bits := FLOAT_BITS.get(cast(_Detail, kind.detail).chip):
            has_status = np.array([not payload.startswith(OLD_MAGIC) for payload in payloads])
            is_status = has_status[:, None] & np.isin(np.arange(size), STATUS_TONES[size])
            channels = _from_floats(stacked(values, "<u4").astype(np.int64), *bits, is_status)
        else:
            channels = as_complex(stacked(values, "<i2"))
        return np.fft.fftshift(channels, -1).reshape(len(records), -1, size)

    def sort(self, packets: Packets) -> list[Packets]:
        """A frame that is narrower than the capture leaves the other bins noise."""
        kind, parts = packets.kind, []
        if len(kind.tones) == BAND_TONES:
            return [packets]
        frames = _frames(packets.csi)
        for frame in np.unique(frames, axis=0):
            detail = cast(_Detail, kind.detail)._replace(frame=_Frame(*frame.tolist()))
            own = _kind(kind.receivers, kind.streams, kind.center, len(kind.tones), detail)
            parts.append(packets.select((frames == frame).all(1), own))
            if own.width < kind.width:
                self.notes.add(
                    f"The capture is {kind.width} MHz wide, and has narrower frames of {own.width} MHz. "
                    "Their other bins hold only noise, which models leave out."
                )
        return parts

    def _parse(self, number: int, time: float, payload: bytes) -> None:
        if not payload.startswith(MAGIC):
            return self.skip(number, "of other traffic")
        if not (size := _fft_size(payload)):
            return self.skip(number, DAMAGED)
        rssi, sender, sequence, low, high, channel, version = HEADER.unpack_from(payload)
        if not (chip := self._chip or CHIP_VERSIONS.get(version)):
            if self._knows_chip:
                return self.skip(number, DAMAGED)
            raise CsilocError(
                f"{self.name} comes from an unknown Nexmon chip (version {version:#06x}). "
                f"Set chip to one of {', '.join(CHIPS)}."
            )
        if not self._knows_chip:
            self._knows_chip = True
            self.notes.add(f"Decoded for chip {chip}, as {'stated' if self._chip else 'its version field says'}.")
        antenna = (low | high) & 7, (low | high) >> 3 & 7
        # The old header has more of its magic number where the RSSI now is.
        level = rssi if rssi < 0 else nan
        packet = _Packet(number, time, level, (sequence, channel & 0xFF, size, chip), antenna, payload)
        for address, frame in list(self._frames.items()):
            # Some transmitters never change their sequence number, so a repeated antenna starts a frame too.
            if abs(time - frame[0].time) > FRAME_SECONDS or (
                address == sender
                and (packet.frame != frame[0].frame or any(other.antenna == antenna for other in frame))
            ):
                self._close(address)
        return self._frames.setdefault(sender, []).append(packet)

    def _close(self, sender: bytes) -> None:
        frame = self._frames.pop(sender)
        first, ordered, self._last_length = frame[0], sorted(frame, key=lambda packet: packet.antenna), len(frame)
        cores, streams = ({packet.antenna[axis] for packet in frame} for axis in (0, 1))
        if len(frame) != len(cores) * len(streams):
            return self.skip(first.number, "with part of their frame missing")
        _, channel, size, chip = first.frame
        detail = _Detail(chip, _Frame(0, size // BAND_TONES, size == BAND_TONES))
        kind = _kind(tuple(sorted(cores)), len(streams), channel_center(channel), size, detail)
        payloads = [packet.payload for packet in ordered]
        return self.add(first.number, kind, payloads, first.time, first.rssi, sender.hex(":"))


def _fft_size(payload: bytes) -> int:
    """0 if no size fits. Some firmware appends a few bytes."""
    return next((size for size in STATUS_TONES if 0 <= len(payload) - HEADER.size - 4 * size <= 8), 0)


def _from_floats(words: np.ndarray, mantissa_bits: int, exponent_bits: int, is_status: np.ndarray) -> np.ndarray:
    """(packets, tones) of words as whole numbers. The status is no number, so it has no say in the scale."""
    half = 1 << exponent_bits - 1
    exponent = ((words + half) % (2 * half) - half)[..., None]
    parts = words[..., None] >> [exponent_bits + mantissa_bits, exponent_bits]
    mantissa, is_negative = parts & (1 << mantissa_bits - 1) - 1, parts >> mantissa_bits - 1 & 1
    size = np.ldexp(mantissa.astype(float), exponent)
    top = np.frexp(np.where(is_status[..., None], 0, size).max((1, 2), keepdims=True))[1]
    scaled = np.minimum(np.floor(np.ldexp(size, SCALED_BITS - top)), np.iinfo(np.int16).max).astype(np.int32)
    return as_complex(np.where(is_negative, -scaled, scaled).reshape(len(words), -1))


def _frames(csi: np.ndarray) -> np.ndarray:
    """(packets, 3): each packet's `_Frame`."""
    by_band = csi.reshape(*csi.shape[:2], csi.shape[2] // BAND_TONES, BAND_TONES)
    bands = by_band[..., np.add(LEGACY.tones, BAND_TONES // 2)]
    size = np.abs(bands)
    level = np.median(size, -1).mean(1)
    phasor = bands / np.maximum(size, 1e-9)
    steadiness = np.abs((phasor[..., 1:] * phasor[..., :-1].conj()).mean(-1)).mean(1)
    top = level.max(1, keepdims=True)
    is_noise = (steadiness < NOISY) & (steadiness.max(1, keepdims=True) > SMOOTH)
    is_filled = level >= top * 10 ** (np.where(is_noise, WEAK_DB, SILENT_DB) / 20)
    first, last = is_filled.argmax(1), is_filled.shape[1] - 1 - is_filled[:, ::-1].argmax(1)
    count = np.where(first == last, 1, np.where(first // 2 == last // 2, 2, 4))
    first = first // count * count
    # Copies leave a gap where the first two bands meet.
    seam = BAND_TONES * (first[:, None, None] + 1)
    within, beside = (
        np.median(np.abs(np.take_along_axis(csi, (seam + tones) % csi.shape[2], 2)), -1).mean(1)
        for tones in (IN_SEAM, BESIDE_SEAM)
    )
    return np.column_stack([first, count, (count == 1) | (within < beside * 10 ** (SILENT_DB / 20))])


@cache
def _kind(cores: tuple[int, ...], streams: int, center: float, size: int, detail: _Detail) -> Kind:
    first, bands, is_legacy = detail.frame
    edge = first * BAND_TONES - size // 2
    # Any 20 MHz frame fills the legacy tones. At the pilots, the chips report spikes.
    plans = (
        [LEGACY.shifted(edge + BAND_TONES * band + BAND_TONES // 2) for band in range(bands)]
        if is_legacy
        else [HT[20 * bands].shifted(edge + BAND_TONES * bands // 2)]
    )
    filled = {tone for plan in plans for tone in plan.tones if tone not in plan.pilots} - {*STATUS_TONES[size]}
    tones = tuple(range(-size // 2, size // 2))
    nulls = tuple(tone for tone in tones if tone not in filled)
    label = "legacy frames" if is_legacy and bands > 1 else ""
    return Kind(cores, streams, 20 * bands, tones, center, nulls, detail=detail, label=label)
