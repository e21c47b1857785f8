"""Joining the packets of several live sources by time, as `join_arrays` does for files."""

import time
from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from csiloc.errors import listing
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.synchronizing import ABSENT, check_joinable, combine, match_times
from csiloc.io.streams.decoding import Decoder, StreamSettings
from csiloc.io.text.units import UNIX_TIMES
from csiloc.survey import Survey

SILENCE_SECONDS = 1.0
"""How long the others wait for a live source that sends nothing."""
MAX_WAITING = 4096
SETTLED_WINDOWS = 2
"""A packet's partner lies within one window, and that one's nearest packet within another."""
CLOCK_DRIFT = 2e-4
"""Well above a crystal's, in seconds a second."""
CLOCK_JUMP_SECONDS = 1.0
APART_SAMPLES = 500


class HostClock:
    """Puts a device's own times on the host's clock. The packet that was least delayed gives the offset."""

    def __init__(self) -> None:
        self._offset, self._arrival = inf, 0.0

    def __call__(self, times: np.ndarray, arrival: float) -> np.ndarray:
        seen, allowed = arrival - times[-1], self._offset + CLOCK_DRIFT * (arrival - self._arrival)
        # A delay of seconds is a restart of the device's clock.
        self._offset, self._arrival = seen if seen > allowed + CLOCK_JUMP_SECONDS else min(seen, allowed), arrival
        return np.asarray(np.minimum(times + self._offset, arrival))


