"""A user's own scikit-learn transformer or regressor, named by import path."""

from dataclasses import field
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import Blocks, Context, Estimator, Prediction
from csiloc.estimators.neighbours.knn import NearestNeighbours
from csiloc.estimators.projection import Projection
from csiloc.features.base import Feature

# What scikit-learn's own estimators hold, and skops does not trust by itself.
_TRUSTED_PREFIXES = (
    "sklearn.",
    "numpy.dtype",
    "numpy.random.",
    "scipy.interpolate._bsplines.",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
)


def estimator_class(path: str) -> Any:
    """Only estimators are ever built, so a model file cannot name an arbitrary function to call."""
    from sklearn.base import BaseEstimator

    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise CsilocError(f"Cannot import the candidate {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise CsilocError(f"The candidate {path} is not a subclass of scikit-learn's BaseEstimator.")
    return found


def build(path: str, params: dict[str, Any]) -> Any:
    try:
        estimator = estimator_class(path)(**params)
    except TypeError as error:
        raise CsilocError(f"Cannot build the candidate {path}: {error}") from None
    if not (hasattr(estimator, "predict") or hasattr(estimator, "transform")):
        raise CsilocError(f"The candidate {path} has neither `predict` nor `transform`.")
    return estimator


class CustomFeature(Feature):
    """A transformer of raw channels. It is never fitted."""

    path: str
    params: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path + (f"({self.params})" if self.params else "")

    def extract(self, channels: np.ndarray) -> np.ndarray:
        values = np.asarray(build(self.path, self.params).transform(channels))
        if (
            len(values) != len(channels)
            or np.iscomplexobj(values)
            or not np.isfinite(values[channels.any((1, 2, 3))]).all()
        ):
            raise CsilocError(f"The candidate {self.path} must give a row of finite, real values for each sample.")
        return np.nan_to_num(values)


class CustomEstimator(Estimator):
    """A regressor of the scaled features; or a transformer of them, followed by a kNN. Stored through skops."""

    path: str
    params: dict[str, Any]
    seed: int = 0
    projection_: Projection = field(init=False)
    archive_: np.ndarray = field(init=False)
    neighbours_: NearestNeighbours | None = field(init=False)

    def fit(self, blocks: Blocks, targets: np.ndarray, context: Context | None = None) -> Self:
        from sklearn.base import is_regressor
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags
        from skops import io

        estimator = build(self.path, self.params)
        if estimator.get_params().get("random_state", 0) is None:
            estimator.set_params(random_state=self.seed)
        regresses = is_regressor(estimator) or not hasattr(estimator, "transform")
        if regresses and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        self.projection_ = Projection().fit(blocks)
        inputs = self.projection_.transform(blocks)
        try:
            estimator.fit(inputs, targets)
        except (ValueError, TypeError) as error:
            raise CsilocError(f"The candidate {self.path} failed to fit: {error}") from error
        self.archive_ = np.frombuffer(io.dumps(estimator), np.uint8)
        self.neighbours_ = None if regresses else NearestNeighbours(8).fit([self._transformed(inputs)], targets)
        return self

    @cached_property
    def _estimator(self) -> Any:
        from skops import io

        own = estimator_class(self.path)
        archive = self.archive_.tobytes()
        types = io.get_untrusted_types(data=archive)
        allowed = f"{own.__module__}.{own.__name__}"
        if others := [name for name in types if name != allowed and not name.startswith(_TRUSTED_PREFIXES)]:
            raise CsilocError(f"The candidate {self.path} holds {', '.join(others)}, which cannot be stored safely.")
        return io.loads(archive, trusted=types)

    def _transformed(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self._estimator.transform(inputs), np.float32)

    def predict(self, blocks: Blocks) -> Prediction:
        inputs = self.projection_.transform(blocks)
        if self.neighbours_:
            return self.neighbours_.predict([self._transformed(inputs)])
        return Prediction.at(np.asarray(self._estimator.predict(inputs), float))
