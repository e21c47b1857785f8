"""What a model has to beat. Each baseline learns from the model's rows, and is not told the environment."""

from dataclasses import replace

import numpy as np

from csiloc.estimators.base import distance
from csiloc.estimators.neighbours.knn import Index
from csiloc.features.base import Feature
from csiloc.features.levels import Levels
from csiloc.features.slopes import Slopes
from csiloc.features.sweeps import RSS, Magnitudes
from csiloc.layout import Layout
from csiloc.recipes.local import LocalRunner
from csiloc.selection.dataset import ZONE, Dataset
from csiloc.survey import Survey

ROWS_AT_ONCE = 4096
MULTIPLICATIONS = 3e10
"""The most that the nearest-neighbour search may spend: under a second."""
FEWEST_QUERIES, MOST_QUERIES = 200, 20_000
NEIGHBOURS = (1, 5, 21)
CENTRE, COMMONEST = "Survey's centre", "Commonest zone"


def baseline_features(layout: Layout) -> dict[str, Feature]:
    if not layout.has_channels:
        return {"signal strength": Levels()}
    return {"slopes": Slopes(layout.grid), "magnitudes": Magnitudes(), "signal strength": RSS()}


def baseline_losses(survey: Survey, data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Those of `rows` that there is time for, as indices into it, and the losses on them, the plain guess last.

    A row is predicted from the available rows outside its own fold: for a test row, from all of them.
    Each feature keeps the k that does best on these very rows, which favours the baselines.
    """
    features = baseline_features(data.layout)
    data = replace(data, features=dict(data.features))
    if missing := [feature for feature in features.values() if feature.name not in data.features]:
        LocalRunner().extract(survey, data, missing)
    tables = {name: data.features[feature.name] for name, feature in features.items()}
    available, fold = data.split.available, data.split.fold
    affordable = MULTIPLICATIONS / (len(available) * sum(table.shape[1] for table in tables.values()))
    count = int(np.clip(affordable, FEWEST_QUERIES, MOST_QUERIES))
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:count])
    rows = rows[chosen]
    targets = data.position if data.sites else data.targets(ZONE, np.arange(len(fold)))
    estimates = {(name, k): np.empty(targets[rows].shape) for name in tables for k in NEIGHBOURS}
    guess = np.empty(targets[rows].shape)
    for number in np.unique(fold[rows]):
        here, known = fold[rows] == number, available[fold[available] != number]
        guess[here] = targets[known].mean(0)
        for name, table in tables.items():
            nearest, gaps = _nearest(table, known, rows[here])
            for k in NEIGHBOURS:
                weights = 1 / gaps[:, None, :k].astype(float)
                estimates[name, k][here] = (weights @ targets[nearest[:, :k]])[:, 0] / weights.sum(2)

    def loss(estimate: np.ndarray) -> np.ndarray:
        return distance(estimate, targets[rows]) if data.sites else 1.0 * (estimate.argmax(1) != data.zone[rows])

    best = {name: min(NEIGHBOURS, key=lambda k, name=name: loss(estimates[name, k]).mean()) for name in tables}  # type: ignore[misc]
    losses = {f"{k}-NN on {name}": loss(estimates[name, k]) for name, k in best.items()}
    return chosen, losses | {CENTRE if data.sites else COMMONEST: loss(guess)}


def _nearest(table: np.ndarray, known: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each asked row, the nearest known ones and their distances. The table may be larger than memory."""
    queries = np.asarray(table[asked])
    # Centring keeps float32 exact enough for values, such as decibels, that lie far from zero.
    centre = queries.mean(0)
    found, distances = [], []
    for rows in np.array_split(known, 1 + len(known) // ROWS_AT_ONCE):
        nearest, gaps = Index(np.asarray(table[rows]) - centre).search(queries - centre, max(NEIGHBOURS))
        found.append(rows[nearest])
        distances.append(gaps)
    order = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, : max(NEIGHBOURS)]
    return np.take_along_axis(np.hstack(found), order, 1), np.take_along_axis(np.hstack(distances), order, 1)
