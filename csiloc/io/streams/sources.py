"""Where bytes come from. Each source is a generator that a thread runs; it yields None while nothing arrives."""

import os
import re
import select
import socket
import stat
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from csiloc.errors import CsilocError, require

CHUNK_BYTES = 2**18
POLL_SECONDS = 0.02
RETRY_SECONDS = 0.5
DEFAULT_BAUD = 921600
"""What both ESP32 tools recommend."""
SOCKET_BUFFER_BYTES = 2**22
LOOPBACK = "127.0.0.1"
NAMED = re.compile(r"(?!serial:|udp:)([^=/\\]+)=(.+)")


class Gap(NamedTuple):
    """What follows does not continue what came before."""

    message: str


Chunks = Generator[bytes | Gap | None, None, None]


@dataclass(frozen=True)
class StreamSource:
    """`[NAME=]ADDRESS`, as a user gives it."""

    name: str | None
    address: str

    @classmethod
    def parse(cls, text: str) -> "StreamSource":
        found = None if os.path.lexists(text) else NAMED.fullmatch(text)
        return cls(found[1], found[2]) if found else cls(None, text)

    def __str__(self) -> str:
        return self.name or ("standard input" if self.address == "-" else self.address)

    @property
    def path(self) -> Path:
        return Path(self.address).expanduser()

    @property
    def has_datagrams(self) -> bool:
        return self.address.startswith("udp:")

    @property
    def is_real_time(self) -> bool:
        """Whether it sends on, whether or not anyone keeps up."""
        return self.has_datagrams or self.address.startswith("serial:")

    @property
    def is_live(self) -> bool:
        if self.is_real_time or self.address == "-":
            return True
        return self.path.exists() and not (self.path.is_file() or self.path.is_dir())

    def open(self, wait: bool) -> Chunks:
        """A source that cannot be opened is refused here, not in its thread."""
        kind, _, rest = self.address.partition(":")
        if self.is_real_time:
            return _udp(rest) if kind == "udp" else _serial(rest)
        if self.address == "-":
            return _pipe(partial(os.dup, sys.stdin.fileno()))
        if not self.path.exists():
            raise CsilocError(f"{self.path} does not exist.")
        if self.path.is_dir():
            raise CsilocError(f"{self.path} is a folder. Only a file can be followed as it grows.")
        if stat.S_ISCHR(self.path.stat().st_mode) and "tty" in self.path.name:
            raise CsilocError(f"{self.path} is a serial port. Give it as serial:{self.path}.")
        return _pipe(partial(os.open, self.path, os.O_RDONLY)) if self.is_live else _file(self.path, wait)


def _is_readable(stream: Any) -> bool:
    return bool(select.select([stream], [], [], POLL_SECONDS)[0])


def _pipe(open_descriptor: Callable[[], int]) -> Chunks:
    # Not through sys.stdin's buffer, whose lock a waiting thread would still hold when Python exits.
    with os.fdopen(open_descriptor(), "rb", buffering=0) as pipe:
        while True:
            # Windows can wait for sockets only.
            if os.name == "posix" and not _is_readable(pipe):
                yield None
            elif (data := pipe.read(CHUNK_BYTES)) == b"":
                return
            else:
                yield data


def _file(path: Path, wait: bool) -> Chunks:
    while True:
        with path.open("rb", buffering=0) as file:
            while (data := file.read(CHUNK_BYTES)) or (wait and not _is_replaced(path, file)):
                yield data or None
                time.sleep(0 if data else POLL_SECONDS)
        if not wait:
            return
        yield Gap("The file was replaced, and is read from its start.")


def _is_replaced(path: Path, file: Any) -> bool:
    try:
        now = path.stat()
    except FileNotFoundError:
        return False
    return not os.path.samestat(now, os.fstat(file.fileno())) or now.st_size < file.tell()


def _serial(address: str) -> Chunks:
    serial = require("serial", "wifi")
    name, colon, baud = address.rpartition(":")
    name, speed = (name, int(baud)) if colon and baud.isdecimal() else (address, DEFAULT_BAUD)
    try:
        port = serial.Serial(name, speed, timeout=POLL_SECONDS)
    except (OSError, ValueError, OverflowError) as error:
        raise CsilocError(f"The serial port {name} cannot be opened: {error}") from None

    def chunks() -> Chunks:
        with closing(port):
            while True:
                try:
                    if not port.is_open:
                        port.open()
                        yield Gap("The port is back.")
                    yield port.read(CHUNK_BYTES) or None
                except OSError:
                    if port.is_open:
                        port.close()
                        yield Gap("The port is gone. Waiting for it to come back.")
                    time.sleep(RETRY_SECONDS)
                    yield None

    return chunks()


def _udp(address: str) -> Chunks:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise CsilocError(f"udp:{address} has no port from 1 to 65535. Give udp:PORT or udp:HOST:PORT.")
    host = host.strip("[]") or LOOPBACK
    receiver = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)
        receiver.bind((host, int(port)))
    except (OSError, TypeError) as error:
        receiver.close()
        raise CsilocError(f"Cannot listen on UDP port {port} of {host}: {error}") from None
    receiver.settimeout(POLL_SECONDS)

    def chunks() -> Chunks:
        with receiver:
            while True:
                try:
                    yield receiver.recv(2**16) or None
                except TimeoutError:
                    yield None

    return chunks()
