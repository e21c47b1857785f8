"""Tracks from a model: one device a step at a time, several in batches, or whole walks."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.inference.requests import as_survey
from csiloc.inference.tracking import classes
from csiloc.inference.tracking.clock import Clock
from csiloc.inference.tracking.evidence import CANDIDATES, Evidence, Floor
from csiloc.inference.tracking.hypotheses import Belief, HypothesisFilter
from csiloc.inference.tracking.mixtures import Mixture
from csiloc.inference.tracking.motion import Motion
from csiloc.inference.tracking.parameters import TrackingParameters
from csiloc.survey import Survey

MOST_DEVICES = 10_000
"""Followed at once, at about 4 kB each. Past that, the one that has been silent longest is forgotten."""


class Tracker:
    """Follows one device from its past samples."""

    def __init__(self, model: Model, max_speed: float | None = None) -> None:
        self._devices = Devices(model, max_speed)

    def update(self, sample: Any, time: float | None = None) -> dict[str, Any]:
        """The track's next row, as plain values. `time` is in seconds; a survey of one sample may bring its own."""
        survey = as_survey(sample, self._devices.model.layout)
        if len(survey) != 1:
            raise CsilocError(f"`update` takes one sample, and was given {len(survey)}. `track` takes many.")
        if time is not None and not isinstance(time, Real):
            raise CsilocError(f"`time` is {time!r}; it must be a number of seconds.")
        survey = replace(survey, time=survey.time if time is None else np.array([time]))
        return {name: values.item() for name, values in self._devices.track(survey, "").items()}


class Devices:
    """Follows several devices, each from its past samples, a batch at a time. One thread at a time may use it."""

    def __init__(self, model: Model, max_speed: float | None = None, most: int = MOST_DEVICES) -> None:
        self.model, self.most, self._following = model, most, Following(model, max_speed)
        self._devices: dict[Hashable, Device] = {}

    def __len__(self) -> int:
        return len(self._devices)

    def __contains__(self, device: Hashable) -> bool:
        return device in self._devices

    def forget(self, device: Hashable) -> None:
        self._devices.pop(device, None)

    def track(self, survey: Survey, device: Hashable = None) -> dict[str, np.ndarray]:
        """The columns of the table, with a row for each sample. They are `device`'s, or else each group is a device."""
        packets, times = self.model.posterior(survey, CANDIDATES), times_of(survey)
        walks = walks_of(survey) if device is None else {device: np.arange(len(survey))}
        parts = []
        for name, rows in walks.items():
            self._devices[name] = state = self._devices.pop(name, None) or self._following.new_device()
            parts.append(self._following.live(state, packets[rows], times[rows]))
            if len(self) > self.most:
                self.forget(next(iter(self._devices)))
        return self.model.table(Posterior.joined(parts, list(walks.values())))


def track(model: Model, survey: Survey, smooth: bool = False, max_speed: float | None = None) -> dict[str, np.ndarray]:
    """The columns of the table, with a row for each sample, in order. Each group is a device."""
    following = Following(model, max_speed)
    walks = list(walks_of(survey).values())
    return model.table(following.whole(model.posterior(survey, CANDIDATES), times_of(survey), walks, smooth))


def times_of(survey: Survey) -> np.ndarray:
    return np.full(len(survey), np.nan) if survey.time is None else survey.time


def walks_of(survey: Survey) -> dict[Hashable, np.ndarray]:
    """The rows of each group, in order."""
    if survey.group is None:
        return {None: np.arange(len(survey))}
    names, number, counts = np.unique(survey.group, return_inverse=True, return_counts=True)
    return dict(zip(names.tolist(), np.split(np.argsort(number, kind="stable"), counts.cumsum()[:-1]), strict=True))


@dataclass(eq=False)
class Device:
    clock: Clock
    environment: np.ndarray
    zone: np.ndarray
    position: Belief
    site: int = -1


class Following:
    """From the posteriors of a device's packets to those of its track."""

    def __init__(self, model: Model, max_speed: float | None = None) -> None:
        if max_speed is not None and not (isinstance(max_speed, Real) and 0 < max_speed < inf):
            raise CsilocError(f"`max_speed` is {max_speed!r}; it must be a positive number of metres per second.")
        self.model, self.parameters = model, (parameters := model.tracking or TrackingParameters())
        motion = Motion.around(len(model.axes), parameters.speed, parameters.steadiness, max_speed)
        self.filter = HypothesisFilter(motion, parameters)
        self.extents = np.array([model.site(number).extent for number in range(len(model.sites))])

    def new_device(self) -> Device:
        environment, zone = classes.uniform(len(self.model.environments)), classes.uniform(len(self.model.zones))
        return Device(Clock(self.parameters.interval), environment, zone, self.filter.unknown())

    def whole(self, packets: Posterior, times: np.ndarray, walks: list[np.ndarray], smooth: bool) -> Posterior:
        return Posterior.joined([self.live(self.new_device(), packets[w], times[w], smooth) for w in walks], walks)

    def live(self, device: Device, packets: Posterior, times: np.ndarray, smooth: bool = False) -> Posterior:
        model, intervals = self.model, device.clock.intervals(times)
        tracked = replace(
            packets,
            environment=classes.smoothed(packets.environment, intervals)
            if smooth
            else classes.followed(packets.environment, intervals, device.environment),
            zone=classes.smoothed(packets.zone, intervals)
            if smooth
            else classes.followed(packets.zone, intervals, device.zone),
        )
        if model.sites:
            site = model.named(tracked)
            intervals[site != np.r_[device.site, site[:-1]]], device.site = 1e9, site[-1]
            floor, lengths = Floor.of(self.extents[site]), np.array([len(times)])
            evidence = Evidence.of(packets, packets.usable & (model.named(packets) == site), floor, self.parameters)
            mixture = Mixture.live(forward := self.filter.run(device.position, evidence, intervals, lengths))
            if smooth:
                backward = self.filter.run(
                    self.filter.unknown(), evidence[::-1], np.roll(intervals, -1)[::-1], lengths, True
                )
                mixture = Mixture.smoothed(forward, Belief(backward.moments[::-1], backward.lost[::-1]), floor.area)
            estimate, tracked.scale = mixture.median(floor.area)
            tracked.estimate = np.where(packets.usable[:, None], estimate + floor.centre, np.nan)
            tracked.radius = np.fmin(np.hypot(2 * tracked.scale, packets.radius / 2), packets.radius)
        tracked.reliable = model.trusts(tracked)
        return tracked
