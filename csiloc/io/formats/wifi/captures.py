"""What the Wi-Fi formats share: sorting packets into kinds, and accounting for each that is left out.

A format's `scan(path, options, capture)` checks every record before csiread sees it, because csiread trusts the
lengths that it reads. It hands the good ones to `capture`, and its `decode(kind, records)` turns those into channels.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.rows import Spool, joined
from csiloc.io.options import ReadOptions
from csiloc.layout import NULL_SUBCARRIERS
from csiloc.survey import Rows, Survey

SPACING = 312.5e3
BATCH = 2048
CUT_OFF, DAMAGED = "cut off", "damaged"


@dataclass(frozen=True)
class Kind:
    """What packets must share to be samples of one survey. `detail` is whatever else their decoder needs."""

    receivers: tuple[int, ...]
    streams: int
    tones: tuple[int, ...]
    center: float | None
    nulls: tuple[int, ...] = ()
    detail: Hashable = None

    def __str__(self) -> str:
        band = f"{round((self.tones[-1] - self.tones[0]) * SPACING / 20e6) * 20} MHz wide"
        where = f" at {self.center / 1e6:g} MHz" if self.center else ""
        return f"receive antennas {'+'.join(map(str, self.receivers))} x {self.streams} streams, {band}{where}"


Decoder = Callable[[Kind, list], np.ndarray]
"""Records to (packets, antennas, subcarriers)."""


@dataclass
class _Packets:
    numbers: array = field(default_factory=lambda: array("q"))
    times: array = field(default_factory=lambda: array("d"))
    rssi: array = field(default_factory=lambda: array("f"))
    pending: list = field(default_factory=list)
    decoded: list[Rows] = field(default_factory=list)


class Capture:
    """The packets of one file, by kind. They are numbered from 1, or by their lines."""

    def __init__(self, decode: Decoder, spool: Spool, options: ReadOptions) -> None:
        self._decode, self._spool, self._options = decode, spool, options
        self._wanted = _address(options.transmitter or "any")
        self.kinds: dict[Kind, _Packets] = {}
        self.left_out: dict[str, list[int]] = {}
        self.senders: Counter[str] = Counter()
        self.notes: list[str] = []
        self.unit = "packets"

    def skip(self, number: int, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(number)

    def add(self, number: int, kind: Kind, record: object, time: float, rssi: float, sender: str = "") -> None:
        if sender and self._wanted not in ("any", _address(sender)):
            return self.skip(number, f"from {sender}")
        if self._options.streams not in (None, kind.streams):
            return self.skip(number, f"with {kind}")
        self.senders[sender] += 1
        if (packets := self.kinds.get(kind)) is None:
            packets = self.kinds[kind] = _Packets()
        packets.numbers.append(number)
        packets.times.append(time)
        packets.rssi.append(rssi)
        packets.pending.append(record)
        return self._flush(kind) if len(packets.pending) == BATCH else None

    def finish(self, path: Path) -> None:
        for kind in self.kinds:
            self._flush(kind)
        if not self.kinds:
            raise CsilocError(f"{path} has no usable packet. {' '.join(self._losses(self.left_out))}".strip())
        if len(self.senders) > 1 and not self._options.transmitter:
            counts = [f"{sender} ({count})" for sender, count in self.senders.most_common()]
            raise CsilocError(
                f"{path} has packets of several transmitters: {listing(counts)}. "
                "Set transmitter to one of them, or to 'any'."
            )

    def survey(self, kind: Kind) -> Survey:
        packets = self.kinds[kind]
        others = {f"with {other}": list(rest.numbers) for other, rest in self.kinds.items() if other != kind}
        notes = [f"Packets have {kind}.", *self.notes, *self._losses(self.left_out | others)]
        if kind.center is None:
            notes.append("Frequencies are offsets from the channel's centre, which center_frequency can give.")
        tones, rssi = np.array(kind.tones), np.array(packets.rssi)
        return Survey(
            joined(packets.decoded),
            frequency=(kind.center or 0.0) + SPACING * tones,
            time=np.array(packets.times),
            extra={} if np.isnan(rssi).all() else {"rssi": rssi},
            constants={NULL_SUBCARRIERS: np.flatnonzero(np.isin(tones, kind.nulls))} if kind.nulls else {},
            notes=tuple(notes),
        )

    def _flush(self, kind: Kind) -> None:
        if (packets := self.kinds[kind]).pending:
            channels = self._decode(kind, packets.pending)
            packets.decoded.append(self._spool.add(channels[:, None].astype(np.complex64)))
            packets.pending = []

    def _losses(self, left_out: Mapping[str, list[int]]) -> list[str]:
        return [f"Left out {len(lost)} {why}: {self.unit} {listing(lost, 5)}." for why, lost in left_out.items()]


def surveys(captures: Mapping[Path, Capture]) -> dict[Path, Survey]:
    """Each capture's packets of one kind: the most common over all of them."""
    counts: Counter[Kind] = Counter()
    for capture in captures.values():
        counts.update({kind: len(packets.numbers) for kind, packets in capture.kinds.items()})
    kind = counts.most_common(1)[0][0]
    for path, capture in captures.items():
        if kind not in capture.kinds:
            raise CsilocError(
                f"Most packets have {kind}, but {path} has none of those, only {listing(list(capture.kinds), 3)}. "
                "Choose with the setting streams, or move the file away."
            )
    return {path: capture.survey(kind) for path, capture in captures.items()}


def _address(text: str) -> str:
    return re.sub(r"[:.-]", "", text.lower())


def channel_center(channel: int) -> float:
    """The centre of an 802.11 channel, in hertz."""
    return 1e6 * (2484 if channel == 14 else 2407 + 5 * channel if channel < 14 else 5000 + 5 * channel)


class MicrosecondClock:
    """Seconds from a 32-bit counter, which wraps every 72 minutes."""

    def __init__(self) -> None:
        self._last: int | None = None

    def __call__(self, count: int) -> float:
        self._last = count if self._last is None else self._last + (count - self._last + 2**24) % 2**32 - 2**24
        return self._last / 1e6


def records(
    file: BinaryIO, header_size: int, size_of: Callable[[bytes, bool], int], capture: Capture
) -> Iterator[tuple[int, bytes]]:
    """(number, record) from a run of length-prefixed records, picking up again after damage.

    `size_of(header, strict)` is the record's length, or 0 if no record starts there. With `strict`, it accepts
    only a header that is unlikely to arise by chance.
    """
    position, number = file.tell(), 0
    end = file.seek(0, 2)

    def size_at(offset: int) -> int:
        file.seek(offset)
        header = file.read(header_size)
        return size_of(header, False) if len(header) == header_size else 0

    def search(start: int, stop: int) -> int:
        for first in range(start, stop, 2**16):
            file.seek(first)
            data = file.read(min(2**16, stop - first) + header_size - 1)
            offsets = range(len(data) - header_size + 1) if data.strip(b"\0") else ()
            if (hit := next((i for i in offsets if size_of(data[i : i + header_size], True)), None)) is not None:
                return first + hit
        return stop

    size = size_at(position)
    while position < end:
        number += 1
        after = position + size
        following = size_at(after) if size else 0
        if not size or after > end:
            capture.skip(number, CUT_OFF if size or end - position < header_size else DAMAGED)
            after = search(position + 1, end)
            following = size_at(after)
        elif not following and after < end and (inner := search(position + 1, after)) < after:
            # The logger stopped in mid-record, and later went on in the same file.
            capture.skip(number, CUT_OFF)
            after, following = inner, size_at(inner)
        else:
            file.seek(position)
            yield number, file.read(size)
        position, size = after, following
