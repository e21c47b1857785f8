"""A sample of the survey that a model keeps, for later measurements to be compared with."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csiloc.layout import Layout, Measurements
from csiloc.survey import Survey

MOST_SHAPE_VALUES = 96
"""The most values that are kept of one array's channel. Subcarriers are averaged into bands to stay within it."""
CELL_DEPTH, CELLS_IN_A_BLOCK = 7, 8
"""The floor is halved into 128 cells, each about one spot, which make 16 blocks, each a part of the floor."""


class Signatures(NamedTuple):
    """What is compared of each sample. None of it depends on a packet's phase or timing.

    shapes: (samples, arrays, values), magnitudes scaled to length 1; zeros where unheard. Scans have no values.
    levels: (samples, arrays, kinds) in decibels, NaN where unheard: the channel's power, then the signal strength.
    """

    shapes: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, measurements: Measurements) -> "Signatures":
        channels, rssi = measurements
        samples, arrays, antennas, subcarriers = channels.shape
        if not subcarriers:
            return cls(np.empty((samples, arrays, 0), np.float32), rssi[..., None])
        starts = np.linspace(0, subcarriers, np.clip(MOST_SHAPE_VALUES // antennas, 1, subcarriers), False).astype(int)
        power = np.add.reduceat(np.square(np.abs(channels), dtype=float), starts, 3) / np.diff([*starts, subcarriers])
        power = power.reshape(samples, arrays, -1)
        total = power.sum(2, keepdims=True)
        heard = np.isfinite(total) & (total > 0)
        total = np.where(heard, total, np.nan)
        levels = np.dstack([10 * np.log10(total), np.where(heard, rssi[..., None], np.nan)])
        return cls(np.where(heard, np.sqrt(power / total), 0).astype(np.float32), levels.astype(np.float32))

    @classmethod
    def read(cls, survey: Survey, layout: Layout) -> "Signatures":
        parts = [cls.of(layout.measurements(survey, rows)) for rows in survey.blocks()]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def heard(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.levels[..., 0]))

    def rows(self, chosen: np.ndarray) -> "Signatures":
        return Signatures(self.shapes[chosen].astype(np.float32), self.levels[chosen].astype(np.float32))


@dataclass(eq=False)
class Reference:
    """The `Signatures` of surveyed samples, in half precision, and for each of them:

    unit: what it is held out with, to show how far new samples of an unchanged room lie from the survey.
    group: its walk or day; the same for all if the survey has none.
    cell: its spot on the floor, from `floor_cells`.
    """

    shapes: np.ndarray
    levels: np.ndarray
    unit: np.ndarray
    group: np.ndarray
    cell: np.ndarray

    @property
    def signatures(self) -> Signatures:
        return Signatures(self.shapes, self.levels).rows(np.arange(len(self.unit)))


def floor_cells(points: np.ndarray) -> np.ndarray:
    """(points,) leaves of a k-d tree, numbered so that those of one block are adjacent. Equal points stay together."""
    cell = np.zeros(len(points), np.int16)
    for _ in range(CELL_DEPTH):
        upper = np.zeros(len(points), bool)
        for rows in (np.flatnonzero(cell == number) for number in np.unique(cell)):
            values = points[rows, np.ptp(points[rows], axis=0).argmax()]
            middle = np.median(values)
            upper[rows] = min(values > middle, values >= middle, key=lambda side: abs(side.mean() - 0.5))
        cell = 2 * cell + upper
    return cell
