"""What all features share."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from csiloc.persistence.storage import Stored


class Feature(Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """A transformer that learns nothing, so any block of any split may pass through it alone."""

    def fit(self, channels: np.ndarray, y: Any = None) -> Self:
        return self

    def transform(self, channels: np.ndarray) -> np.ndarray:
        """(samples, arrays, antennas, subcarriers) to (samples, features) float32, one array after another."""
        return np.ascontiguousarray(self.extract(channels), np.float32).reshape(len(channels), -1)

    def extract(self, channels: np.ndarray) -> np.ndarray:
        """(samples, arrays, ...) real values; zeros for an array that heard nothing."""
        raise NotImplementedError

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """What `values` would be had each antenna's phase turned by the (samples, arrays, antennas) phasors."""
        return values

    @property
    def name(self) -> str:
        """Equal for two features of one survey exactly when their values are."""
        given = [f"{key}={value}" for key, value in self.state().items() if key != "grid" and value is not None]
        return type(self).__name__.lower() + (f"({', '.join(given)})" if given else "")

    def __sklearn_is_fitted__(self) -> bool:
        return True


def distinct(features: Iterable[Feature]) -> list[Feature]:
    return list({feature.name: feature for feature in features}.values())


def along_subcarriers(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`values @ matrix` as one product, without a copy for files that store samples on the last axis."""
    if not values.flags.c_contiguous and values.T.flags.c_contiguous:
        return (matrix.T @ values.T.reshape(len(matrix), -1)).reshape(-1, *values.T.shape[1:]).T
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


def magnitude(channels: np.ndarray) -> np.ndarray:
    """Real data is taken as it is, since it may be in decibels."""
    return np.abs(channels) if np.iscomplexobj(channels) else channels


def turned(values: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Complex values, given as `parts`, times one phasor for each of their leading indices."""
    return parts(values.view(np.complex64).reshape(*turn.shape, -1) * turn[..., None]).reshape(values.shape)


def parts(values: np.ndarray) -> np.ndarray:
    """Complex values as alternating real and imaginary parts."""
    return np.ascontiguousarray(values, np.complex64).view(np.float32) if np.iscomplexobj(values) else values
