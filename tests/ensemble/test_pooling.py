import numpy as np

from csiloc.ensemble.pooling import Pool
from csiloc.estimators.base import Prediction, distance


def cloud(centre, width, rng):
    points = centre[:, None] + width * rng.normal(size=(len(centre), 16, 2))
    return Prediction.among(points, np.ones(points.shape[:2]), np.ones(len(centre)))


def test_the_pool_prefers_the_calibrated_of_two_equally_accurate_members():
    rng = np.random.default_rng(0)
    centre = rng.random((1000, 2))
    true, members = centre + rng.normal(0, 0.1, centre.shape), [cloud(centre, width, rng) for width in (0.1, 0.005)]
    shares = {
        units: Pool.fit(members, true, np.ones(1000), units).combine(members).weights[:, 0].mean()
        for units in (1, 1000)
    }
    assert 0.45 < shares[1] < 0.62
    assert shares[1000] > 0.8


def test_the_pool_follows_a_member_where_it_is_sure():
    rng = np.random.default_rng(0)
    true, lost = rng.random((1200, 2)), rng.random(1200) < 0.5
    sharp = Prediction.at(true + rng.normal(size=true.shape) * np.where(lost, 1, 0.003)[:, None], np.exp(3.0 * lost))
    members, first = [sharp, cloud(true + rng.normal(0, 0.1, true.shape), 0.1, rng)], np.arange(1200) < 600
    pool = Pool.fit([each[first] for each in members], true[first], np.ones(600), 100)
    errors = distance(pool.combine(members).estimate, true)
    assert errors[~first & ~lost].mean() < 0.006
    assert errors[~first & lost].mean() < 0.16
