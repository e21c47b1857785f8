"""Capture files as surveys: one kind of packet is kept, and each that is left out is accounted for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.rows import Spool, joined
from csiloc.io.formats.protocols import CaptureFormat
from csiloc.io.formats.wifi.packets import OTHER_SENDERS, Kind, PacketParser, Packets
from csiloc.io.options import ReadOptions
from csiloc.parallel import progress
from csiloc.survey import Survey

READ_BYTES = 2**20
STRAY_AMONG = 20
"""An address that occurs once, beside one that occurs this often, is garbled or a passer-by's."""


def read_captures(
    module: CaptureFormat, files: Sequence[Path], spool: Spool, options: ReadOptions
) -> dict[Path, Survey]:
    """Each file's packets of one kind: the most common over all of them."""
    captures = {path: _Capture(path, module.Parser(str(path), options), spool) for path in progress(files, "Reading")}
    counts: Counter[Kind] = Counter()
    for capture in captures.values():
        counts.update({kind: sum(map(len, parts)) for kind, parts in capture.kinds.items()})
    kind = counts.most_common(1)[0][0]
    for path, capture in captures.items():
        if kind not in capture.kinds:
            raise CsilocError(
                f"Most packets have {kind}, but {path} has none of those, only {listing(list(capture.kinds), 3)}. "
                "Choose with the setting streams or bandwidth, or move the file away."
            )
    # A model remembers these, for a later capture in which another kind is the most common.
    reading = {}
    if len({other.streams for other in counts}) > 1:
        reading["streams"] = kind.streams
    if kind.has_room_for_others or len({other.width for other in counts}) > 1:
        reading["bandwidth"] = kind.width
    return {path: replace(capture.survey(kind), reading=reading) for path, capture in captures.items()}


class _Capture:
    """The packets of one file, by kind, with their channels in the spool."""

    def __init__(self, path: Path, parser: PacketParser, spool: Spool) -> None:
        self._parser, self._spool = parser, spool
        self.kinds: dict[Kind, list[Packets]] = {}
        parser.look_beside(path)
        with path.open("rb") as file:
            for data in iter(partial(file.read, READ_BYTES), b""):
                self._feed(data, file.peek(1) == b"")
        if not self.kinds:
            raise CsilocError(f"{path} has no usable packet. {' '.join(parser.losses.take())}".strip())

    def survey(self, kind: Kind) -> Survey:
        losses = self._parser.losses
        for other, parts in self.kinds.items():
            for part in parts if other != kind else ():
                losses.add(f"with {other}", part.number.tolist())
        number, time, rssi, sender = (
            np.concatenate([getattr(part, name) for part in self.kinds[kind]])
            for name in ("number", "time", "rssi", "sender")
        )
        if (is_stray := self._strays(sender)).any():
            losses.add(OTHER_SENDERS, number[is_stray].tolist())
        notes = [f"Packets have {kind}.", *sorted(self._parser.notes), *losses.take()]
        if kind.center is None:
            notes.append("Frequencies are offsets from the channel's centre, which center_frequency can give.")
        survey = Survey(
            joined([part.csi for part in self.kinds[kind]]),
            frequency=kind.frequency,
            time=time,
            rssi=None if np.isnan(rssi).all() else rssi[:, None],
            constants=kind.constants,
            notes=tuple(notes),
        )
        return survey.select(~is_stray) if is_stray.any() else survey

    def _feed(self, data: bytes, is_last: bool) -> None:
        self._parser.feed(data, is_last)
        for packets in self._parser.take():
            spooled: Any = self._spool.add(packets.csi[:, None])
            self.kinds.setdefault(packets.kind, []).append(replace(packets, csi=spooled))

    def _strays(self, sender: np.ndarray) -> np.ndarray:
        """Which packets are not of the file's one transmitter. Between several, the user chooses."""
        (usual, count), *others = ranking = Counter(sender[sender != ""].tolist()).most_common() or [("", 0)]
        if self._parser.options.transmitter or not others:
            return np.zeros(len(sender), bool)
        if others[0][1] > 1 or count < STRAY_AMONG:
            raise CsilocError(
                f"{self._parser.name} has packets of several transmitters: "
                f"{listing([f'{address} ({count})' for address, count in ranking])}. "
                "Set transmitter to one of them, or to 'any'."
            )
        return np.asarray(sender != usual)
