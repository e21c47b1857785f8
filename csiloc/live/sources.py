"""Sources of packets, read as a model's survey was, and the tracks of their devices."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from csiloc.errors import CsilocError
from csiloc.inference.bursts import source_columns
from csiloc.inference.model import Model
from csiloc.inference.tracking.tracker import Devices, track
from csiloc.io import read
from csiloc.io.options import ReadOptions
from csiloc.io.remembering import NAMING, EarlierReading, reading_of
from csiloc.io.streams.decoding import FORMATS
from csiloc.io.streams.following import follow
from csiloc.io.streams.replay import paced, pieces, timed
from csiloc.io.streams.sources import StreamSource
from csiloc.survey import Survey

CHECKED_SAMPLES = 100

Table = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sources:
    """Each is `[NAME=]SOURCE`, as `csiloc.io.streams.following.follow` takes it.

    options: the reading options that the user stated. The model's own fill in the rest.
    wait: files are followed as they grow.
    report: gets a line on whatever was left out or skipped.
    explain: gets the notes on how a recording was read, if those should not go to `report`.
    """

    names: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    wait: bool = False
    report: Callable[[str], None] = lambda message: None
    explain: Callable[[str], None] | None = None

    @property
    def is_recording(self) -> bool:
        """Whether this is one finished file or folder, which may be in any format."""
        first = StreamSource.parse(self.names[0])
        return len(self.names) == 1 and not (self.wait or first.name or first.is_live)

    @property
    def is_endless(self) -> bool:
        return self.wait or any(StreamSource.parse(name).is_real_time for name in self.names)

    def surveys(self, model: Model, replay: bool = False, stop: Event | None = None) -> Generator[Survey, None, None]:
        """Whatever has arrived since the last, with a time and a group. `replay` plays files at their own speed."""
        stop = stop or Event()
        if self.is_recording:
            survey = timed(self.whole(model))
            if np.isin(survey.select(slice(CHECKED_SAMPLES)).ids, model.seen).mean() > 0.5:
                self.report("The model learned from this recording, so a new walk will be tracked less exactly.")
            recording = pieces(survey)
            yield from map(_with_group, paced(recording, stop) if replay else recording)
            return
        # Pacing a pipe or a growing file would keep the map behind by whatever had piled up at the start.
        replay = replay and not (self.wait or any(StreamSource.parse(name).is_live for name in self.names))
        names, shape = model.layout.array_names, model.layout.shape
        arriving = follow(
            self.names, self._options(model), array_names=names, shape=shape, wait=self.wait, replay=replay,
            report=self.report, stop=stop,
        )  # fmt: skip
        with closing(arriving):
            yield from map(_with_group, arriving)

    def whole(self, model: Model) -> Survey:
        """All that the sources give until they end."""
        if self.is_endless:
            raise CsilocError("Smoothing needs the whole walk, and this source never ends. Record it to a file first.")
        if not self.is_recording:
            return _joined(self.surveys(model), model)
        survey = read(self.names[0], like=model, **self.options)
        for note in survey.notes:
            (self.explain or self.report)(note)
        return survey

    def _options(self, model: Model) -> ReadOptions:
        options, earlier = ReadOptions.parse(self.options), EarlierReading(reading_of(model), self.options)
        if earlier.reading.get("format") not in FORMATS:
            return options
        return options.inheriting({name: value for name, value in earlier.settings.items() if name not in NAMING})


def _with_group(survey: Survey) -> Survey:
    return survey if survey.group is not None else replace(survey, group=np.full(len(survey), ""))


def _joined(surveys: Iterable[Survey], model: Model) -> Survey:
    parts = []
    for survey in surveys:
        model.layout.check(survey)
        parts.append((survey.channels(), survey.levels(), survey.time, survey.group))
    csi, rssi, time, group = map(np.concatenate, zip(*parts, strict=True))
    return Survey(csi if csi.size else None, rssi=rssi, time=time, group=group, array_names=survey.array_names)


def tracks(
    model: Model, sources: Sources, smooth: bool = False, max_speed: float | None = None
) -> Generator[Table, None, None]:
    """Parts of one table, with a row for each sample. A live source gives each part as soon as its packets came."""
    devices = Devices(model, max_speed)
    if smooth or sources.is_recording:
        survey = sources.whole(model)
        yield track(model, survey, smooth, max_speed) | source_columns(survey)
        return
    with closing(sources.surveys(model)) as surveys:
        for survey in surveys:
            yield devices.track(survey) | source_columns(survey)
