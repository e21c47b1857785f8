"""The visits in which a survey was made, hours or months apart."""

import numpy as np

VISIT_GAP = 6 * 3600.0
"""Seconds. A longer pause than any break in a day's work."""
FEWEST_SAMPLES = 20


def visit_numbers(time: np.ndarray | None, samples: int) -> np.ndarray:
    """(samples,) from 0, in order of time. A sample without a time counts to the first."""
    if time is None or not (known := np.isfinite(time)).any():
        return np.zeros(samples, int)
    ordered = np.sort(time[known])
    return np.asarray(known * np.searchsorted(ordered[1:][np.diff(ordered) > VISIT_GAP], time, "right"))


def newest_visit(time: np.ndarray | None, environment: np.ndarray) -> np.ndarray:
    """(samples,) true in the last visit to each environment that had several. A few stray samples are no visit."""
    newest = np.zeros(len(environment), bool)
    for rows in (np.flatnonzero(environment == each) for each in np.unique(environment)):
        number = visit_numbers(None if time is None else time[rows], len(rows))
        if len(visits := np.flatnonzero(np.bincount(number) >= FEWEST_SAMPLES)) > 1:
            newest[rows] = number >= visits[-1]
    return newest
