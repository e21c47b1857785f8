"""Finding the surveyed places from how the labels cluster."""

import numpy as np

REPEAT_DISTANCE = 1e-3
"""Labels this close are always one place."""
LONGEST_CHAIN = 0.02
"""A slow track chains into one cluster, so a cluster of repeats that is longer than this is cut into pieces."""
SCALE_STEP = 1.5
"""The ratio of each linking distance to the last. At a jitter of a tenth of the spacing, the right ones span 2x."""
COMPACT_RADIUS, COMPACT_SHARE = 0.2, 0.9
"""Clusters are places if, for this share of samples, their RMS radius is within this share of the gap to the next."""
NEGLIGIBLE = 0.1
"""Labels closer than this share of the places' spacing are one place, however few they are."""
FEWEST_PLACES, SEVERAL_PLACES, WIDEST_JITTER = 4, 12, 0.25
"""A handful of clusters may be rooms rather than marks, so each must then have a radius of at most so many metres."""
FEWEST_REPEATS = 3
STACKING_CELLS, STACKED_SHARE = 15, 0.4
"""Zones lie over each other if this share of places is in cells, so many to a side, that several zones use."""


def find_places(position: np.ndarray) -> np.ndarray:
    """(samples,) place numbers from 0: the labels' clusters, by single linkage at a distance found from the data.

    The result depends neither on the order of the samples nor on the origin.
    """
    position = local(position, position.min(0))
    place = repeats_of(position)
    if (count := place.max() + 1) <= FEWEST_PLACES:
        return place
    repeats, centres = place, means(position, place)
    reach = max(2 * REPEAT_DISTANCE, NEGLIGIBLE / 2 * float(np.median(gaps(centres))))
    while (merged := _linked(centres, reach)[repeats]).max() > 0:
        if merged.max() + 1 < count and _are_places(position, merged, place, reach):
            place, count = merged, merged.max() + 1
        reach *= SCALE_STEP
    return place


def repeats_of(position: np.ndarray) -> np.ndarray:
    """(samples,) numbers from 0, equal for positions within a millimetre of each other."""
    number = _linked(position, REPEAT_DISTANCE)
    long = _radii(position, number)[number] > LONGEST_CHAIN / 2
    return _numbered(np.where(long, -1 - cell_numbers(position, LONGEST_CHAIN), number))


def _are_places(position: np.ndarray, cluster: np.ndarray, finer: np.ndarray, reach: float) -> bool:
    if (compact := _compact_share(position, cluster)) < COMPACT_SHARE:
        return False
    count, sizes = cluster.max() + 1, np.bincount(finer)[finer]
    widest = WIDEST_JITTER if count >= FEWEST_PLACES else LONGEST_CHAIN
    if count < SEVERAL_PLACES and _radii(position, cluster).max() > widest:
        return False
    negligible = reach <= NEGLIGIBLE * np.median(gaps(means(position, cluster)))
    if np.median(sizes) < FEWEST_REPEATS:
        # Scattered labels that halve in number were jitter.
        return bool(negligible or count <= (finer.max() + 1) / 2)
    # Places that repeat already take in only their stragglers, and revisits that missed the mark a little.
    stragglers = np.median(np.bincount(cluster)[cluster] / sizes) < 1.5 and compact >= _compact_share(position, finer)
    return bool(stragglers or (negligible and reach <= WIDEST_JITTER))


def _compact_share(position: np.ndarray, cluster: np.ndarray) -> float:
    return float((_radii(position, cluster) <= COMPACT_RADIUS * gaps(means(position, cluster)))[cluster].mean())


def _linked(position: np.ndarray, reach: float) -> np.ndarray:
    """Numbers for the clusters in which each position is within about `reach` of another."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # Thinning first bounds the number of pairs, however many labels lie together.
    cell = cell_numbers(position, reach / 4)
    pairs = KDTree(means(position, cell)).query_pairs(1.25 * reach, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(cell.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][cell])


def cell_numbers(position: np.ndarray, size: float) -> np.ndarray:
    """The number, from 0, of the cube that each position lies in."""
    # One wrapping integer key sorts many times faster than rows do.
    mixers = np.array([1, 2**31 + 11, 2**53 + 2**21 + 5])
    return _numbered(np.round(position / size).astype(np.int64) @ mixers[: position.shape[1]])


def thinned(position: np.ndarray, most: int = 2000) -> np.ndarray:
    """At most so many of the positions, one from each cube, so that they still cover what all of them do."""
    size = max(REPEAT_DISTANCE, float(np.ptp(position, axis=0).max()) / most)
    while len(position := position[np.unique(cell_numbers(position, size), return_index=True)[1]]) > most:
        size *= SCALE_STEP
    return position


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def _radii(position: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    squares = np.square(position - means(position, cluster)[cluster]).sum(1)
    return np.asarray(np.sqrt(means(squares, cluster)))


def means(values: np.ndarray, number: np.ndarray) -> np.ndarray:
    """The mean of the rows with each number. Every number from 0 to the largest must occur."""
    counts = np.bincount(number)
    sums = np.add.reduceat(values[np.argsort(number, kind="stable")], counts.cumsum() - counts)
    return np.asarray(sums / counts.reshape(-1, *[1] * (values.ndim - 1)), values.dtype)


def gaps(position: np.ndarray) -> np.ndarray:
    """From each position to the nearest other one."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(position).query(position, [2])[0][:, 0])


def local(position: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """From `origin`, to the micrometre: the same numbers wherever the survey's own origin lay."""
    return np.asarray(np.round(position - origin, 6))


def are_stacked(zones: list[np.ndarray]) -> bool:
    """Whether zones are floors, which need a map each. Each is given by the (places, 2) x and y of its places."""
    if len(zones) < 2:
        return False
    places = np.concatenate(zones)
    cell = cell_numbers(places - places.min(0), max(np.ptp(places, axis=0).max(), REPEAT_DISTANCE) / STACKING_CELLS)
    own_cells = np.split(cell, np.cumsum([len(zone) for zone in zones])[:-1])
    zones_in_cell = np.bincount(np.concatenate([np.unique(own) for own in own_cells]))
    return bool((zones_in_cell[cell] > 1).mean() > STACKED_SHARE)
