"""The units that a split keeps whole: groups, surveyed places, or stretches of a track."""

from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_intdigest

from csiloc.estimators.base import distance
from csiloc.places import FEWEST_REPEATS, LONGEST_CHAIN, find_places, gaps, local, means
from csiloc.settings import FOLDS
from csiloc.survey import Survey, content_ids

BLOCKS_PER_SIDE = 6
CELL_SIZES = (0.0011, 0.0073, 0.061, 0.47)
"""Metres. A place's side of the split is drawn from the cell that it lies in. No round coordinate is on an edge."""
CELL_JITTERS = 8
"""A cell is at least this many times the labels' jitter, so that most places lie in one."""
FRAME = 1000.0
"""Cells repeat after this many metres, so that a map projection's false origin does not change the split."""
FEWEST_MOVES, TRACK_STEP = 30, 0.2
"""Samples form a track if the usual step to the next is under this share of the distance between any two."""
JUMP = 4
"""A step of this many times the usual one nearby is a move to another mark. Jitter next to never gives one."""
RASTER_STEP = 1.5
"""In grid pitches: a little more than a diagonal."""
SHORTEST_STRETCH, FEWEST_STRETCHES = 8, 24


@dataclass(frozen=True, eq=False)
class Units:
    """key: (samples,) uint64, equal within a unit, and independent of the samples' order and of the origin.

    stable_keys: (samples,) uint64, from which a unit's side of the split is drawn. Unlike a hash of the unit's
        samples, they stay the same as the survey grows.
    """

    key: np.ndarray
    name: str
    stable_keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(np.unique(self.key))

    def draws(self, seed: int) -> np.ndarray:
        """The least draw in each sample's unit. A further sample can thus move a unit into the test set, never out."""
        if self.stable_keys is None:
            return draws(self.key, seed)
        distinct, inverse = np.unique(self.key, return_inverse=True)
        least = np.ones(len(distinct))
        np.minimum.at(least, inverse, draws(self.stable_keys, seed))
        return least[inverse]


def text_keys(values: np.ndarray) -> np.ndarray:
    """A uint64 for each value. A group is the same whether it was saved as 7, 7.0 or '7'."""
    distinct, inverse = np.unique(values, return_inverse=True)
    names = (str(value).removesuffix(".0") for value in distinct.tolist())
    return np.fromiter((xxh3_64_intdigest(name.encode()) for name in names), np.uint64)[inverse]


