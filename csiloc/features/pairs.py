"""Phase differences between an array's antennas, in forms that outlast the ways in which cards turn their phases."""

from functools import cache

import numpy as np

from csiloc.features.bands import averaging
from csiloc.features.base import Feature, along_subcarriers, flat, parts
from csiloc.features.cache import FeatureCache
from csiloc.features.legendre import unit_norm

MOST_PAIRS = 32
"""Of one array, unless it has more neighbours than that."""


@cache
def _pairs(antennas: int) -> tuple[np.ndarray, np.ndarray]:
    """The antennas of each pair, neighbours first."""
    first, second = np.triu_indices(antennas, 1)
    nearest = np.argsort(second - first, kind="stable")[: max(MOST_PAIRS, antennas - 1)]
    return first[nearest], second[nearest]


def _direction(values: np.ndarray) -> np.ndarray:
    return np.asarray(values * (1 / (np.abs(values) + np.float32(1e-9))))


def _rooted(values: np.ndarray) -> np.ndarray:
    """With the root of their magnitude, so that the phase counts in weak bands too."""
    return np.asarray(values * (1 / np.sqrt(np.abs(values) + np.float32(1e-9))))


class Products(Feature):
    """The complex coherence of pairs of antennas in each band, from which the other features here follow."""

    arrays: int
    antennas: int
    bands: int

    def extract(self, channels: np.ndarray) -> np.ndarray:
        (first, second), size, unit = _pairs(self.antennas), channels.shape[-1], unit_norm(channels)
        return parts(
            along_subcarriers(unit[:, :, first] * unit[:, :, second].conj(), size * averaging(size, self.bands))
        )


class PairFeature(Feature):
    source: Products

    def extract(self, channels: np.ndarray) -> np.ndarray:
        return self._derived(self.source.transform(channels))

    def compute(self, cache: FeatureCache) -> np.ndarray:
        return self._derived(cache[self.source])

    def _derived(self, values: np.ndarray) -> np.ndarray:
        shape = len(values), self.source.arrays, len(_pairs(self.source.antennas)[0]), -1
        return flat(parts(self.from_products(values.view(np.complex64).reshape(shape))))

    def from_products(self, products: np.ndarray) -> np.ndarray:
        """Takes and gives (samples, arrays, pairs, any) complex values."""
        raise NotImplementedError

    def _turned(self, values: np.ndarray, turn: np.ndarray, pairs: slice, orders: int | np.ndarray) -> np.ndarray:
        first, second = _pairs(self.source.antennas)
        between = (turn[..., first[pairs]] * turn[..., second[pairs]].conj())[..., None]
        return flat(parts(values.view(np.complex64).reshape(*between.shape[:3], -1) * between**orders))


class Coherence(PairFeature):
    """Each pair's coherence over the whole band, with its phase multiplied by each of `orders`.

    Order 1 follows the angle of arrival. Cards lock their chains only up to a half or a quarter turn, anew at each
    start or packet (Zubow et al., 2021), and orders 2 and 4 are blind to that. Order 0 is the magnitude alone.
    """

    orders: tuple[int, ...]

    def from_products(self, products: np.ndarray) -> np.ndarray:
        mean = products.mean(-1, keepdims=True)
        return np.concatenate([np.abs(mean) * _direction(mean) ** order for order in self.orders], -1)

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return self._turned(values, turn, slice(None), np.array(self.orders))


class NeighbourPhases(PairFeature):
    """Neighbouring antennas' phase difference in each band, multiplied by `order`."""

    order: int = 1

    def from_products(self, products: np.ndarray) -> np.ndarray:
        products = products[:, :, : self.source.antennas - 1]
        return np.asarray(_rooted(products) * _direction(products) ** (self.order - 1))

    def rephased(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        return self._turned(values, turn, slice(self.source.antennas - 1), self.order)


class PhaseCurves(PairFeature):
    """How each pair's phase difference varies across the band. No turn of an antenna's phase changes that."""

    def from_products(self, products: np.ndarray) -> np.ndarray:
        rooted = _rooted(products)
        return np.asarray(rooted * _direction(rooted.mean(-1, keepdims=True)).conj())