class _Array:
    """One source's packets that wait for their partners.

    Those that were passed on stay a little longer, marked `is_sent`, since they bear on which later ones pair up.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.decoder, self._clock = decoder, HostClock()
        self.waiting: Survey | None = None
        self.example: Survey | None = None
        self.latest, self.sender, self.has_several_senders = -inf, "", False
        self._heard = time.monotonic()

    @property
    def is_awaited(self) -> bool:
        is_silent = self.decoder.is_live and time.monotonic() - self._heard > SILENCE_SECONDS
        return not (self.decoder.has_ended or is_silent)

    @property
    def is_full(self) -> bool:
        return len(self.waiting or ()) > MAX_WAITING

    def add(self, survey: Survey) -> None:
        times = np.asarray(survey.time)
        if self.decoder.source.is_real_time and times[-1] < UNIX_TIMES[0]:
            times = self._clock(times, self.decoder.last_arrival)
        senders = np.full(len(survey), "") if survey.group is None else survey.group
        self.sender = self.sender or str(senders[0])
        self.has_several_senders |= bool((senders != self.sender).any())
        survey = replace(
            survey, time=times, group=senders, rssi=survey.levels(), extra={"is_sent": np.zeros(len(survey), bool)}
        )
        if self.waiting and self.waiting.shape[1:] == survey.shape[1:]:
            survey = concatenate({"earlier": replace(self.waiting, frequency=survey.frequency), "new": survey})
        self.waiting = self.example = _in_memory(survey)
        self.latest, self._heard = float(times[-1]), time.monotonic()

    def keep_waiting(self) -> None:
        self._heard = time.monotonic()

    def send(self, packets: np.ndarray, forget_before: float) -> np.ndarray:
        """These packets, with those that were sent before made absent."""
        if not self.waiting:
            return packets
        is_sent = self.waiting.extra["is_sent"]
        packets = np.where(is_sent[packets], ABSENT, packets)
        is_sent[packets[packets != ABSENT]] = True
        if not (stays := ~is_sent | (np.asarray(self.waiting.time) >= forget_before)).all():
            self.waiting = _in_memory(self.waiting.select(stays)) if stays.any() else None
        return packets


class Joiner:
    """A packet is passed on once every source that is not silent has gone past its time."""

    def __init__(self, decoders: dict[str, Decoder], names: Sequence[str], settings: StreamSettings) -> None:
        self._names, self._window, self._report = names, settings.options.join_window, settings.report
        self._arrays = {name: _Array(decoder) for name, decoder in decoders.items()}
        self._apart = 0
        self._device: str | None = None

    def wants(self, name: str) -> bool:
        """A file that is far ahead of the others is not read on."""
        array = self._arrays[name]
        if array.is_full:
            array.keep_waiting()
        return not array.is_full

    def add(self, name: str, survey: Survey) -> None:
        self._arrays[name].add(survey)

    def take(self) -> Survey | None:
        if not any(array.waiting for array in self._arrays.values()):
            return None
        examples = {name: array.example for name, array in self._arrays.items() if array.example}
        first_name, first = next(iter(examples.items()))
        for name, example in examples.items():
            check_joinable(first_name, first, name, example)
        waiting = {name: array.waiting for name, array in self._arrays.items() if array.waiting}
        # An array without packets still needs a survey, of which no row is used.
        surveys = [waiting.get(name) or examples.get(name, first) for name in self._names]
        rows, moments = self._matched(surveys, [name in waiting for name in self._names])
        awaited = [array for array in self._arrays.values() if array.is_awaited]
        is_stuck = all(array.is_full for array in awaited)
        horizon = inf if is_stuck else min(array.latest for array in awaited) - SETTLED_WINDOWS * self._window
        rows = rows[moments < horizon]
        for name in waiting:
            column = self._names.index(name)
            rows[:, column] = self._arrays[name].send(rows[:, column], horizon - SETTLED_WINDOWS * self._window)
        if not len(rows := rows[(rows != ABSENT).any(1)]):
            return None
        self._watch_clocks(rows, len(examples))
        return self._labelled(_in_memory(combine(self._names, surveys, rows)), examples)

    def _matched(self, surveys: list[Survey], is_heard: list[bool]) -> tuple[np.ndarray, np.ndarray]:
        """Rows of packets, and the earliest time of each."""
        times = [np.asarray(survey.time) for survey in surveys]
        packets = [np.arange(len(survey) * heard) for survey, heard in zip(surveys, is_heard, strict=True)]
        if self._has_several_devices:
            senders = [np.asarray(survey.group)[own] for survey, own in zip(surveys, packets, strict=True)]
            devices = [[np.flatnonzero(own == sender) for own in senders] for sender in np.unique(np.hstack(senders))]
        else:
            devices = [packets]
        rows = np.concatenate([match_times(times, own, self._window) for own in devices])
        moments = np.where(rows.T == ABSENT, inf, [own[rows[:, i]] for i, own in enumerate(times)]).min(0)
        order = np.argsort(moments, kind="stable")
        return rows[order], moments[order]

    @property
    def _has_several_devices(self) -> bool:
        """Otherwise each source has one transmitter, and they need not be the same: the receivers may be what moves."""
        return any(array.has_several_senders for array in self._arrays.values())

    def _labelled(self, survey: Survey, examples: dict[str, Survey]) -> Survey:
        if self._device is None:
            self._device = next((array.sender for array in self._arrays.values() if array.sender), "")
        group = survey.group if self._has_several_devices else np.full(len(survey), self._device)
        grids = [example.frequency for example in examples.values()]
        # The grid of an array that has not been heard is not known.
        is_known = len(examples) == len(self._names) and all(grid is not None for grid in grids)
        return replace(
            survey,
            group=group if np.any(group != "") else None,
            frequency=survey.frequency if is_known else None,
            rssi=None if np.isnan(survey.levels()).all() else survey.rssi,
        )

    def _watch_clocks(self, rows: np.ndarray, sources: int) -> None:
        before = self._apart
        self._apart = 0 if sources < 2 or ((rows != ABSENT).sum(1) > 1).any() else before + len(rows)
        if before < APART_SAMPLES <= self._apart:
            self._report(
                f"None of the last {self._apart} packets of {listing(list(self._arrays))} lay within "
                f"{self._window:g} s of another source's. One may be silent, or their logs may be on different clocks."
            )


def _in_memory(survey: Survey) -> Survey:
    csi = None if survey.csi is None else np.asarray(survey.csi[:])
    return replace(survey, csi=csi, file=None, burst=None, notes=())
