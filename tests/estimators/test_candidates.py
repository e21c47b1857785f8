import numpy as np
import pytest
from scipy.optimize import minimize

from csiloc.estimators.base import distance
from csiloc.estimators.candidates import CANDIDATES, fewer, geometric_median
from csiloc.estimators.sampling import spread_over


@pytest.mark.parametrize("power", [1, 4, 20])
def test_the_median_has_the_least_expected_error_wherever_the_origin_is(power):
    rng = np.random.default_rng(power)
    points, weights = rng.random((20, 15, 2)), rng.random((20, 15)) ** power
    found = geometric_median(points + 5e6, weights / weights.sum(1, keepdims=True)) - 5e6
    for among, shares, median in zip(points, weights, found, strict=True):
        best = minimize(lambda at, p=among, w=shares: w @ distance(p, at), among.mean(0), method="Nelder-Mead")
        assert shares @ distance(among, median) < 1.02 * best.fun + 1e-6


def test_fewer_candidates_keep_a_vague_posterior_vague():
    weights = np.exp(-np.arange(300) / 150)[None]
    columns, shares = fewer(weights / weights.sum())
    assert columns.shape == (1, CANDIDATES)
    assert np.vecdot(columns, shares) == pytest.approx(np.average(np.arange(300), weights=weights[0]), rel=0.02)


def test_long_visits_do_not_crowd_out_short_ones():
    visit, rng = np.repeat([7, 3, 5], [1000, 2, 50]), np.random.default_rng(0)
    assert np.bincount(visit[spread_over(visit, 4, 100, rng)])[[7, 3, 5]].tolist() == [4, 2, 4]
    assert sorted(visit[spread_over(visit, 4, 3, rng)]) == [3, 5, 7]
