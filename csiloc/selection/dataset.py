"""What members learn from: a survey's labels, its split, and features computed once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from xxhash import xxh3_128

from csiloc.errors import CsilocError, listing
from csiloc.estimators.base import Blocks, Context
from csiloc.features.base import Feature
from csiloc.features.cache import FeatureCache
from csiloc.layout import Layout, Measurements, probe
from csiloc.places import local
from csiloc.selection.labels import check_labels
from csiloc.selection.splits import Split, split_survey
from csiloc.selection.visits import newest_visit
from csiloc.settings import SplitSettings
from csiloc.survey import Survey

MOST_ENVIRONMENTS, MOST_ZONES = 200, 1000
VALIDATION_UNITS = 500


@dataclass(frozen=True)
class Task:
    """What a member predicts: the position within one environment ("" if there is none), or a class."""

    kind: Literal["position", "environment", "zone"] = "position"
    environment: str = ""

    @property
    def classifies(self) -> bool:
        return self.kind != "position"

    def __str__(self) -> str:
        if self.classifies:
            return f"Classifying the {self.kind}"
        return f"Locating in {self.environment}" if self.environment else "Locating"


ENVIRONMENT, ZONE = Task("environment"), Task("zone")


def locating(environment: str) -> Task:
    return Task("position", environment)


@dataclass(eq=False)
class Dataset:
    """All of a survey but its measurements, row for row.

    position: (samples, axes), as labelled; with no axes in a survey of zones alone.
    environment, zone: (samples,) indices into `environments` and `zones`; zeros when those are empty.
    burst: (samples,) numbers of the packets that were taken together, or else of the places.
    features: (samples, values) arrays by feature name, in memory or mapped.
    outdated: (samples,) true for rows of earlier visits, where validation has shown that they mislead.
    """

    layout: Layout
    ids: np.ndarray
    position: np.ndarray
    environments: list[str]
    environment: np.ndarray
    zones: list[str]
    zone: np.ndarray
    burst: np.ndarray
    time: np.ndarray | None
    split: Split
    simulated: bool
    level_digest: str
    features: dict[str, np.ndarray] = field(default_factory=dict)
    outdated: np.ndarray | None = None

    @classmethod
    def of(cls, survey: Survey, settings: SplitSettings) -> "Dataset":
        check_labels(survey)
        zones_alone = survey.position is None and survey.zone is not None
        position = np.empty((len(survey), 0)) if zones_alone else survey.labels()
        environments, environment = _classes(survey.environment, len(survey), "environment", MOST_ENVIRONMENTS)
        zones, zone = _classes(survey.zone, len(survey), "zone", MOST_ZONES)
        if zones_alone and len(zones) < 2:
            raise CsilocError(f"The survey has no positions, and only the one zone '{zones[0]}': nothing to learn.")
        split = split_survey(survey, settings)
        layout = Layout.of(survey.select(split.available))
        # Floors may share their coordinates.
        stays = split.place * max(len(zones), 1) + zone
        burst = np.unique(stays if survey.burst is None else survey.burst, return_inverse=True)[1]
        return cls(
            layout, survey.ids, position, environments, environment, zones, zone, burst, survey.time, split,
            survey.simulated, level_digest(survey),
        )  # fmt: skip

    @property
    def sites(self) -> list[str]:
        """The names that a model's sites go by. Without positions there are none."""
        return (self.environments or [""]) if self.position.shape[1] else []

    @property
    def tasks(self) -> list[Task]:
        """Classifying the environment, if there are several; locating in each; and classifying the zone."""
        return [
            *[ENVIRONMENT] * (len(self.environments) > 1),
            *map(locating, self.sites),
            *[ZONE] * (len(self.zones) > 1),
        ]

    def rows(self, task: Task) -> np.ndarray:
        """The rows that may be learned from."""
        rows = self.split.available
        return rows if task.classifies else rows[self.environment[rows] == self.sites.index(task.environment)]

    def validation_rows(self, task: Task) -> np.ndarray:
        """The part of fold 0 that every member holds out. More units would cost more accuracy than they reveal."""
        rows = self.rows(task)
        rows = rows[self.split.fold[rows] == 0]
        return rows[np.isin(self.split.unit[rows], np.unique(self.split.unit[rows])[:VALIDATION_UNITS])]

    def places(self, task: Task) -> int:
        return len(np.unique(self.split.place[self.rows(task)]))

    @cached_property
    def zones_recur(self) -> np.ndarray:
        """(samples,) true where a sample's zone has rows in several folds, so that holding out one leaves it known."""
        rows = self.split.available
        pairs = np.unique(np.column_stack([self.zone[rows], self.split.fold[rows]]), axis=0)
        return np.asarray(np.bincount(pairs[:, 0], minlength=self.zone.max() + 1)[self.zone] > 1)

    @cached_property
    def places_recur(self) -> bool:
        """Whether most places were surveyed in several units, such as days, so that held-out samples revisit them."""
        rows = self.split.available
        visited = np.unique(np.column_stack([self.split.place[rows], self.split.unit[rows].astype(np.int64)]), axis=0)
        return bool((np.unique(visited[:, 0], return_counts=True)[1] > 1).mean() > 0.5)

    @cached_property
    def newest(self) -> np.ndarray:
        """(samples,) true in the last of several visits."""
        return newest_visit(self.time, self.environment)

    def current(self, rows: np.ndarray) -> np.ndarray:
        """The mask of those of `rows` that are not outdated; all of them, if none would be left."""
        mask = np.ones(len(rows), bool) if self.outdated is None else ~self.outdated[rows]
        return mask if mask.any() else ~mask

    def origin(self, task: Task) -> np.ndarray:
        """The corner of the surveyed box. Members work from it, since float32 cannot hold map coordinates."""
        return np.zeros(0) if task.classifies else np.asarray(self.position[self.rows(task)].min(0))

    def targets(self, task: Task, rows: np.ndarray) -> np.ndarray:
        """Positions from the task's origin, or a one-hot row for the class."""
        if not task.classifies:
            return local(self.position[rows], self.origin(task))
        names, number = (self.zones, self.zone) if task == ZONE else (self.environments, self.environment)
        return np.eye(len(names), dtype=np.float32)[number[rows]]

    def blocks(self, features: tuple[Feature, ...], rows: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(self.features[feature.name][rows]) for feature in features]

    def context(self, rows: np.ndarray, validation: tuple[Blocks, np.ndarray] | None = None) -> Context:
        time = None if self.time is None else self.time[rows]
        zone = self.zone[rows] if self.zones else None
        return Context(self.split.place[rows], self.split.unit[rows], zone, time, validation)

    def sample(self, survey: Survey) -> np.ndarray:
        """The channels of a few usable training samples, as features take them."""
        channels = probe(survey.select(self.split.available))[..., self.layout.usable]
        if not (usable := Measurements(channels, np.empty(0)).usable).any():
            raise CsilocError("The survey's channels are all zeros, or hold NaN or infinity.")
        return np.asarray(channels[usable])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any channel, label, frequency or side of the split."""
        split, layout = self.split, self.layout
        digest = xxh3_128(repr((self.environments, self.zones, layout.array_names, self.level_digest)).encode())
        labels = self.position, self.environment, self.zone, self.burst, self.time
        for values in (self.ids, *labels, split.fold, split.part, split.unit, layout.usable, layout.frequency):
            digest.update(b"" if values is None else values.tobytes())
        return digest.hexdigest()


def _classes(values: np.ndarray | None, samples: int, kind: str, most: int) -> tuple[list[str], np.ndarray]:
    if values is None:
        return [], np.zeros(samples, int)
    names, number = np.unique(values, return_inverse=True)
    if len(names) > most:
        raise CsilocError(f"The survey names {len(names)} {kind}s; the limit is {most}.")
    return names.tolist(), number


def level_digest(survey: Survey) -> str:
    """Ids hash a sample's channels alone where it has some, so this stands for the signal strengths."""
    return "" if survey.rssi is None else xxh3_128(np.ascontiguousarray(survey.rssi).data).hexdigest()


def extract_block(survey: Survey, layout: Layout, features: list[Feature], rows: slice) -> list[np.ndarray]:
    """The features of one block of a survey, which is read once for all of them."""
    measurements = layout.measurements(survey, rows)
    in_memory_order = measurements.channels.ravel("K")
    if not np.isfinite(np.vdot(in_memory_order, in_memory_order)):
        _refuse_bad_samples(measurements, rows.start)
    return FeatureCache(measurements).blocks(tuple(features))


def _refuse_bad_samples(measurements: Measurements, first: int) -> None:
    if (bad := first + np.flatnonzero(~measurements.usable & measurements.channels.any((1, 2, 3)))).size:
        raise CsilocError(
            f"The channel holds NaN, infinity or overflowing values in samples {listing(bad)} (counting from 0), "
            "and perhaps in later ones. `csiloc inspect` counts them all."
        )
