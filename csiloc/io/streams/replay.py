"""Recordings as if they were live."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from threading import Event
from time import monotonic

import numpy as np

from csiloc.survey import Survey

MAX_SAMPLES = 2048
UNTIMED_STEP = 0.1
"""Seconds between the samples of a recording without times."""
LONGEST_PAUSE = 2.0
"""A longer gap, as between two walks, is cut to this."""
TICK_SECONDS = 0.01


def pieces(survey: Survey) -> Iterator[Survey]:
    """A survey of any size in pieces that are held in memory."""
    for rows in survey.blocks(MAX_SAMPLES):
        yield _piece(survey, rows)


def timed(survey: Survey, first: int = 0) -> Survey:
    """With a time for each sample: one between its neighbours', or one by its number if none has any."""
    numbers = np.arange(first, first + len(survey))
    if survey.time is None or not (is_known := np.isfinite(survey.time)).any():
        return replace(survey, time=UNTIMED_STEP * numbers)
    return replace(survey, time=np.interp(numbers, numbers[is_known], survey.time[is_known]))


def paced(surveys: Iterable[Survey], stop: Event) -> Iterator[Survey]:
    """The same samples, each when it is due. A consumer that falls behind gets more at once."""
    due, last = None, None
    for survey in surveys:
        times = np.asarray(survey.time)
        steps = np.diff(times, prepend=times[0] if last is None else last)
        moments = (monotonic() if due is None else due) + np.cumsum(np.clip(steps, 0, LONGEST_PAUSE))
        start, due, last = 0, moments[-1], times[-1]
        while start < len(survey):
            if stop.wait(max(moments[start] - monotonic(), 0)):
                return
            end = int(np.searchsorted(moments, monotonic() + TICK_SECONDS, "right"))
            yield _piece(survey, slice(start, end := max(end, start + 1)))
            start = end


def _piece(survey: Survey, rows: slice) -> Survey:
    if isinstance(survey.csi, np.ndarray | None) and rows == slice(0, len(survey)):
        return survey
    columns = {name: values[rows] for name, values in survey.columns.items()}
    csi = None if survey.csi is None else np.asarray(survey.csi[rows])
    return replace(survey, csi=csi, extra={}, notes=(), **columns)  # type: ignore[arg-type]
