"""Cutting bytes into lines or records as they arrive, and counting what is lost."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from csiloc.errors import counted, listing

CUT_OFF, DAMAGED = "cut off", "damaged"
MAX_LINE_BYTES = 2**20
NAMED_LOSSES = 5


class Losses:
    """How many packets or lines were left out for each reason, and the numbers of the first few."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self._reasons: dict[str, tuple[int, list[int]]] = {}

    def add(self, reason: str, numbers: Sequence[int]) -> None:
        count, first = self._reasons.get(reason, (0, []))
        self._reasons[reason] = count + len(numbers), first + list(numbers[: NAMED_LOSSES - len(first)])

    def take(self) -> list[str]:
        """A sentence for each reason. Counting then starts again."""
        reasons, self._reasons = self._reasons, {}
        return [
            f"Left out {counted(count, self.unit)}, {reason}: no. {listing(first)}"
            + (f" and {count - len(first)} more." if count > len(first) else ".")
            for reason, (count, first) in reasons.items()
        ]


class Lines:
    """Numbered lines, with any system's line ends."""

    def __init__(self, losses: Losses) -> None:
        self._losses, self._rest, self._number, self._after_return = losses, b"", 0, False

    def split(self, data: bytes, is_last: bool) -> Iterator[tuple[int, bytes]]:
        text = self._rest + (data.removeprefix(b"\n") if self._after_return else data)
        self._after_return = data.endswith(b"\r") if data else self._after_return
        lines = text.splitlines()
        self._rest = lines.pop() if lines and not is_last and not text.endswith((b"\n", b"\r")) else b""
        if len(self._rest) > MAX_LINE_BYTES:
            self._losses.add(f"longer than {MAX_LINE_BYTES >> 20} MB", [self._number + len(lines) + 1])
            self._rest = b""
        self._number += len(lines)
        return enumerate(lines, self._number - len(lines) + 1)


@dataclass(frozen=True)
class Framing:
    """How a format's length-prefixed records are told.

    `size_of(header)` is the record's length, or 0 if none starts there. After damage, a record is only looked for
    where `mark` matches, `mark_offset` bytes into it, which must be unlikely to happen by chance. It may look
    `lookahead` bytes past the header.
    """

    header_size: int
    size_of: Callable[[bytes], int]
    mark: re.Pattern[bytes]
    mark_offset: int
    lookahead: int = 0

    @property
    def reach(self) -> int:
        return self.header_size + self.lookahead

    def size_at(self, data: bytes, start: int) -> int:
        header = data[start : start + self.header_size]
        return self.size_of(header) if len(header) == self.header_size else 0

    def find(self, data: bytes, start: int, stop: int) -> int | None:
        """Where the first record starts in `data[start:stop]`."""
        while found := self.mark.search(data, start + self.mark_offset, stop + self.reach - 1):
            if (start := found.start() - self.mark_offset) < stop and self.size_at(data, start):
                return start
            start += 1
        return None


class Records:
    """Numbered records. The stream is picked up again after damage."""

    def __init__(self, framing: Framing, losses: Losses) -> None:
        self._framing, self._losses = framing, losses
        self._rest, self._number, self._is_lost = b"", 0, False

    def split(self, data: bytes, is_last: bool) -> Iterator[tuple[int, bytes]]:
        framing, data, start = self._framing, self._rest + data, 0
        end, size = len(data), framing.size_at(data, 0)
        while start < end:
            if self._is_lost:
                if (found := framing.find(data, start, end)) is None:
                    start = max(start, end - framing.reach + 1)
                    break
                start, size, self._is_lost = found, framing.size_at(data, found), False
            after = start + size
            is_short = after > end or end - start < framing.header_size
            if not is_last and (is_short or (size and 0 < end - after < framing.header_size)):
                break
            self._number += 1
            following = framing.size_at(data, after)
            # A record inside this one means that the logger stopped in mid-record, and later went on.
            if not size or is_short or (not following and framing.find(data, start + 1, after) is not None):
                self._losses.add(CUT_OFF if size or is_short else DAMAGED, [self._number])
                start, self._is_lost = start + 1, True
            else:
                yield self._number, data[start:after]
                start, size = after, following
        self._rest = b"" if is_last else data[start:]
