"""What the capture formats share: a parser that takes bytes as they arrive, and sorts packets into kinds.

A format's module follows `csiloc.io.formats.protocols.CaptureFormat`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import log10, nan
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import counted
from csiloc.io.formats.wifi.framing import DAMAGED, Framing, Losses, Records
from csiloc.io.formats.wifi.ofdm import SPACING
from csiloc.io.options import ReadOptions
from csiloc.layout import NULL_SUBCARRIERS

OTHER_SENDERS = "from other transmitters"


@dataclass(frozen=True)
class Kind:
    """What packets must share to be samples of one survey.

    `width` is the frame's, in MHz. `nulls` are those of the `tones` that carry no channel. `detail` is whatever else
    sets packets apart, and `label` says so in words.
    """

    receivers: tuple[int, ...]
    streams: int
    width: int
    tones: tuple[int, ...] = field(hash=False)
    center: float | None
    nulls: tuple[int, ...] = field(default=(), hash=False)
    spacing: float = SPACING
    detail: Hashable = None
    label: str = ""

    def __str__(self) -> str:
        where = f" at {self.center / 1e6:g} MHz" if self.center else ""
        antennas = f"{counted(len(self.receivers), 'receive antenna')} (no. {'+'.join(map(str, self.receivers))})"
        streams = counted(self.streams, "stream")
        parts = (self.label, antennas, streams, f"{len(self.tones)} subcarriers", f"{self.width} MHz wide{where}")
        return ", ".join(filter(None, parts))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.receivers) * self.streams, len(self.tones)

    @property
    def has_room_for_others(self) -> bool:
        """Whether it has every bin of a band over 20 MHz, which frames of another width would fill in part."""
        return len(self.tones) in (128, 256) and self.spacing == SPACING

    @cached_property
    def frequency(self) -> np.ndarray:
        return (self.center or 0.0) + self.spacing * np.array(self.tones)

    @cached_property
    def constants(self) -> dict[str, np.ndarray]:
        return {NULL_SUBCARRIERS: np.flatnonzero(np.isin(self.tones, self.nulls))} if self.nulls else {}


@dataclass(frozen=True)
class Packets:
    """Packets of one kind. `csi` is (packets, antennas, subcarriers); a `sender` is empty where it is not logged."""

    kind: Kind
    number: np.ndarray
    time: np.ndarray
    rssi: np.ndarray
    sender: np.ndarray
    csi: np.ndarray

    def __len__(self) -> int:
        return len(self.number)

    def select(self, rows: np.ndarray, kind: Kind) -> "Packets":
        return Packets(kind, self.number[rows], self.time[rows], self.rssi[rows], self.sender[rows], self.csi[rows])


class PacketParser(ABC):
    """`feed` it bytes in pieces of any size, and `take` the packets that are complete.

    A subclass checks each record as it is fed and passes it to `add`. `decode` later turns many at once into channels.
    """

    unit = "packet"
    undecodable = DAMAGED
    """Why a packet is left out for which `decode` gives NaN."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.losses = Losses(self.unit)
        self.notes: set[str] = set()
        self.arrival = nan
        """When the bytes being fed came in: the time of a packet that has none of its own."""
        self._wanted = _address(options.transmitter or "any")
        self._waiting: dict[Kind, list[tuple[int, float, float, str, Any]]] = {}

    @abstractmethod
    def feed(self, data: bytes, is_last: bool = False) -> None:
        """`is_last` marks the end, or a gap: whatever is unfinished will not be continued."""

    @abstractmethod
    def decode(self, kind: Kind, records: list[Any]) -> np.ndarray:
        """(packets, antennas, subcarriers)."""

    def feed_datagram(self, data: bytes) -> None:
        self.feed(data, True)

    def pause(self) -> None:  # noqa: B027
        """Nothing has arrived for a while, so stop waiting for more of a packet that looks complete."""

    def look_beside(self, path: Path) -> None:  # noqa: B027
        """Take in what the tool writes beside the capture that is about to be fed."""

    def sort(self, packets: Packets) -> list[Packets]:
        """Tell apart the kinds that only the channels show."""
        return [packets]

    def skip(self, number: int, reason: str) -> None:
        self.losses.add(reason, [number])

    def add(self, number: int, kind: Kind, record: Any, time: float, rssi: float, sender: str = "") -> None:
        if sender and self._wanted != "any" and self._wanted != _address(sender):
            self.skip(number, OTHER_SENDERS)
        else:
            self._waiting.setdefault(kind, []).append((number, time, rssi, sender, record))

    def take(self) -> Iterator[Packets]:
        waiting, self._waiting = self._waiting, {}
        for kind, entries in waiting.items():
            number, time, rssi, sender, records = zip(*entries, strict=True)
            csi = self.decode(kind, list(records)).astype(np.complex64, copy=False)
            packets = Packets(
                kind, np.array(number), np.array(time, float), np.array(rssi, np.float32), np.array(sender), csi
            )
            if (is_lost := np.isnan(csi[:, 0, 0])).any():
                self.losses.add(self.undecodable, packets.number[is_lost].tolist())
                packets = packets.select(~is_lost, kind)
            for part in filter(len, self.sort(packets)):
                if self.options.streams in (None, kind.streams) and self.options.bandwidth in (None, part.kind.width):
                    yield part
                else:
                    self.losses.add(f"with {part.kind}", part.number.tolist())


class RecordParser(PacketParser):
    """The parser of a format of length-prefixed records with one `framing`."""

    framing: Framing

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self.clock = MicrosecondClock()

    @abstractmethod
    def parse(self, number: int, record: bytes) -> None:
        """`add` or `skip` one record."""

    def feed(self, data: bytes, is_last: bool = False) -> None:
        for number, record in self._records.split(data, is_last):
            self.parse(number, record)

    @cached_property
    def _records(self) -> Records:
        return Records(self.framing, self.losses)


class MicrosecondClock:
    """Seconds from a 32-bit counter, which wraps every 72 minutes. Steps back of under 17 s are taken as they are."""

    def __init__(self) -> None:
        self._last: int | None = None

    def __call__(self, count: int) -> float:
        self._last = count if self._last is None else self._last + (count - self._last + 2**24) % 2**32 - 2**24
        return self._last / 1e6


def total_level(levels: list[int]) -> float:
    """The sum of several antennas' powers, in decibels."""
    return 10 * log10(sum(10 ** (level / 10) for level in levels)) if levels else nan


def stacked(records: list[bytes], dtype: str = "u1") -> np.ndarray:
    """Records of one length as the rows of an array."""
    return np.frombuffer(b"".join(records), dtype).reshape(len(records), -1)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    """(..., 2 n) alternating real and imaginary parts as (..., n)."""
    return np.ascontiguousarray(pairs, np.float32).view(np.complex64)


def _address(text: str) -> str:
    return re.sub(r"[:.-]", "", text.lower())
