"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006) that bag whole places or days."""

from dataclasses import field
from math import ceil
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.candidates import CANDIDATES
from csiloc.estimators.sampling import place_numbers, spread_over, visits

USUAL_STRAYS = 0.02
"""The share of a familiar sample's values that may lie outside the range of those that were learned from."""
LEVELS_AT_ONCE = 4
"""Asking whether all samples have reached a leaf costs as much as a level does."""


class Forest(Estimator):
    """Each tree names one surveyed position, or with `classes` one class.

    Trees that all saw a place would agree on its fading, so each learns from `bag` of the units, and from up to
    `repeats` samples of a visit and `most_rows` in all. A split chooses among `tried` of the features.

    splits_, thresholds_, children_, labels_: the nodes of all trees. A leaf is its own child.
    """

    trees: int = 48
    tried: float = 0.3
    bag: float = 0.8
    repeats: int = 4
    most_rows: int = 1000
    classes: bool = False
    seed: int = 0
    roots_: np.ndarray = field(init=False)
    splits_: np.ndarray = field(init=False)
    thresholds_: np.ndarray = field(init=False)
    children_: np.ndarray = field(init=False)
    labels_: np.ndarray = field(init=False)
    targets_: np.ndarray = field(init=False)
    bounds_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from sklearn import config_context
        from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

        values, rng = np.hstack(blocks, dtype=np.float32), np.random.default_rng(self.seed)
        self.bounds_ = np.array([values.min(0), values.max(0)])
        self.targets_, label = np.unique(targets.astype(np.float32), axis=0, return_inverse=True)
        place = place_numbers(targets, context, self.classes)
        visit, unit = visits(place, context), place if context is None else context.unit
        # A class that lies within one unit must not be left out with it.
        units, bag = np.unique(unit), 1 if self.classes else self.bag
        kind, truth = (ExtraTreeClassifier, label) if self.classes else (ExtraTreeRegressor, targets)
        model = kind(max_features=self.tried, random_state=np.random.RandomState(self.seed))
        trees, roots = [], [0]
        with config_context(skip_parameter_validation=True):
            for _ in range(self.trees):
                rows = np.flatnonzero(np.isin(unit, rng.permutation(units)[: ceil(bag * len(units))]))
                rows = rows[spread_over(visit[rows], self.repeats, self.most_rows, rng)]
                tree = model.fit(chosen := values[rows], truth[rows], check_input=False).tree_
                labels, children = np.zeros(tree.node_count, int), np.array([tree.children_left, tree.children_right])
                labels[tree.apply(chosen)] = label[rows]
                children = np.where(children < 0, np.arange(tree.node_count), children).T + roots[-1]
                trees.append((tree.feature.clip(0), tree.threshold.copy(), children, labels))
                roots.append(roots[-1] + tree.node_count)
        splits, self.thresholds_, children, labels = map(np.concatenate, zip(*trees, strict=True))
        self.splits_, self.children_, self.labels_ = (each.astype(np.int32) for each in (splits, children, labels))
        self.roots_ = np.array(roots[:-1])
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        values = np.concatenate(blocks, 1, dtype=np.float32)
        label = self.labels_[self._leaves(values)]
        strays = ((values < self.bounds_[0]) | (values > self.bounds_[1])).mean(1) + USUAL_STRAYS
        if self.classes:
            count = len(self.targets_)
            votes = np.bincount((label + count * np.arange(len(label))[:, None]).ravel(), minlength=len(label) * count)
            return Prediction.at(votes.reshape(-1, count) / self.trees @ self.targets_, strays)
        # The positions are in order along the first axis, so evenly spaced votes stand for all.
        label.sort(1)
        count = min(self.trees, CANDIDATES)
        points = self.targets_.take(label[:, ((np.arange(count) + 0.5) * self.trees / count).astype(int)], 0)
        return Prediction.among(points, np.ones(points.shape[:2], np.float32), strays)

    def _leaves(self, values: np.ndarray) -> np.ndarray:
        """(samples, trees) node numbers."""
        start, flat = np.arange(len(values))[:, None] * values.shape[1], values.ravel()
        node, children = self.roots_[None].repeat(len(values), 0), self.children_.ravel()
        while True:
            for _ in range(LEVELS_AT_ONCE):
                before, right = node, flat.take(start + self.splits_.take(node)) > self.thresholds_.take(node)
                node = children.take(node + node + right)
            if (node == before).all():
                return node
