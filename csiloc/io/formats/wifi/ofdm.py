"""Where IEEE 802.11 puts its channels and subcarriers (802.11-2020, clauses 17, 19 and 21; 802.11ax, clause 27)."""

from collections.abc import Iterable
from typing import NamedTuple

SPACING = 312.5e3
HE_SPACING = 78.125e3


class Plan(NamedTuple):
    """The tones that a frame fills, counted from its centre, and the pilots among them."""

    tones: tuple[int, ...]
    pilots: tuple[int, ...]
    spacing: float = SPACING

    def shifted(self, offset: int) -> "Plan":
        return Plan(tuple(t + offset for t in self.tones), tuple(t + offset for t in self.pilots), self.spacing)

    def doubled(self, offset: int) -> "Plan":
        """A 160 MHz frame is two 80 MHz ones, side by side."""
        lower, upper = self.shifted(-offset), self.shifted(offset)
        return Plan(lower.tones + upper.tones, lower.pilots + upper.pilots, self.spacing)


def _plan(first: int, last: int, pilots: Iterable[int], spacing: float = SPACING) -> Plan:
    def mirrored(tones: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted(sign * tone for tone in tones for sign in (-1, 1)))

    return Plan(mirrored(range(first, last + 1)), mirrored(pilots), spacing)


LEGACY = _plan(1, 26, (7, 21))
HT = {20: _plan(1, 28, (7, 21)), 40: _plan(2, 58, (11, 25, 53)), 80: _plan(2, 122, (11, 39, 75, 103))}
"""802.11n and 802.11ac, by width in MHz."""
HT[160] = HT[80].doubled(128)
HE = {
    20: _plan(2, 122, (22, 48, 90, 116), HE_SPACING),
    40: _plan(3, 244, (10, 36, 78, 104, 144, 170, 212, 238), HE_SPACING),
    80: _plan(3, 500, (24, 92, 158, 226, 266, 334, 400, 468), HE_SPACING),
}
"""802.11ax, by width in MHz."""
HE[160] = HE[80].doubled(512)


def channel_center(channel: int) -> float:
    """The centre of a numbered channel, in hertz."""
    return 1e6 * (2484 if channel == 14 else 2407 + 5 * channel if channel < 14 else 5000 + 5 * channel)


def bonded_center(primary: float) -> float | None:
    """The centre of the 40 MHz channel with this primary channel; None where the other half may lie on either side."""
    megahertz = round(primary / 1e6)
    if megahertz < 2500:
        return primary + 10e6 if megahertz < 2432 else primary - 10e6 if megahertz > 2452 else None
    # At 5 GHz channels pair up from 36 and from 149.
    side = {0: 10e6, 20: -10e6}.get((megahertz - (5180 if megahertz < 5745 else 5745)) % 40)
    return None if side is None else primary + side
