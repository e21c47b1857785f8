"""Files of FeitCSI (Hutar, Brida and Machaj), from Intel's AX200 and AX210. The layout is that of its Csi.h."""

import re
from pathlib import Path

import numpy as np

from csiloc.io.files.source import head
from csiloc.io.formats.wifi import iwlwifi
from csiloc.io.formats.wifi.framing import Framing
from csiloc.io.formats.wifi.packets import Kind, RecordParser, total_level

HEADER_SIZE = 272
MODES = {1: "legacy", 2: "HT", 3: "HT", 4: "HE"}
"""By bits 8 to 10 of the rate flags. Bits 11 to 13 give the width."""
UNIX_MICROSECONDS = range(10**15, 10**16)


def _size(header: bytes) -> int:
    size, _, receivers, streams, tones, *_ = iwlwifi.HEADER.unpack(header)
    fits = 0 < receivers <= 2 and 0 < streams <= 4 and 48 <= tones <= 4096 and size == 4 * receivers * streams * tones
    return HEADER_SIZE + size if fits else 0


FRAMING = Framing(iwlwifi.HEADER.size, _size, re.compile(rb"[\1\2][\1-\4].{6}\0\0", re.DOTALL), 46)


def recognizes(start: bytes) -> bool:
    return bool(FRAMING.size_at(start, 0))


def claims(path: Path) -> bool:
    return recognizes(head(path, HEADER_SIZE))


class Parser(RecordParser):
    framing = FRAMING

    def parse(self, number: int, record: bytes) -> None:
        _, host_time, receivers, streams, tones, *levels, sender, ticks, rate = iwlwifi.HEADER.unpack_from(record)
        mode = MODES.get(rate >> 8 & 7, "")
        width = 20 if mode == "legacy" else 20 << (rate >> 11 & 7)
        if not (kind := iwlwifi.kind_of(mode, width, tones, receivers, streams, self.options.center_frequency)):
            return self.skip(number, f"with {tones} subcarriers in {width} MHz, whose places are not known")
        time = host_time / 1e6 if host_time in UNIX_MICROSECONDS else self.clock(ticks)
        rssi = total_level([-level for level in levels if 0 < level < 128])
        return self.add(number, kind, record[HEADER_SIZE:], time, rssi, sender.hex(":"))

    def decode(self, kind: Kind, records: list[bytes]) -> np.ndarray:
        return iwlwifi.unpack(kind, records)
