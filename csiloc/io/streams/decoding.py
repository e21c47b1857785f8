"""From one source's bytes to small surveys, with the parsers that also read files."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.formats.catalogue import BUILT_IN, load
from csiloc.io.formats.protocols import CaptureFormat
from csiloc.io.formats.wifi.packets import Kind, PacketParser, Packets
from csiloc.io.formats.wifi.scan_lines import ScanParser
from csiloc.io.options import ReadOptions
from csiloc.io.streams.inbox import Arrival, Inbox
from csiloc.io.streams.replay import timed
from csiloc.io.streams.sources import Gap, StreamSource
from csiloc.survey import Survey

FORMATS = [name for name, module in BUILT_IN.items() if module.startswith("wifi.")]
MAX_PREAMBLE_BYTES = 2**16
"""How much may come before the first packet, such as boot messages, before the format is reported as unknown."""
PAUSE_SECONDS = 0.05
REPORT_SECONDS = 5.0
REMEMBERED_PACKETS = 1000
"""The usual kind of packet is that of about this many, so that a lasting change is followed."""


@dataclass(frozen=True)
class StreamSettings:
    """What the consumer wants of every source."""

    options: ReadOptions
    array_names: Sequence[str] | None
    shape: tuple[int, ...] | None
    wait: bool
    report: Callable[[str], None]


class Decoder:
    """One source. `poll` never waits."""

    def __init__(self, source: StreamSource, inbox: Inbox, settings: StreamSettings) -> None:
        self.source, self._inbox, self._settings = source, inbox, settings
        self.is_live, self.has_ended = settings.wait or source.is_live, False
        self.last_arrival = time.time()
        self._parser: PacketParser | ScanParser | None = None
        self._preamble: list[Arrival] = []
        self._kinds: Counter[Kind] = Counter()
        self._last_report: list[str] = []
        self._next_report = 0.0
        self._has_bytes = self._has_complained = False
        self._samples = 0

    @property
    def has_scans(self) -> bool:
        return isinstance(self._parser, ScanParser)

    def poll(self) -> Survey | None:
        """The samples that have become complete."""
        try:
            arrivals, self.has_ended = self._inbox.take()
        except OSError as error:
            raise CsilocError(f"{self.source} cannot be read: {error}") from error
        for arrival in arrivals:
            self._feed(arrival)
        if (parser := self._parser) is None:
            if self.has_ended:
                raise CsilocError(self._unrecognized() if self._has_bytes else f"Nothing came from {self.source}.")
            return None
        if self.has_ended:
            parser.feed(b"", True)
        elif not arrivals and time.time() - self.last_arrival > PAUSE_SECONDS:
            parser.pause()
        survey = self._scans(parser) if isinstance(parser, ScanParser) else self._packets(parser)
        self._samples += len(survey or ())
        if self.has_ended and not self._samples:
            reasons = " ".join(parser.losses.take() or self._last_report)
            raise CsilocError(f"{self.source} has no usable packet. {reasons}".strip())
        if self.has_ended or time.monotonic() > self._next_report:
            self._report(parser.losses.take())
        return survey

    def close(self) -> None:
        self._inbox.close()
        self._report(self._parser.losses.take() if self._parser else [])

    def _report(self, messages: list[str]) -> None:
        for message in messages:
            self._settings.report(f"{self.source}: {message}")
            self._last_report, self._next_report = messages, time.monotonic() + REPORT_SECONDS

    def _feed(self, arrival: Arrival) -> None:
        if isinstance(arrival.data, Gap):
            self._report([arrival.data.message])
            if self._parser:
                self._parser.feed(b"", True)
            return
        self.last_arrival, self._has_bytes = arrival.time, True
        if self._parser is None:
            self._recognize(arrival)
            return
        self._parser.arrival = arrival.time if self.is_live else np.nan
        (self._parser.feed_datagram if self.source.has_datagrams else self._parser.feed)(arrival.data)

    def _recognize(self, arrival: Arrival) -> None:
        self._preamble = [arrival] if self.source.has_datagrams else [*self._preamble, arrival]
        start = b"".join(own.data for own in self._preamble if isinstance(own.data, bytes))
        options = self._settings.options
        if name := options.format or next((name for name in FORMATS if load(name).recognizes(start)), None):
            module = load(name)
            self._parser = (module.Parser if isinstance(module, CaptureFormat) else ScanParser)(
                str(self.source), options
            )
            preamble, self._preamble = self._preamble, []
            for own in preamble:
                self._feed(own)
        elif self.source.has_datagrams or len(start) > MAX_PREAMBLE_BYTES:
            if not self.is_live:
                raise CsilocError(self._unrecognized())
            if not self._has_complained:
                hint = " Check its speed: serial:PORT:BAUD." if self.source.address.startswith("serial:") else ""
                self._settings.report(self._unrecognized() + hint)
            self._preamble, self._has_complained = [], True

    def _unrecognized(self) -> str:
        return f"What came from {self.source} is in none of the formats that can be followed: {', '.join(FORMATS)}."

    def _scans(self, parser: ScanParser) -> Survey | None:
        survey = parser.take(self._settings.array_names)
        return survey and timed(survey, self._samples)

    def _packets(self, parser: PacketParser) -> Survey | None:
        """A survey of the complete packets that have the wanted shape and are of the commonest kind."""
        wanted = self._settings.shape
        fitting: list[Packets] = []
        for packets in parser.take():
            if wanted and wanted[-1] and packets.kind.shape != wanted[-2:]:
                reason = f"with {packets.kind}, not {wanted[-2]} antennas and {wanted[-1]} subcarriers"
                parser.losses.add(reason, packets.number.tolist())
            else:
                fitting.append(packets)
                self._kinds[packets.kind] += len(packets)
        if not fitting:
            return None
        usual, survey = self._kinds.most_common(1)[0][0], None
        if self._kinds.total() > 2 * REMEMBERED_PACKETS:
            self._kinds = +Counter({kind: count // 2 for kind, count in self._kinds.items()})
        for packets in fitting:
            if packets.kind != usual:
                parser.losses.add(f"with {packets.kind}", packets.number.tolist())
                continue
            survey = Survey(
                packets.csi,
                frequency=usual.frequency,
                time=packets.time,
                group=packets.sender if (packets.sender != "").any() else None,
                rssi=None if np.isnan(packets.rssi).all() else packets.rssi[:, None],
                constants=usual.constants,
            )
        return survey
