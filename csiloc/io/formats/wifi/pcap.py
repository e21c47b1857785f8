"""The UDP payloads in a pcap or pcapng stream, as the IETF's drafts opsawg-pcap and opsawg-pcapng lay them out."""

import re
import struct
from collections.abc import Iterator

from csiloc.errors import CsilocError
from csiloc.io.formats.wifi.framing import CUT_OFF, Framing, Losses, Records

PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 10**6),
    b"\xa1\xb2\xc3\xd4": (">", 10**6),
    b"\x4d\x3c\xb2\xa1": ("<", 10**9),
    b"\xa1\xb2\x3c\x4d": (">", 10**9),
}
"""Byte order and ticks in a second, by the file's first four bytes."""
PCAPNG = b"\n\r\r\n"
FILE_HEADER_SIZE = 24
MAX_PACKET_BYTES = 2**18
SECTION, INTERFACE, PACKET = 0x0A0D0D0A, 1, 6
OTHER_BLOCKS = (2, 3, 4, 5, 9, 10, 0xBAD, 0x40000BAD)
RESOLUTION_OPTION = 9
LINK_HEADERS = {0: 4, 1: 14, 101: 0, 113: 16, 228: 0, 276: 20}
"""Loopback, Ethernet, raw IP, and Linux's `any` device."""
IP_AND_UDP = 28
LOOKAHEAD = 80
"""Enough to see the start of a payload."""


def is_pcap(start: bytes) -> bool:
    return start[:4] in (*PCAP, PCAPNG)


class Datagrams:
    """Turns the bytes of a capture into (number, time, payload). The wanted payloads start with `magic`."""

    def __init__(self, name: str, magic: bytes, losses: Losses) -> None:
        self._name, self._losses = name, losses
        # A packet that was saved whole has its length twice. Channel values can look so too, but lack the magic.
        headers = b"|".join(b".{%d}" % (size + IP_AND_UDP) for size in LINK_HEADERS.values())
        self._mark = re.compile(rb"(?!\0{4})(..\0\0|\0\0..)\1(?:%s)%s" % (headers, re.escape(magic)), re.DOTALL)
        self._start = b""
        self._records: Records | None = None
        self._order, self._is_ng = "<", False
        self._interfaces: list[tuple[int, int]] = []
        """Link type and ticks in a second."""
        self._other_blocks = 0

    def split(self, data: bytes, is_last: bool) -> Iterator[tuple[int, float, bytes]]:
        if self._records is None:
            data = self._start = self._start + data
            if len(data) < FILE_HEADER_SIZE and not is_last:
                return
            self._records, self._start = Records(self._framing(data), self._losses), b""
        for number, record in self._records.split(data, is_last):
            if not (packet := self._ng_packet(record) if self._is_ng else self._packet(record)):
                self._other_blocks += 1
                continue
            link, time, frame, sent = packet
            if link not in LINK_HEADERS:
                self._losses.add(f"with link type {link}, not the UDP that nexmon_csi sends", [number])
            elif len(frame) < sent:
                self._losses.add(CUT_OFF, [number - self._other_blocks])
            else:
                yield number - self._other_blocks, time, frame[LINK_HEADERS[link] + IP_AND_UDP :]

    def _framing(self, start: bytes) -> Framing:
        if not is_pcap(start):
            if start[:256].isascii() and b"\0" not in start[:256]:
                raise CsilocError(f"{self._name} is text, not a pcap file. tcpdump saves packets only with -w FILE.")
            raise CsilocError(f"{self._name} is not a pcap or pcapng file.")
        if start.startswith(PCAPNG):
            self._order, self._is_ng = "<" if start[8:9] == b"\x4d" else ">", True
            return Framing(12, self._block_size, self._mark, 20, LOOKAHEAD)
        self._order, ticks = PCAP[start[:4]]
        header = struct.Struct(self._order + "4I")

        def size_of(data: bytes) -> int:
            if data[:4] in PCAP:
                return FILE_HEADER_SIZE
            _, fraction, saved, sent = header.unpack(data)
            return header.size + saved if fraction < ticks and IP_AND_UDP <= saved <= sent <= MAX_PACKET_BYTES else 0

        return Framing(header.size, size_of, self._mark, 8, LOOKAHEAD)

    def _packet(self, record: bytes) -> tuple[int, float, bytes, int] | None:
        if record[:4] in PCAP:
            self._interfaces = [(struct.unpack_from(self._order + "I", record, 20)[0] & 0xFFFF, PCAP[record[:4]][1])]
            return None
        seconds, fraction, _, sent = struct.unpack_from(self._order + "4I", record)
        link, ticks = self._interfaces[0] if self._interfaces else (-1, 1)
        return link, seconds + fraction / ticks, record[16:], sent

    def _block_size(self, header: bytes) -> int:
        block, size, interface = struct.unpack(self._order + "3I", header)
        least = 32 if block == PACKET and interface < 256 else 20 if block in (SECTION, INTERFACE) else 12
        is_known = least > 12 or block in OTHER_BLOCKS
        return int(size) if is_known and least <= size <= MAX_PACKET_BYTES and not size % 4 else 0

    def _ng_packet(self, record: bytes) -> tuple[int, float, bytes, int] | None:
        block = struct.unpack_from(self._order + "I", record)[0]
        if block == SECTION:
            self._interfaces = []
        elif block == INTERFACE:
            self._interfaces.append((struct.unpack_from(self._order + "H", record, 8)[0], self._ticks(record[16:-4])))
        if block != PACKET:
            return None
        interface, high, low, saved, sent = struct.unpack_from(self._order + "5I", record, 8)
        link, ticks = self._interfaces[interface] if interface < len(self._interfaces) else (-1, 1)
        seconds, fraction = divmod(high << 32 | low, ticks)
        return link, seconds + fraction / ticks, record[28:-4][:saved], sent

    def _ticks(self, options: bytes) -> int:
        while len(options) > 4:
            code, size = struct.unpack_from(self._order + "HH", options)
            if code == RESOLUTION_OPTION:
                return int((2 if options[4] & 0x80 else 10) ** (options[4] & 0x7F))
            options = options[4 + size + -size % 4 :]
        return 10**6
