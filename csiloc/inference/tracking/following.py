"""From the posteriors of devices' packets to those of their tracks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import inf
from numbers import Real

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import distance
from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.inference.tracking.classes import ClassFilter
from csiloc.inference.tracking.clock import Clock
from csiloc.inference.tracking.evidence import Walks, area_of
from csiloc.inference.tracking.hypotheses import FilterState
from csiloc.inference.tracking.parameters import TrackingParameters
from csiloc.inference.tracking.paths import Path, PathFinder
from csiloc.inference.tracking.recent import RunningMean
from csiloc.uncertainty.conformal import SMALLEST_ERROR

FOREVER = 1e9
"""Seconds. Environments have their own coordinates, so a device that changes its own starts anew, as after this gap."""
NOVELTY_RANGE = (0.25, 4.0)
"""Within which each packet's novelty counts, so that neither one freak nor a long calm outweighs the rest."""
LEAST_SCATTER = 0.1
"""As a share of the packets' radius. Less scatter than this says no more."""
MOST_DISSENT = 0.7
"""A packet's radius holds the truth nine times in ten. If this share of the recent ones does not hold the track, the
samples are no walk, and each keeps its own answer."""
ZONE_RING = 0.5 * np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
"""In radii around the estimate: the points that vote for the zone."""


@dataclass(eq=False)
class Device:
    """All that is kept of a device between its packets. `site` is the number of its last environment."""

    clock: Clock
    position: FilterState
    site: int | None = None
    environment: ClassFilter = field(default_factory=ClassFilter)
    zone: ClassFilter = field(default_factory=ClassFilter)
    radius: RunningMean = field(default_factory=RunningMean)
    scatter: RunningMean = field(default_factory=RunningMean)
    dissent: RunningMean = field(default_factory=RunningMean)
    novelty: RunningMean = field(default_factory=RunningMean)


