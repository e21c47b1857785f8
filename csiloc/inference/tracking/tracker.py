"""Tracks from a model: one device a step at a time, several in batches, or whole walks."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.model import Model
from csiloc.inference.requests import as_survey
from csiloc.inference.tracking.evidence import CANDIDATES
from csiloc.inference.tracking.following import Batch, Device, Following
from csiloc.survey import Survey

MOST_DEVICES = 10_000
"""Followed at once, at about 4 kB each. Past that, the one that has been silent longest is forgotten."""

Table = dict[str, np.ndarray]


class Tracker:
    """Follows one device from its past samples."""

    def __init__(self, model: Model, max_speed: float | None = None) -> None:
        self._model, self._following = model, Following(model, max_speed)
        self._device = self._following.new_device()

    def update(self, sample: Any, time: float | None = None) -> dict[str, Any]:
        """The track's next row, as plain values. `time` is in seconds; a survey of one sample may bring its own."""
        survey = as_survey(sample, self._model.layout)
        if len(survey) != 1:
            raise CsilocError(f"`update` takes one sample, and was given {len(survey)}. `track` takes many.")
        if time is not None and not isinstance(time, Real):
            raise CsilocError(f"`time` is {time!r}; it must be a number of seconds.")
        times = _times(survey) if time is None else np.array([time], float)
        tracked = self._following.follow(Batch([self._device], [1], self._model.posterior(survey, CANDIDATES), times))
        return {name: values.item() for name, values in self._model.table(tracked).items()}


class Devices:
    """Follows several devices, each from its past samples, a batch at a time. One thread at a time may use it."""

    def __init__(self, model: Model, max_speed: float | None = None, most: int = MOST_DEVICES) -> None:
        self.most, self._following = most, Following(model, max_speed)
        self._devices: dict[Hashable, Device] = {}

    def __len__(self) -> int:
        return len(self._devices)

    def track(self, survey: Survey) -> Table:
        """The columns of the table, with a row for each sample. Each group is a device."""
        walks = walks_of(survey)
        devices = {name: self._devices.get(name) or self._following.new_device() for name in walks}
        table = _table(self._following, survey, list(devices.values()), list(walks.values()), smooth=False)
        for name, device in devices.items():
            self._devices.pop(name, None)
            self._devices[name] = device
        while len(self) > self.most:
            del self._devices[next(iter(self._devices))]
        return table


def track(model: Model, survey: Survey, smooth: bool = False, max_speed: float | None = None) -> Table:
    """The columns of the table, with a row for each sample, in order. Each group is a device."""
    following, walks = Following(model, max_speed), list(walks_of(survey).values())
    return _table(following, survey, [following.new_device() for _ in walks], walks, smooth)


def walks_of(survey: Survey) -> dict[Hashable, np.ndarray]:
    """The rows of each group, in order."""
    if survey.group is None:
        return {None: np.arange(len(survey))}
    names, number, counts = np.unique(survey.group, return_inverse=True, return_counts=True)
    return dict(zip(names.tolist(), np.split(np.argsort(number, kind="stable"), counts.cumsum()[:-1]), strict=True))


def _table(following: Following, survey: Survey, devices: list[Device], walks: list[np.ndarray], smooth: bool) -> Table:
    model, rows = following.model, np.concatenate(walks)
    batch = Batch(devices, list(map(len, walks)), model.posterior(survey, CANDIDATES)[rows], _times(survey)[rows])
    order = np.argsort(rows)
    return {name: values[order] for name, values in model.table(following.follow(batch, smooth)).items()}


def _times(survey: Survey) -> np.ndarray:
    return np.full(len(survey), np.nan) if survey.time is None else survey.time
