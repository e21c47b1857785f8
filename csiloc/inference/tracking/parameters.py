"""What a model knows of motion, and of how its packets err. The defaults serve a survey without walks."""

from dataclasses import dataclass

from csiloc.uncertainty.conformal import ErrorScale


@dataclass(eq=False)
class TrackingParameters:
    """In metres and seconds.

    interval: the usual time between two samples, which stands in where a time is missing.
    speed, steadiness: the root mean square speed, and the time over which the velocity is forgotten.
    kernel: the standard deviation of a candidate that is right; None takes it from each packet's radius.
    estimate_share, estimate_width: the chance that the truth lies around the packet's own estimate rather than at a
        candidate, and the standard deviation there over the packet's radius.
    clutter: the chance that the truth is at neither.
    tempering: the power of each packet's likelihood, below 1 because packets repeat each other's mistakes.
    persistence: how far a device moves, in standard deviations of the error, before the error is a new one.
    live, smoothed: the radius, if it was calibrated on walks.
    """

    interval: float = 0.1
    speed: float = 0.5
    steadiness: float = 4.0
    kernel: float | None = None
    estimate_share: float = 0.5
    estimate_width: float = 0.4
    clutter: float = 0.05
    tempering: float = 0.7
    persistence: float = 0.3
    live: ErrorScale | None = None
    smoothed: ErrorScale | None = None
