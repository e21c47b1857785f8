"""What a model knows of motion, and of how its packets err. The defaults serve a survey without walks."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from csiloc.layout import Layout
from csiloc.uncertainty.conformal import ErrorScale

PACKET_INTERVAL, SCAN_INTERVAL = 0.1, 2.0
"""Seconds between channels, and between scans, where neither the survey nor the device has times."""


def _usual_readout(of_radius: float, of_scatter: float, offset: float) -> "Readout":
    """The figures are a regression on validation walks with errors from centimetres to metres, under the defaults."""
    return Readout(ErrorScale(np.zeros(3), np.array([of_radius, of_scatter, 0.0]), offset))


@dataclass(eq=False)
class Readout:
    """From the filter's estimate to the row that is reported.

    lead: seconds to move on at the estimated velocity, since a phone's scan is older than its time stamp.
    pull: the share of the way to the packet's own estimate, which is large where filtering has little to add.
    radius: over the filter's own expected error, which knows nothing of errors that persist.
    """

    radius: ErrorScale
    lead: float = 0.0
    pull: float = 0.0


@dataclass(eq=False)
class TrackingParameters:
    """In metres and seconds.

    interval: the usual time between two samples, which stands in where times are missing.
    speed, steadiness: the usual speed, and the time over which a velocity is forgotten.
    resting: the share of the time in which a device stands or is slow.
    kernel: the standard deviation of a candidate that is right; None takes it from each packet's radius.
    estimate_share, estimate_width: the chance that the truth lies around the packet's own estimate rather than at a
        candidate, and the standard deviation there over the packet's radius.
    clutter: the chance that the truth is at neither.
    echo: the time for which packets repeat each other's mistakes.
    """

    interval: float
    speed: float = 1.0
    steadiness: float = 20.0
    resting: float = 0.4
    kernel: float | None = None
    estimate_share: float = 0.9
    estimate_width: float = 0.35
    clutter: float = 0.03
    echo: float = 0.15
    live: Readout = field(default_factory=lambda: _usual_readout(0.43, -0.33, 0.0))
    smoothed: Readout = field(default_factory=lambda: _usual_readout(0.0, -0.55, 0.58))

    @classmethod
    def usual(cls, layout: Layout) -> Self:
        return cls(PACKET_INTERVAL if layout.has_channels else SCAN_INTERVAL)
