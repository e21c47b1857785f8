"""What a model has to beat. Each baseline learns from the model's rows, and is not told the environment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from csiloc.estimators.base import distance
from csiloc.estimators.neighbours.search import largest
from csiloc.features.base import Feature
from csiloc.features.levels import Levels
from csiloc.features.slopes import Slopes
from csiloc.features.sweeps import RSS, Magnitudes
from csiloc.layout import Layout
from csiloc.recipes.local import LocalRunner
from csiloc.selection.dataset import Dataset
from csiloc.selection.subsampling import subsample
from csiloc.survey import Survey

ROWS_AT_ONCE, QUERIES_AT_ONCE = 4096, 1024
MULTIPLICATIONS = 3e10
"""The most that a set of nearest-neighbour searches may spend: under a second."""
RANKING_COST = 100
"""What picking the nearest rows costs, in multiplications for each pair of samples."""
FEWEST_QUERIES, MOST_QUERIES = 200, 20_000
NEIGHBOURS = (1, 5, 21)
RELATIVE = "relative strength"
CENTRE, COMMONEST = "Survey's centre", "Commonest zone"


@dataclass(eq=False)
class PlainSearch:
    """Euclidean kNN, weighted by inverse distance. Each of `rows` learns from the available rows of other folds."""

    data: Dataset
    rows: np.ndarray

    @cached_property
    def _folds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.data.split.fold[self.rows], return_inverse=True)

    @cached_property
    def known(self) -> np.ndarray:
        """(folds of `rows`, samples) true for what each fold's rows are predicted from."""
        fold = self.data.split.fold
        return np.asarray((fold >= 0) & (fold != self._folds[0][:, None]))

    def guess(self) -> np.ndarray:
        """The losses of the known rows' centre, or of their commonest zone."""
        data, fold = self.data, self._folds[1]
        if data.sites:
            return distance(
                np.array([data.position[mask].mean(0) for mask in self.known])[fold], data.position[self.rows]
            )
        return 1.0 * (
            np.array([np.bincount(data.zone[mask]).argmax() for mask in self.known])[fold] != data.zone[self.rows]
        )

    def losses(
        self, table: np.ndarray, known: np.ndarray | None = None, view: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> dict[int, np.ndarray]:
        """For each k. `known` narrows `self.known`, and `view` changes the rows of the feature `table`."""
        data = self.data
        nearest, gaps = self._nearest(table, self.known if known is None else known, view)
        losses = {}
        for k in NEIGHBOURS:
            weights = 1 / gaps[:, :k].astype(float)
            if data.sites:
                estimate = (weights[:, None] @ data.position[nearest[:, :k]])[:, 0] / weights.sum(1, keepdims=True)
                losses[k] = distance(estimate, data.position[self.rows])
            else:
                votes = np.zeros((len(self.rows), len(data.zones)))
                np.add.at(votes, (np.arange(len(votes))[:, None], data.zone[nearest[:, :k]]), weights)
                losses[k] = 1.0 * (votes.argmax(1) != data.zone[self.rows])
        return losses

    def _nearest(
        self, table: np.ndarray, known: np.ndarray, view: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nearest known rows and their distances. The table may be larger than memory."""
        queries, most = view(table[self.rows]), max(NEIGHBOURS)
        # Centring keeps float32 exact enough for values, such as decibels, that lie far from zero.
        queries = queries - (centre := queries.mean(0))
        norms = np.vecdot(queries, queries)[:, None]
        found, closeness = np.zeros((len(queries), most), int), np.full((len(queries), most), -np.inf, np.float32)
        candidates = np.flatnonzero(known.any(0))
        for rows in np.array_split(candidates, 1 + len(candidates) // ROWS_AT_ONCE):
            vectors = view(table[rows]) - centre
            handicap = np.where(known[:, rows], np.vecdot(vectors, vectors) / 2, np.inf)
            for batch in (slice(start, start + QUERIES_AT_ONCE) for start in range(0, len(queries), QUERIES_AT_ONCE)):
                scores = queries[batch] @ vectors.T - handicap[self._folds[1][batch]]
                top = largest(scores, min(most, len(rows)))
                both = np.hstack([closeness[batch], np.take_along_axis(scores, top, 1)])
                best = np.argsort(-both, axis=1, kind="stable")[:, :most]
                found[batch] = np.take_along_axis(np.hstack([found[batch], rows[top]]), best, 1)
                closeness[batch] = np.take_along_axis(both, best, 1)
        return found, np.sqrt(np.maximum(norms - 2 * closeness, 1e-6 * norms + 1e-12))


def affordable(count: int, data: Dataset, widths: list[int]) -> np.ndarray:
    """As many of `count` queries as there is time for, in a search over features of each width. Drawn at random."""
    most = MULTIPLICATIONS / (len(data.split.available) * (sum(widths) + RANKING_COST * len(widths)))
    return subsample(count, int(np.clip(most, FEWEST_QUERIES, MOST_QUERIES)))


def baseline_features(layout: Layout) -> dict[str, Feature]:
    if not layout.has_channels:
        return {"signal strength": Levels()}
    return {"slopes": Slopes(layout.grid), "magnitudes": Magnitudes(), "signal strength": RSS()}


def with_baseline_features(survey: Survey, data: Dataset) -> Dataset:
    data = replace(data, features=dict(data.features))
    if missing := [each for each in baseline_features(data.layout).values() if each.name not in data.features]:
        LocalRunner().extract(survey, data, missing)
    return data


def baseline_losses(data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Those of `rows` that there is time for, as indices into it, and the losses on them, the plain guess last.

    `data` has the baselines' features. Each keeps the k that does best on these very rows, which favours the baselines.
    """
    tables = {name: data.features[feature.name] for name, feature in baseline_features(data.layout).items()}
    if not data.layout.has_channels:
        tables[RELATIVE] = tables["signal strength"]
    chosen = affordable(len(rows), data, [table.shape[1] for table in tables.values()])
    search, losses = PlainSearch(data, rows[chosen]), {}
    for name, table in tables.items():
        by_k = search.losses(table, view=_relative if name == RELATIVE else np.asarray)
        k, least = min(by_k.items(), key=lambda pair: pair[1].mean())
        losses[f"{k}-NN on {name}"] = least
    return chosen, losses | {CENTRE if data.sites else COMMONEST: search.guess()}


def _relative(levels: np.ndarray) -> np.ndarray:
    """Powed levels, which stress the strong access points (Torres-Sospedra et al., 2015), for the cosine distance."""
    powed = np.square(levels)
    return np.asarray(powed / np.linalg.norm(powed, axis=1, keepdims=True).clip(1))
