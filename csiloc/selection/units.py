"""The units that a split keeps whole, each known by a hash that does not change as the survey grows."""

import numpy as np
from xxhash import xxh3_64_intdigest

from csiloc.survey import Survey, content_ids

REPEAT_DISTANCE = 1e-3
LONGEST_CHAIN = 0.02
BLOCKS_PER_SIDE = 6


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


def _cell_keys(position: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    return content_ids(np.round(position / size).astype(np.int64))


def repeat_keys(position: np.ndarray) -> np.ndarray:
    """One key for positions that lie within a millimetre of each other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # Thinning first bounds the number of pairs, however often a position repeats.
    grain = REPEAT_DISTANCE / 8
    _, first, inverse = np.unique(_cell_keys(position, grain), return_index=True, return_inverse=True)
    pairs = KDTree(position[first]).query_pairs(REPEAT_DISTANCE + 2 * grain, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(first),) * 2)
    cluster = connected_components(links, directed=False)[1][inverse]
    leader = position[np.unique(cluster, return_index=True)[1]][cluster]
    # A slow track chains into one cluster, so a long one is cut into pieces.
    piece = np.round((position - leader) / LONGEST_CHAIN) * LONGEST_CHAIN
    return _cell_keys(leader + piece, REPEAT_DISTANCE)


def by_environment(survey: Survey) -> list[np.ndarray]:
    """The rows of each environment."""
    if survey.environment is None:
        return [np.arange(len(survey))]
    return [np.flatnonzero(survey.environment == name) for name in survey.environments]


def position_keys(survey: Survey) -> np.ndarray:
    """Positions, apart for each environment since each has its own coordinates."""
    keys, position = np.empty(len(survey), np.uint64), survey.labels()
    for rows in by_environment(survey):
        keys[rows] = repeat_keys(position[rows])
    return _salted(keys, survey)


def block_keys(survey: Survey) -> np.ndarray:
    """Squares of floor, about six to a side."""
    keys, floor = np.empty(len(survey), np.uint64), survey.labels()[:, :2]
    for rows in by_environment(survey):
        keys[rows] = _cell_keys(floor[rows], block_size(floor[rows]))
    return _salted(keys, survey)


def block_size(floor: np.ndarray) -> float:
    """Rounded to a power of the root of two, so that it stays put as a survey grows."""
    sides = np.ptp(floor, axis=0)
    size = max(np.sqrt(sides.prod()) / BLOCKS_PER_SIDE, sides.max() / BLOCKS_PER_SIDE**2, REPEAT_DISTANCE)
    return float(2 ** (np.round(2 * np.log2(size)) / 2))


def default_keys(survey: Survey) -> np.ndarray:
    """The group if there is one, otherwise the position."""
    return position_keys(survey) if survey.group is None else text_keys(survey.group)


def _salted(keys: np.ndarray, survey: Survey) -> np.ndarray:
    return keys if survey.environment is None else keys ^ text_keys(survey.environment)
