"""What a model knows of motion, and of how its packets err. The defaults serve a survey without walks."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from csiloc.layout import Layout
from csiloc.uncertainty.conformal import ErrorScale

PACKET_INTERVAL, SCAN_INTERVAL = 0.1, 2.0
"""Seconds between channels, and between scans, where neither the survey nor the device has times."""


def _usual_radius() -> ErrorScale:
    """Regressed on validation walks with errors from millimetres to metres, tracked with the defaults."""
    return ErrorScale(np.zeros(3), np.array([0.5, -0.3, 0.0]), 0.0)


@dataclass(eq=False)
class Readout:
    """From the filter's estimate to the row that is reported.

    lead: seconds to move on at the estimated velocity, since a phone's scan is older than its time stamp.
    pull: the share of the way to the packet's own estimate, which is large where filtering has little to add.
    radius: over the filter's own expected error, which knows nothing of errors that persist.
    """

    lead: float = 0.0
    pull: float = 0.0
    radius: ErrorScale = field(default_factory=_usual_radius)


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
    live: Readout = field(default_factory=Readout)
    smoothed: Readout = field(default_factory=Readout)

    @classmethod
    def usual(cls, layout: Layout) -> Self:
        return cls(PACKET_INTERVAL if layout.has_channels else SCAN_INTERVAL)