def draws(keys: np.ndarray, salt: int) -> np.ndarray:
    """A uniform number in [0, 1) for each key."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    hashes = content_ids(np.column_stack([distinct, np.full(len(distinct), salt, np.uint64)]))
    return np.asarray((hashes >> np.uint64(11))[inverse] / 2**53)


def by_environment(survey: Survey) -> list[np.ndarray]:
    """The rows of each environment."""
    return _rows_by(survey.environment, len(survey))


def strata(survey: Survey) -> list[np.ndarray]:
    """The rows of each environment or, without positions, of each zone. Every part of a split gets some of each."""
    return _rows_by(survey.zone if survey.position is None else survey.environment, len(survey))


def _rows_by(names: np.ndarray | None, samples: int) -> list[np.ndarray]:
    return [np.arange(samples)] if names is None else [np.flatnonzero(names == name) for name in np.unique(names)]


def place_numbers(survey: Survey) -> np.ndarray:
    """(samples,) from 0. Environments share none, since each has its own coordinates. Zones stand in for positions."""
    place, count = np.empty(len(survey), int), 0
    for rows in strata(survey):
        place[rows] = count + (0 if survey.position is None else find_places(survey.labels()[rows]))
        count = place[rows].max() + 1
    return place


def fewest(survey: Survey, key: np.ndarray, among: np.ndarray | None = None) -> int:
    """The number of units in the stratum that has the fewest, counting only the samples under the mask `among`."""
    return min(len(np.unique(key[rows if among is None else rows[among[rows]]])) for rows in strata(survey))


def default_units(survey: Survey, place: np.ndarray) -> Units:
    """The groups, if every stratum has several. Otherwise what the labels and the order of the samples show."""
    if survey.group is not None and fewest(survey, (units := groups(survey)).key) > 1:
        return units
    return ungrouped_units(survey, place)


def groups(survey: Survey) -> Units:
    assert survey.group is not None
    return Units(text_keys(survey.group), "group")


def ungrouped_units(survey: Survey, place: np.ndarray) -> Units:
    if survey.position is None:
        return _recordings(survey)
    units = places(survey, place)
    key, stable_keys = units.key.copy(), np.copy(units.key if units.stable_keys is None else units.stable_keys)
    name = units.name
    for rows in by_environment(survey):
        # Walks whose clocks overlap, as when each file's starts at zero, are a track only in the order of the files.
        orders = in_time_order(survey, rows), rows
        is_raster = any(_is_raster(survey.labels()[order]) for order in orders)
        # Scans that were taken at marks in turn only look like a track.
        if survey.csi is None and (is_raster or _places_repeat(place[rows])):
            continue
        for order in orders:
            if (stretch := _stretches(survey.labels()[order], place[order], survey.ids[order])) is not None:
                key[order], stable_keys[order] = stretch, stretch
                name = "run of grid points" if is_raster and _fills_grid(survey.labels()[rows]) else "stretch of track"
                break
    return Units(key, name, stable_keys)


def places(survey: Survey, place: np.ndarray) -> Units:
    stable_keys, position = np.empty(len(survey), np.uint64), survey.labels()
    for rows in by_environment(survey):
        here = position[rows] - FRAME * np.round(position[rows] / FRAME)
        number = np.unique(place[rows], return_inverse=True)[1]
        centres = means(position[rows], number)
        jitter, spacing = np.median(distance(position[rows], centres[number])), np.median(gaps(centres))
        fitting = [size for size in CELL_SIZES if size <= spacing / 2] or CELL_SIZES[:1]
        # The size changes, and with it the split, only if the spacing or the jitter crosses one of a few bounds.
        size = next((size for size in fitting[2:] if size >= CELL_JITTERS * jitter), fitting[-1])
        stable_keys[rows] = _cell_keys(local(here, np.zeros(1)), size)
    return Units(_content_keys(survey, place), "position", _salted(stable_keys, survey))


def floor_blocks(survey: Survey) -> Units:
    """Squares of floor, about six to a side."""
    keys, floor = np.empty(len(survey), np.uint64), survey.labels()[:, :2]
    for rows in by_environment(survey):
        sides = np.ptp(floor[rows], axis=0)
        size = max(np.sqrt(sides.prod()) / BLOCKS_PER_SIDE, sides.max() / BLOCKS_PER_SIDE**2, CELL_SIZES[0])
        # Rounded to a power of the root of two, so that it stays put as a survey grows.
        keys[rows] = _cell_keys(floor[rows], 2 ** (np.round(2 * np.log2(size)) / 2))
    return Units(_salted(keys, survey), "floor block")


def visits(survey: Survey, units: Units) -> Units:
    """Each unit cut wherever another's sample comes between two of its own, so that no two overlap in time."""
    number, count = np.empty(len(survey), int), 0
    for rows in strata(survey):
        rows = in_time_order(survey, rows)
        number[rows] = count + np.cumsum(_starts(units.key[rows])) - 1
        count = number[rows].max() + 1
    return Units(_content_keys(survey, number), "visit")


def in_time_order(survey: Survey, rows: np.ndarray) -> np.ndarray:
    """A sample without a time is taken to have been recorded just after the one before it."""
    if survey.time is None:
        return rows
    known = np.isfinite(time := survey.time[rows])
    last_known = np.maximum.accumulate(np.arange(len(rows)) * known)
    return np.asarray(rows[np.argsort(np.where(known, time, -np.inf)[last_known], kind="stable")])


def _starts(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.r_[True, values[1:] != values[:-1]])


def _places_repeat(place: np.ndarray) -> bool:
    return bool(np.median(np.bincount(place)[place]) >= FEWEST_REPEATS)


def _is_raster(path: np.ndarray) -> bool:
    """Whether these positions, in order, go through a grid from each point to the next."""
    path = local(path, path.min(0))[:, :2]
    lines = [np.unique(axis, return_inverse=True, return_counts=True) for axis in path.T]
    if min(np.median(counts[line]) for _, line, counts in lines) < FEWEST_REPEATS:
        return False
    # Rounded labels put a walk on a grid too, but on one that is finer than its steps.
    pitch = max((np.median(np.diff(values)) for values, _, _ in lines if len(values) > 1), default=0)
    return bool(np.median(distance(path[1:], path[:-1])) <= RASTER_STEP * pitch)


