"""What a model has to beat. Each baseline learns from the model's rows, and is not told the environment."""

from dataclasses import replace

import numpy as np

from csiloc.estimators.base import distance
from csiloc.estimators.neighbours.knn import Index
from csiloc.features.base import Feature
from csiloc.features.slopes import Slopes
from csiloc.features.sweeps import RSS
from csiloc.layout import Layout
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.training import ensure_features
from csiloc.selection.dataset import Dataset
from csiloc.survey import Survey

ROWS_AT_ONCE = 4096
MULTIPLICATIONS = 3e10
"""The most that the nearest-neighbour search may spend: under a second."""
FEWEST_QUERIES, MOST_QUERIES = 200, 5000


def baseline_features(layout: Layout) -> dict[str, Feature]:
    return {"1-NN on slopes": Slopes(layout.grid), "RSS fingerprinting": RSS()}


def baseline_errors(survey: Survey, data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Those of `rows` that there is time for, as indices into it, and each baseline's errors on them.

    A row is located from the available rows outside its own fold: for a test row, from all of them.
    """
    features = baseline_features(data.layout)
    data = replace(data, features=dict(data.features))
    ensure_features(survey, data, features.values(), LocalRunner())
    tables = {name: data.features[feature.name] for name, feature in features.items()}
    available, fold = data.split.available, data.split.fold
    affordable = MULTIPLICATIONS / (len(available) * sum(table.shape[1] for table in tables.values()))
    count = int(np.clip(affordable, FEWEST_QUERIES, MOST_QUERIES))
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:count])
    rows = rows[chosen]
    errors = {name: np.empty(len(rows)) for name in (*tables, "Survey's centre")}
    for number in np.unique(fold[rows]):
        here, known = fold[rows] == number, available[fold[available] != number]
        estimates = [data.position[_nearest(table, known, rows[here])] for table in tables.values()]
        for values, estimate in zip(errors.values(), [*estimates, data.position[known].mean(0)], strict=True):
            values[here] = distance(estimate, data.position[rows[here]])
    return chosen, errors


def _nearest(table: np.ndarray, known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each asked row, the nearest known one. The table may be mapped, and larger than memory."""
    queries = np.asarray(table[asked])
    # Centring keeps float32 exact enough for values, such as decibels, that lie far from zero.
    centre = queries.mean(0)
    found, distances = [], []
    for rows in np.array_split(known, 1 + len(known) // ROWS_AT_ONCE):
        nearest = rows[Index(np.asarray(table[rows]) - centre).search(queries - centre, 1)[0][:, 0]]
        found.append(nearest)
        distances.append(distance(np.asarray(table[nearest]), queries))
    return np.asarray(np.array(found)[np.argmin(distances, 0), np.arange(len(asked))])
