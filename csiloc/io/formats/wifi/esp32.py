"""Logs of an ESP32: those of the ESP32 CSI Tool (Hernandez and Bulut, 2020), and of Espressif's esp-csi examples.

A packet is a line of columns and a list of imaginary and real parts. The places of the subcarriers are from ESP-IDF's
Wi-Fi guide and, for the C5 and C6, from the subcarrier table of esp-csi's radar component.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csiloc.io.files.source import head
from csiloc.io.formats.wifi.esp32_clock import LineClock, Stamps
from csiloc.io.formats.wifi.framing import CUT_OFF, DAMAGED, Lines
from csiloc.io.formats.wifi.ofdm import HE, HT, LEGACY, Plan, bonded_center, channel_center
from csiloc.io.formats.wifi.packets import Kind, PacketParser, as_complex
from csiloc.io.options import ReadOptions

MARK = b"CSI_DATA"
SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", ".csi", ".cap", ".out", "")
IGNORED = b'\0"\xa0\xc2'
"""A log is ASCII, so without its zeros any encoding reads alike. Spreadsheets add the quotes and no-break spaces."""
ADDRESS = re.compile(rb"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}")
SECONDS = re.compile(rb"\d{1,12}(?:\.\d{1,18})?(?:[eE][+-]?\d\d?)?")
VALUES = re.compile(rb" *+(?:-?\d{1,5}+(?: ++|$))*+")
LISTS = ("data", "csi_data")
HEADER = re.compile(rb"(?=.*\bmac\b)(?=.*\b(?:csi_)?data\b).*\blocal_timestamp\b", re.IGNORECASE)
LIST_END = re.compile(rb"(?:[ ,]-?\d{1,5}){4} ?\]")
BASE64 = re.compile(rb",[A-Za-z0-9+/]{100}")
COLOURS = re.compile(rb"\x1b\[[\d;]*m")

_RADIO = (
    "mac rssi rate sig_mode mcs bandwidth smoothing not_sounding aggregation stbc fec_coding sgi noise_floor "
    "ampdu_cnt channel secondary_channel local_timestamp ant sig_len rx_state"
)
KNOWN_COLUMNS = (
    f"type role {_RADIO} real_time_set real_timestamp len",  # The ESP32 CSI Tool
    f"type id {_RADIO} len first_word",  # esp-csi
    "type id mac rssi rate noise_floor fft_gain agc_gain channel local_timestamp sig_len rx_state len first_word",
    f"type id timestamp target_id target {_RADIO} len first_word",  # esp-csi's radar console
    f"type id timestamp target_id target {_RADIO} agc_gain fft_gain len first_word",
)


FIRMWARE_NAMES = set(" ".join(KNOWN_COLUMNS).split()) - {"type", "timestamp"}


class _Columns(NamedTuple):
    """Where a line has what. The C5 and C6 print no secondary channel."""

    mac: int
    rssi: int
    channel: int
    local_timestamp: int
    len: int
    secondary_channel: int | None
    real_timestamp: int | None
    names: list[str]


@dataclass(frozen=True, eq=False)
class _Field:
    """The training field at the start of a list: its frame's width in MHz, its tones, and those with a channel."""

    width: int
    tones: tuple[int, ...]
    filled: Plan


def _span(first: int, last: int, step: int = 1) -> tuple[int, ...]:
    return tuple(range(first, last + 1, step))


# On the older chips the invalid first word falls on tone 1, and on the C5 on the two lowest tones.
CLASSIC = _Field(20, _span(-32, 31), LEGACY._replace(tones=tuple(tone for tone in LEGACY.tones if tone != 1)))
RADAR = _Field(20, LEGACY.tones, CLASSIC.filled)
RADAR_LENGTHS = (104, 216, 328, 332, 552, 560)
"""The radar console drops the null tones and sorts the others."""
NEWER = {
    52: _Field(20, (*_span(-26, -2, 2), *_span(2, 26, 2)), LEGACY),
    106: _Field(20, _span(-26, 26), LEGACY._replace(tones=LEGACY.tones[2:])),
    114: _Field(20, _span(-28, 28), HT[20]._replace(tones=HT[20].tones[2:])),
    234: _Field(40, _span(-58, 58), HT[40]._replace(tones=HT[40].tones[2:])),
    490: _Field(20, _span(-122, 122), HE[20]._replace(tones=HE[20].tones[2:])),
    128: _Field(20, _span(-32, 31), LEGACY),
    256: _Field(40, _span(-64, 63), HT[40]),
    512: _Field(20, _span(-128, 127), HE[20]),
}
"""The C5's and then the C6's fields, by their number of values. All ascend."""


def recognizes(start: bytes) -> bool:
    text = start.translate(None, IGNORED)
    return MARK in text or (b"local_timestamp" in text and any(map(HEADER.match, text.splitlines())))


