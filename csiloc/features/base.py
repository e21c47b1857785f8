"""What all features share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from xxhash import xxh32_hexdigest

from csiloc.parameters import Parametrized

if TYPE_CHECKING:
    from csiloc.features.cache import FeatureCache


class Feature(Parametrized):
    """A scikit-learn transformer whose values depend on one sample alone, so any block may pass through it.

    Its parameters may be suited to a few training samples beforehand; `fit` learns nothing.
    """

    gain_exponent: ClassVar[float] = 0
    """The values are proportional to this power of the receiver's amplitude gain."""

    def fit(self, channels: np.ndarray, y: Any = None) -> Self:
        return self

    def transform(self, channels: np.ndarray) -> np.ndarray:
        """(samples, arrays, antennas, subcarriers) to (samples, features) float32, one array after another."""
        return flat(self.extract(channels))

    def fit_transform(self, channels: np.ndarray, y: Any = None) -> np.ndarray:
        return self.transform(channels)

    def extract(self, channels: np.ndarray) -> np.ndarray:
        """(samples, arrays, ...) real values; zeros for an array that heard nothing."""
        raise NotImplementedError

    def compute(self, cache: "FeatureCache") -> np.ndarray:
        """The same as `transform`. A feature that builds on another, or on signal strength, takes it from `cache`."""
        return self.transform(cache.channels)

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """What `values` would be had each antenna's phase turned by the (samples, arrays, antennas) phasors."""
        return values

    def amplified(self, values: np.ndarray, decibels: np.ndarray) -> np.ndarray:
        """What `values` would be had each sample been received with (samples,) more gain."""
        return np.asarray(values * 10 ** (self.gain_exponent * decibels[:, None] / 20), np.float32)

    def without(self, values: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """What `values` would be had the arrays under the (samples, arrays) mask heard nothing."""
        if values.shape[1] % lost.shape[1]:
            return values
        return flat(values.reshape(*lost.shape, -1) * ~lost[..., None])

    @property
    def name(self) -> str:
        """Equal for two features exactly when their parameters are."""
        if "_name" not in vars(self):
            given = [f"{key}={_short(value)}" for key, value in self.get_params().items() if value is not None]
            self._name = type(self).__name__.lower() + (f"({', '.join(given)})" if given else "")
        return self._name

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags(), requires_fit=False)


def _short(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return xxh32_hexdigest(value.tobytes())
    return value.name if isinstance(value, Feature) else str(value)


def flat(values: np.ndarray) -> np.ndarray:
    """(samples, features) float32."""
    return np.ascontiguousarray(values, np.float32).reshape(len(values), -1)


def distinct(features: Iterable[Feature]) -> list[Feature]:
    return list({feature.name: feature for feature in features}.values())


def along_subcarriers(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`values @ matrix` as one product, without a copy for files that store samples on the last axis."""
    if not values.flags.c_contiguous and values.T.flags.c_contiguous:
        return (matrix.T @ values.T.reshape(len(matrix), -1)).reshape(-1, *values.T.shape[1:]).T
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


def magnitude(channels: np.ndarray) -> np.ndarray:
    """Real data holds magnitudes already."""
    return np.abs(channels) if np.iscomplexobj(channels) else channels


def turned(values: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Complex values, given as `parts`, times one phasor for each of their leading indices."""
    return parts(values.view(np.complex64).reshape(*turn.shape, -1) * turn[..., None]).reshape(values.shape)


def parts(values: np.ndarray) -> np.ndarray:
    """Complex values as alternating real and imaginary parts."""
    return np.ascontiguousarray(values, np.complex64).view(np.float32) if np.iscomplexobj(values) else values
