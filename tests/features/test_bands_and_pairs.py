import numpy as np
import pytest

from csiloc.features.bands import AntennaLevels, Bands, Selectivity
from csiloc.features.cache import FeatureCache
from csiloc.features.pairs import Coherence, NeighbourPhases, PhaseCurves, Products
from csiloc.layout import Measurements

PRODUCTS = Products(2, 3, 8)
FEATURES = [
    *(Bands(15), Bands(15, each_antenna=True), AntennaLevels(), Selectivity(), PhaseCurves(PRODUCTS)),
    *(Coherence(PRODUCTS, (0, 1, 2, 4)), NeighbourPhases(PRODUCTS), NeighbourPhases(PRODUCTS, 2)),
]
CHANNELS = (np.random.default_rng(0).normal(size=(5, 2, 3, 30, 2)) @ [1, 1j]).astype(np.complex64)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.name)
def test_perturbing_the_values_equals_perturbing_the_channels(feature):
    rng, values = np.random.default_rng(1), feature.transform(CHANNELS)
    turn, lost = np.exp(7j * rng.random((5, 2, 3))).astype(np.complex64), rng.random((5, 2)) < 0.5
    for perturbed, channels in (
        (feature.rephased(values, turn), CHANNELS * turn[..., None]),
        (feature.amplified(values, np.full(5, 20.0)), CHANNELS * 10),
        (feature.without(values, lost), CHANNELS * ~lost[..., None, None]),
    ):
        np.testing.assert_allclose(perturbed, feature.transform(channels), atol=2e-3)


def test_higher_orders_are_blind_to_half_and_quarter_turns():
    turned = CHANNELS * np.complex64([1, 1j, -1])[:, None]
    same = [
        np.allclose(*(Coherence(PRODUCTS, (order,)).transform(each) for each in (CHANNELS, turned)), atol=1e-5)
        for order in (1, 2, 4)
    ]
    assert same == [False, False, True]


def test_a_logged_level_is_shared_among_the_antennas_and_is_zero_where_unknown():
    rssi = np.tile([-40.0, np.nan], (5, 1))
    levels = FeatureCache(Measurements(CHANNELS, rssi))[AntennaLevels(logged=True)].reshape(5, 2, 3)
    np.testing.assert_allclose(10 * np.log10((10 ** ((levels[:, 0] - 400) / 10)).sum(1)), -40, atol=0.01)
    assert not levels[:, 1].any()