def claims(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and recognizes(head(path, 2**16))


class Parser(PacketParser):
    unit = "line"

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._lines, self._clock = Lines(self.losses), LineClock()
        self._header: _Columns | None = None
        self._data_column = -1

    def feed(self, data: bytes, is_last: bool = False) -> None:
        packets = []
        for number, line in self._lines.split(data.translate(None, IGNORED), is_last):
            line = _as_logged(line)
            if b"timestamp" in line and HEADER.match(line):
                self._learn_columns(line)
                continue
            if line.count(MARK) > 1:
                self.skip(number, CUT_OFF)
                line = line[: line.find(MARK)] + line[line.rfind(MARK) :]
            if MARK not in line and not LIST_END.search(line):
                continue
            if isinstance(packet := self._parse(line), str):
                self.skip(number, packet)
            else:
                packets.append((number, *packet))
        times = self._clock.times([stamps for *_, stamps in packets])
        for (number, kind, values, rssi, sender, _), time in zip(packets, times, strict=True):
            self.add(number, kind, values, time, rssi, sender)
        self.notes |= self._clock.notes

    def decode(self, kind: Kind, records: list[np.ndarray]) -> np.ndarray:
        values = np.array(records)
        # Early firmware prints signed bytes as 0 to 255. A channel always has negative parts otherwise.
        is_unsigned = (values.min(1, keepdims=True) >= 0) & (values.max(1, keepdims=True) <= 255)
        values = np.where(is_unsigned, values.astype(np.int8), values)
        return as_complex(values.reshape(len(values), -1, 2)[..., ::-1]).reshape(len(values), 1, -1)

    def _learn_columns(self, line: bytes) -> None:
        """People add columns to the firmware, and spreadsheets move them."""
        names = line.decode("ascii", "ignore").lower().strip().split(",")
        self._header = _columns(names)
        self._data_column = next((names.index(name) for name in LISTS if name in names), -1)

    def _parse(self, line: bytes) -> tuple[Kind, np.ndarray, int, str, Stamps] | str:
        """A packet, or why the line has none."""
        # A terminal may have put the time in brackets before the line.
        before, opened, rest = (b"," + line).rpartition(b",[")
        listed, closed, after = rest.partition(b"]")
        cells = before.split(b",")[1:]
        if not (opened and closed):
            return "with their values in base64, not as a list" if BASE64.search(line) else CUT_OFF
        # Espressif's own script writes the older chips' header above any lines.
        if (place := self._header) and len(cells) == self._data_column:
            cells += after.split(b",")
            cells += [b""] * (len(place.names) - len(cells))
            around = [cell for cell, name in zip_longest(cells, place.names) if name not in FIRMWARE_NAMES]
        elif (start := before.find(MARK)) < 0:
            return CUT_OFF
        elif place := _known_columns(len(cells := before[start:].split(b","))):
            around = [after, before[:start]]
        else:
            return f"with {len(cells)} columns before their values, which no header names"
        printed = None if place.real_timestamp is None else cells[place.real_timestamp]
        sender, listed = cells[place.mac].lower(), listed.replace(b",", b" ")
        try:
            rssi, channel, counter, length = (int(float(cells[column])) for column in place[1:5])
            secondary = None if place.secondary_channel is None else int(float(cells[place.secondary_channel]))
        except (ValueError, OverflowError):
            return DAMAGED
        is_timed = printed is None or SECONDS.fullmatch(printed)
        if not (is_timed and 0 < channel < 256 and ADDRESS.fullmatch(sender) and VALUES.fullmatch(listed)):
            return DAMAGED
        values = np.fromstring(listed, np.int32, sep=" ")
        # The CSI Tool may print the legacy field alone.
        is_whole = len(values) == length or (len(values) == 128 and printed is not None)
        if not (found := _first_field(values, secondary) if is_whole else None):
            return f"with {len(values)} values"
        kind = _kind(found[0], channel, self.options.center_frequency)
        if kind.center is None:
            self.notes.add(f"The 40 MHz channel's centre is 10 MHz above or below the logged channel {channel}.")
        stamps = Stamps(counter, printed, b" ".join(around))
        return kind, found[1], (rssi + 128) % 256 - 128, sender.decode(), stamps


def _columns(names: list[str]) -> _Columns | None:
    places = [names.index(name) if name in names else None for name in _Columns._fields[:-1]]
    return None if None in places[:5] else _Columns._make([*places, names])


@cache
def _known_columns(count: int) -> _Columns | None:
    return next((_columns(names) for names in map(str.split, KNOWN_COLUMNS) if len(names) == count), None)


def _first_field(values: np.ndarray, secondary: int | None) -> tuple[_Field, np.ndarray] | None:
    """The field that every such packet starts with, and its values in ascending order."""
    count = len(values)
    if secondary is not None:
        if count in RADAR_LENGTHS:
            return RADAR, values[:104]
        # The legacy field ascends if there is a secondary channel, and is in FFT order if there is none.
        legacy = values[:128] if secondary else np.concatenate([values[64:128], values[:64]])
        return (CLASSIC, legacy) if count >= 128 else None
    # With STBC a second field follows. On the C6 that looks like one wider field, but for the guard tones between.
    middle = count // 2
    if count in (228, 468) or (count in (256, 512) and not values[middle - 6 : middle + 8].any()):
        return NEWER[middle], values[:middle]
    if count == 106 and not (values[1:104:2] >> 4).any() and np.ptp(values[:104:2]) > 127:
        # The C5 can give every other tone in 12 bits, of which older examples print the bytes.
        return NEWER[52], (values[1:104:2] << 28 >> 20) | values[:104:2] & 255
    return (NEWER[count], values) if count in NEWER else None


def _as_logged(line: bytes) -> bytes:
    """Without a terminal's colours, or the separator, padding and decimal mark that a spreadsheet saves it with."""
    if b"\x1b" in line:
        line = COLOURS.sub(b"", line)
    for separator in (b";", b"\t", b"|"):
        if line.count(separator) > 10:
            columns, bracket, rest = line.partition(b"[")
            listed, closing, after = rest.partition(b"]")
            line = columns.replace(b",", b".") + bracket + listed + closing + after.replace(b",", b".")
            line = line.replace(separator, b",")
    return re.sub(rb" *, *", b",", line) if b", " in line or b" ," in line else line


@cache
def _kind(field: _Field, channel: int, stated: float | None) -> Kind:
    primary = channel_center(channel)
    center = primary if field.width == 20 else stated or bonded_center(primary)
    nulls = tuple(sorted({*field.tones} - {*field.filled.tones}))
    return Kind((0,), 1, field.width, field.tones, center, nulls, field.filled.spacing, channel)