class Batch:
    """The next packets of some devices, one device's after another's, with what their clocks and classes say."""

    def __init__(self, devices: Sequence[Device], lengths: Sequence[int], packets: Posterior, times: np.ndarray):
        ends = accumulate(lengths)
        self.devices, self.packets = devices, packets
        self.rows = [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
        self.walk = np.arange(len(devices)).repeat(lengths)
        self.intervals = self.each(lambda device, rows: device.clock.intervals(times[rows]))

    def each(self, work: Callable[[Device, slice], np.ndarray | list[float]]) -> np.ndarray:
        parts = list(map(work, self.devices, self.rows))
        return np.array(parts[0]) if len(parts) == 1 else np.concatenate(parts)

    def classes(self, kind: str, smooth: bool) -> np.ndarray:
        """The tracked probabilities of the "environment" or the "zone"."""
        if (own := getattr(self.packets, kind)).shape[1] < 2:
            return np.ones(own.shape)
        return self.each(lambda device, rows: getattr(device, kind).follow(own[rows], self.intervals[rows], smooth))

    def recent(self, kind: str, values: np.ndarray) -> np.ndarray:
        """The running mean of the "radius", "scatter", "dissent" or "novelty"."""
        return self.each(lambda device, rows: getattr(device, kind).over(values[rows], self.intervals[rows]))

    def scores(self, walks: Walks, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """(rows, 3) from which the radius is predicted; and the share of recent packets whose radius misses the path.

        The packets' scatter about the path is the part of their error that filtering removes. The rest persists.
        """
        own = self.packets.radius + SMALLEST_ERROR
        away = distance(self.packets.estimate, path.position)
        figures = np.where(walks.heard, [own, away, away > own], np.nan)
        radius, scatter, dissent = map(self.recent, ("radius", "scatter", "dissent"), figures)
        return np.log([radius / path.spread, scatter / radius + LEAST_SCATTER, path.spread]).T, dissent


class Following:
    def __init__(self, model: Model, max_speed: float | None = None) -> None:
        if max_speed is not None and not (isinstance(max_speed, Real) and max_speed > 0):
            raise CsilocError(f"`max_speed` is {max_speed!r}; it must be a positive number of metres per second.")
        self.model, self.parameters = model, model.tracking or TrackingParameters.usual(model.layout)
        self.finder = PathFinder(self.parameters, len(model.axes), max_speed or inf)
        self.sites = [model.site(number) for number in range(len(model.sites))]
        self._centres = np.array([site.extent.mean(0) for site in self.sites])
        self._areas = np.array([area_of(site.extent) for site in self.sites])
        self._diagonals = np.array([site.diagonal for site in self.sites])

    def new_device(self) -> Device:
        return Device(Clock(self.parameters.interval), self.finder.filter.unknown())

    def begin(self, lengths: Sequence[int], packets: Posterior, times: np.ndarray) -> Batch:
        """Walks of these lengths, each by a device that has not been seen."""
        return Batch([self.new_device() for _ in lengths], lengths, packets, times)

    def follow(self, batch: Batch, smooth: bool = False) -> Posterior:
        """A row for each packet. An unusable one has the track's position, if there is any, and is unreliable."""
        model, packets = self.model, batch.packets
        novelty = np.exp(batch.recent("novelty", np.log(packets.novelty.clip(*NOVELTY_RANGE))))
        tracked = replace(packets, environment=batch.classes("environment", smooth), novelty=novelty)
        tracked.usable = np.isfinite(novelty)
        if model.sites:
            self._locate(tracked, batch, smooth)
        if model.zoner and not model.zoner.members:
            tracked.zone = self._zones_at(tracked)
        else:
            tracked.zone = batch.classes("zone", smooth)
        tracked.reliable = model.is_reliable(tracked) & packets.usable
        return tracked

    def walks(self, batch: Batch, site: np.ndarray) -> Walks:
        """The packets as the filter takes them, given the number of the environment that the device is in at each."""
        intervals = batch.intervals
        if len(self.sites) > 1:
            before = np.roll(site, 1)
            for device, rows in zip(batch.devices, batch.rows, strict=True):
                before[rows.start] = site[rows.start] if device.site is None else device.site
                device.site = int(site[rows.stop - 1])
            intervals = np.where(site == before, intervals, FOREVER)
        heard = batch.packets.usable & (self.model.likeliest_environment(batch.packets) == site)
        return Walks(batch.packets, batch.walk, intervals, heard, self._centres[site], self._areas[site])

    def _locate(self, tracked: Posterior, batch: Batch, smooth: bool) -> None:
        walks = self.walks(batch, site := self.model.likeliest_environment(tracked))
        if smooth:
            path, readout = self.finder.smoothed(walks), self.parameters.smoothed
        else:
            path, readout = self._live(walks, batch.devices), self.parameters.live
        packets, estimate = batch.packets, path.estimate(walks, readout)
        scores, dissent = batch.scores(walks, path)
        radius = np.fmin(path.spread * readout.radius.predict(scores), self._diagonals[site])
        alone = ~tracked.usable | (walks.heard & (dissent > MOST_DISSENT))
        tracked.estimate = np.where(alone[:, None], packets.estimate, estimate)
        tracked.scale = tracked.radius = np.where(alone, packets.radius, radius)
        tracked.points, tracked.weights = tracked.estimate[:, None], np.ones((len(radius), 1))

    def _live(self, walks: Walks, devices: Sequence[Device]) -> Path:
        if len(devices) == 1:
            return self.finder.live(walks, devices[0].position)
        state = FilterState(*map(np.concatenate, zip(*(device.position for device in devices), strict=True)))
        path = self.finder.live(walks, state)
        for number, device in enumerate(devices):
            device.position.moments[0], device.position.lost[0] = state.moments[number], state.lost[number]
        return path

    def _zones_at(self, tracked: Posterior) -> np.ndarray:
        """Where positions tell the zone, the track's do."""
        assert self.model.zoner is not None
        ring = tracked.points + tracked.radius[:, None, None] * ZONE_RING[:, : len(self.model.axes)]
        around = replace(tracked, points=ring, weights=np.full(ring.shape[:2], 1 / len(ZONE_RING)))
        votes, site = np.zeros_like(tracked.zone), self.model.likeliest_environment(tracked)
        for number in set(site[tracked.usable].tolist()):
            here, zone_map = tracked.usable & (site == number), self.sites[number].zone_map
            assert zone_map is not None
            votes[here] = zone_map.votes(around[here])
        return self.model.zoner.pooled([votes])
