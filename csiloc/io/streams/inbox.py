"""A bounded queue between the thread that reads a source and the consumer."""

import time
from collections import deque
from contextlib import closing
from threading import Condition, Event, Thread
from typing import NamedTuple

from csiloc.io.streams.sources import CHUNK_BYTES, POLL_SECONDS, Chunks, Gap, StreamSource

MAX_BACKLOG_SECONDS = 5.0
"""A position that is older than this is of no use to someone who watches."""
MAX_BACKLOG_BYTES = 2**24
ENTRY_BYTES = 200
"""What the queue itself spends on each arrival."""


class Arrival(NamedTuple):
    time: float
    data: bytes | Gap


class Inbox:
    """A file or pipe waits while the inbox is full. A real-time source cannot, so its oldest packets are dropped."""

    def __init__(self, source: StreamSource, chunks: Chunks, news: Event) -> None:
        self._source, self._news = source, news
        self._queue: deque[Arrival] = deque()
        self._changed = Condition()
        self._bytes = self._skipped = 0
        self._is_closed = self._has_ended = False
        self._error: Exception | None = None
        self._thread = Thread(target=self._fill, args=(chunks,), name=f"csiloc {source}", daemon=True)
        self._thread.start()

    def take(self) -> tuple[list[Arrival], bool]:
        """What has arrived, and whether that is the end."""
        with self._changed:
            arrivals = []
            if self._skipped:
                gap = Gap(f"Fell behind, and skipped the oldest {self._skipped} packets.")
                arrivals.append(Arrival(time.time(), gap))
            self._skipped, limit = 0, self._bytes - CHUNK_BYTES
            while self._queue and self._bytes > limit:
                arrivals.append(self._pop())
            self._changed.notify()
            if self._queue:
                self._news.set()
            elif self._error and not arrivals:
                raise self._error
            return arrivals, self._has_ended and not self._queue

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        # Long enough to free a port. A thread that still waits for a pipe's writer is left behind.
        self._thread.join(50 * POLL_SECONDS)

    def _fill(self, chunks: Chunks) -> None:
        try:
            with closing(chunks):
                for chunk in chunks:
                    if self._is_closed:
                        break
                    if chunk is not None:
                        self._put(Arrival(time.time(), chunk))
            self._has_ended = True
        except Exception as error:
            self._error = error
        self._news.set()

    def _put(self, arrival: Arrival) -> None:
        with self._changed:
            if not self._source.is_real_time:
                self._changed.wait_for(lambda: self._bytes < 2 * CHUNK_BYTES or self._is_closed)
            self._queue.append(arrival)
            self._bytes += len(arrival.data) + ENTRY_BYTES
            while self._source.is_real_time and (
                self._bytes > MAX_BACKLOG_BYTES or arrival.time - self._queue[0].time > MAX_BACKLOG_SECONDS
            ):
                if isinstance(data := self._pop().data, bytes):
                    self._skipped += 1 if self._source.has_datagrams else max(data.count(b"\n"), not self._skipped)
        self._news.set()

    def _pop(self) -> Arrival:
        arrival = self._queue.popleft()
        self._bytes -= len(arrival.data) + ENTRY_BYTES
        return arrival