def _fills_grid(position: np.ndarray) -> bool:
    """A slow robot with rounded labels also steps from point to point, but leaves most of the points out."""
    floor = local(position, position.min(0))[:, :2]
    return 2 * len(np.unique(floor, axis=0)) >= len(np.unique(floor[:, 0])) * len(np.unique(floor[:, 1]))


def _stretches(position: np.ndarray, place: np.ndarray, ids: np.ndarray) -> np.ndarray | None:
    """Keys for the stretches of a moving track; None if the device went from mark to mark, or jumped about."""
    from scipy.ndimage import minimum_filter1d

    starts = _starts(place)
    if len(path := local(position[starts], position.min(0))) < FEWEST_MOVES:
        return None
    steps, lengths = distance(path[1:], path[:-1]), np.bincount(np.cumsum(starts) - 1)
    step = float(np.median(steps))
    apart = float(np.median(distance(path, np.random.default_rng(0).permutation(path))))
    stood = np.median(lengths) > 2
    in_rounds = np.median(np.bincount(place[starts])[place[starts]]) >= 2
    if ((stood or in_rounds) and step > 2 * LONGEST_CHAIN) or not 0 < step < TRACK_STEP * apart:
        return None
    # As long as the usual distance between two samples, so that most of a stretch is far from both of its ends.
    moves = max(min(apart / step, len(path) / FEWEST_STRETCHES), SHORTEST_STRETCH)
    # Cuts at the local minima of the samples' hashes stay where they are when the track is added to at either end.
    hashes = ids[starts].astype(float)
    cuts = hashes == minimum_filter1d(hashes, 2 ** round(np.log2(moves)) + 1)
    cuts[0] = True
    stretch = ids[starts][cuts][np.cumsum(cuts) - 1]
    # Marks that were surveyed beside the walks stay whole, however often the device came back to them.
    is_mark = (lengths >= FEWEST_REPEATS) & (np.r_[steps, np.inf] > 2 * LONGEST_CHAIN)
    _, first, number = np.unique(place[starts][is_mark], return_index=True, return_inverse=True)
    stretch[is_mark] = stretch[is_mark][first][number]
    return np.asarray(stretch[_stop_starts(path, steps)].repeat(lengths))


def _stop_starts(path: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each point's own index; or, where the labels only jitter between two jumps, that of the first of those."""
    from scipy.ndimage import median_filter

    jumps = np.r_[True, steps > JUMP * median_filter(steps, SHORTEST_STRETCH + 1)]
    segment = np.cumsum(jumps) - 1
    radius = means(distance(path, means(path, segment)[segment]), segment)
    stopped = (radius < means(np.where(jumps, 0, np.r_[0, steps]), segment)) & (
        np.bincount(segment) >= SHORTEST_STRETCH
    )
    return np.where(stopped[segment], np.flatnonzero(jumps)[segment], np.arange(len(path)))


def _recordings(survey: Survey) -> Units:
    """For zones alone: bursts or files where each zone has several, and otherwise runs of consecutive samples."""
    for name, values in (("burst", survey.burst), ("file", survey.file)):
        if values is not None and fewest(survey, key := text_keys(values)) > 1:
            return Units(key, name)
    number = np.empty(len(survey), int)
    for index, rows in enumerate(strata(survey)):
        number[in_time_order(survey, rows)] = index * FOLDS + np.arange(len(rows)) * FOLDS // len(rows)
    return Units(_content_keys(survey, number), "run of samples")


def _content_keys(survey: Survey, number: np.ndarray) -> np.ndarray:
    sums = np.zeros(number.max() + 1, np.uint64)
    np.add.at(sums, number, survey.ids)
    return np.asarray(sums[number])


def _cell_keys(position: np.ndarray, size: float) -> np.ndarray:
    return content_ids(np.round(position / size).astype(np.int64))


def _salted(keys: np.ndarray, survey: Survey) -> np.ndarray:
    return keys if survey.environment is None else keys ^ text_keys(survey.environment)
