"""Which places of a building are near each other, for a radio. Only training uses this."""

from dataclasses import dataclass

import numpy as np

from csiloc.estimators.base import Context
from csiloc.estimators.floor import tree
from csiloc.places import REPEAT_DISTANCE, cell_numbers, means

HEIGHT_WEIGHT = 3.0
"""A metre upwards goes through a ceiling, and changes the levels as much as several metres along the floor."""
STOREY = 2.0
"""Metres. Places further above each other than this have no surveyed floor between them."""
INTRUSION, INTRUDED_SHARE = 0.75, 0.2
"""Zones lie over each other if, for this share of places, another zone is within this share of the gap to their own."""
COARSENING = 1.15


def radio_coordinates(position: np.ndarray, zone: np.ndarray | None) -> np.ndarray:
    """(samples, 3), in which distance tells how much levels differ. Zones that lie over each other are moved apart."""
    coordinates = np.zeros((len(position), 3))
    coordinates[:, : position.shape[1]] = position
    coordinates[:, 2] *= HEIGHT_WEIGHT
    if zone is not None and _zones_overlap(coordinates, zone):
        coordinates[:, 2] += zone * 10 * (np.ptp(coordinates, axis=0).max() + STOREY)
    return coordinates


def _zones_overlap(coordinates: np.ndarray, zone: np.ndarray) -> bool:
    first = np.unique(cell_numbers(coordinates, REPEAT_DISTANCE) * (zone.max() + 1) + zone, return_index=True)[1]
    coordinates, zone = coordinates[first], zone[first]
    gaps, nearest = tree(coordinates).query(coordinates, range(1, min(12, len(first)) + 1))
    same = zone[nearest] == zone[:, None]
    own, other = np.where(same & (gaps > 0), gaps, np.inf).min(1), np.where(same, np.inf, gaps).min(1)
    # A zone of one place has no gap of its own to compare with.
    intruded = (other < INTRUSION * own) & ((np.bincount(zone)[zone] > 1) | (other == 0))
    return bool(intruded.mean() > INTRUDED_SHARE)


@dataclass(frozen=True, eq=False)
class Cells:
    """The surveyed places, merged into cubes where there are too many.

    number: (samples,) each sample's cell.
    position, coordinates: each cell's mean position, as given and by `radio_coordinates`.
    """

    number: np.ndarray
    position: np.ndarray
    coordinates: np.ndarray

    @classmethod
    def of(cls, position: np.ndarray, context: Context | None, most: int) -> "Cells":
        coordinates = radio_coordinates(position, context.zone if context else None)
        number = cell_numbers(coordinates, size := REPEAT_DISTANCE)
        if context:
            storey = np.unique(np.round(coordinates[:, 2] / (HEIGHT_WEIGHT * STOREY)), return_inverse=True)[1]
            number = np.unique(context.place * (storey.max() + 1) + storey, return_inverse=True)[1]
        places = means(coordinates, number)
        merged = np.arange(len(places))
        while merged.max() >= most:
            size = max(COARSENING * size, np.ptp(places[:, :2], axis=0).max() / most)
            merged = cell_numbers(places, size)
        number = merged[number]
        return cls(number, means(position.astype(float), number), means(coordinates, number))

    def __len__(self) -> int:
        return len(self.position)

    def neighbours(self, count: int) -> np.ndarray:
        """(cells, at most `count`) the nearest cells, starting with the cell itself, which also stands in for any on
        another storey."""
        nearest = tree(self.coordinates).query(self.coordinates, range(1, min(count, len(self)) + 1))[1]
        height = self.coordinates[:, 2]
        return np.where(np.abs(height[nearest] - height[:, None]) < HEIGHT_WEIGHT * STOREY, nearest, nearest[:, :1])
