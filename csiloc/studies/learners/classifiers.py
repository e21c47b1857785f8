"""The second paper's other classifiers of the environment.

scikit-learn fits them, and only their arrays are kept: released members hold these arrays, and loading them through
skops would import scikit-learn, which takes ten times as long as all the rest of loading and locating.
"""

from dataclasses import field
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.projection import Projection
from csiloc.selection.subsampling import subsample

MOST_SVM_ROWS = 8000
"""An SVM's training time grows with the square of its rows, so a larger survey is sampled."""
ROWS_AT_ONCE = 512


class DecisionTree(Estimator):
    """A fully grown tree on the first `components` principal axes."""

    components: int | None = None
    projection_: Projection = field(init=False)
    children_: np.ndarray = field(init=False)
    axis_: np.ndarray = field(init=False)
    threshold_: np.ndarray = field(init=False)
    votes_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from sklearn.tree import DecisionTreeClassifier

        self.projection_ = Projection(self.components).fit(blocks)
        fitted = DecisionTreeClassifier(random_state=0).fit(self.projection_.transform(blocks), targets.argmax(1))
        tree = fitted.tree_
        self.children_ = np.column_stack([tree.children_left, tree.children_right])
        self.axis_, self.threshold_ = np.array(tree.feature), np.array(tree.threshold)
        self.votes_ = tree.value[:, 0] @ np.eye(targets.shape[1])[fitted.classes_]
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        values = self.projection_.transform(blocks)
        node = np.zeros(len(values), int)
        while (rows := np.flatnonzero(self.children_[node, 0] >= 0)).size:
            at = node[rows]
            node[rows] = self.children_[at, (values[rows, self.axis_[at]] > self.threshold_[at]).astype(int)]
        return Prediction.at(self.votes_[node])


class SVM(Estimator):
    """Gaussian-kernel machines on the first `components` principal axes; each pair of environments casts a vote."""

    components: int | None = None
    penalty: float = 10.0
    projection_: Projection = field(init=False)
    gamma_: float = field(init=False)
    vectors_: np.ndarray = field(init=False)
    weights_: np.ndarray = field(init=False)
    offsets_: np.ndarray = field(init=False)
    bounds_: np.ndarray = field(init=False)
    classes_: np.ndarray = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from sklearn.svm import SVC

        rows = subsample(len(targets), MOST_SVM_ROWS)
        self.projection_ = Projection(self.components).fit(blocks)
        values = self.projection_.transform([block[rows] for block in blocks])
        self.gamma_ = 1 / values.shape[1]  # The projection leaves a mean square of 1.
        fitted = SVC(C=self.penalty, gamma=self.gamma_).fit(values, targets[rows].argmax(1))
        # For two classes scikit-learn flips libsvm's signs.
        sign = -1 if len(fitted.classes_) == 2 else 1
        self.vectors_ = fitted.support_vectors_.astype(np.float32)
        self.weights_, self.offsets_ = (sign * fitted.dual_coef_.T).astype(np.float32), sign * fitted.intercept_
        self.bounds_ = np.r_[0, fitted.n_support_.cumsum()]
        self.classes_ = np.eye(targets.shape[1])[fitted.classes_]
        return self

    def predict(self, blocks: Blocks) -> Prediction:
        values = self.projection_.transform(blocks)
        votes = np.concatenate(
            [self._votes(batch) for batch in np.array_split(values, 1 + len(values) // ROWS_AT_ONCE)]
        )
        return Prediction.at(votes / len(self.offsets_) @ self.classes_)

    def _votes(self, values: np.ndarray) -> np.ndarray:
        kernel = 2 * values @ self.vectors_.T
        kernel -= np.einsum("ij,ij->i", self.vectors_, self.vectors_)
        kernel -= np.einsum("ij,ij->i", values, values)[:, None]
        # The floor keeps denormal numbers, which are many times slower, out of the products.
        np.exp((self.gamma_ * kernel).clip(-40, 0), out=kernel)
        shares = [kernel[:, start:stop] @ self.weights_[start:stop] for start, stop in pairwise(self.bounds_)]
        votes = np.zeros((len(values), len(shares)))
        for (first, second), offset in zip(combinations(range(len(shares)), 2), self.offsets_, strict=True):
            wins = shares[first][:, second - 1] + shares[second][:, first] + offset > 0
            votes[:, first] += wins
            votes[:, second] += ~wins
        return votes
