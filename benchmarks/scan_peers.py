"""The plain methods that csiloc is set against on signal strength. They share no code with it.

The representations and distances are those of Torres-Sospedra et al. (2015).
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics.pairwise import euclidean_distances

NEIGHBOURS = (1, 3, 5, 11, 21, 51)
QUERIES_AT_ONCE = 256
REPRESENTATIONS = {
    "levels": lambda level: level,
    "powed": lambda level: level**np.e,
    "exponential": lambda level: np.expm1(level / 24),
}


def distances(queries: np.ndarray, known: np.ndarray) -> dict[str, np.ndarray]:
    """(queries, known) by name. Since |a - b| = a + b - 2 min(a, b), only the access points heard are visited."""
    columns = np.ascontiguousarray(known.T)
    shared = np.array([np.minimum(columns[query > 0], query[query > 0, None]).sum(0) for query in queries])
    total = queries.sum(1, keepdims=True) + known.sum(1)
    manhattan = (total - 2 * shared).clip(0)
    return {
        "Manhattan": manhattan,
        "Euclidean": euclidean_distances(queries, known),
        "Sørensen": manhattan / total.clip(1e-12),
    }


def estimates(train: np.ndarray, position: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """Each peer's positions for the `test` scans. Scans are (samples, access points) in dBm, NaN where unheard."""
    floor, centre = np.nanmin(train) - 1, position.mean(0)
    known, asked = (np.nan_to_num(scans.astype(float) - floor).clip(0) for scans in (train, test))
    found: dict[str, list[np.ndarray]] = {}
    for representation, transform in REPRESENTATIONS.items():
        references = transform(known)
        for start in range(0, len(asked), QUERIES_AT_ONCE):
            for metric, gaps in distances(transform(asked[start : start + QUERIES_AT_ONCE]), references).items():
                nearest = np.argpartition(gaps, min(max(NEIGHBOURS), len(known) - 1), axis=1)[:, : max(NEIGHBOURS)]
                nearest = np.take_along_axis(nearest, np.take_along_axis(gaps, nearest, 1).argsort(1), 1)
                weights = 1 / (np.take_along_axis(gaps, nearest, 1) + 1e-9)
                for k in NEIGHBOURS:
                    mean = (weights[:, None, :k] @ position[nearest[:, :k]])[:, 0] / weights[:, :k].sum(1)[:, None]
                    found.setdefault(f"{k}-NN, {representation}, {metric}", []).append(mean)
    trees = ExtraTreesRegressor(100, max_features=0.3, random_state=0, n_jobs=-1).fit(known, position - centre)
    return {name: np.concatenate(parts) for name, parts in found.items()} | {
        "Trees": trees.predict(asked) + centre,
        "Centre": np.tile(centre, (len(test), 1)),
    }


def mean_errors(train: np.ndarray, position: np.ndarray, test: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Each peer's, over all axes, the least first."""
    found = estimates(train, position, test)
    errors = {name: float(np.linalg.norm(estimate - true, axis=1).mean()) for name, estimate in found.items()}
    return dict(sorted(errors.items(), key=lambda item: item[1]))
