import numpy as np
import pytest

from csiloc.estimators.base import distance
from csiloc.estimators.places.recognition import KernelClassifier, NearestPlaces
from csiloc.estimators.places.trend_map import TrendMap


def test_the_trend_map_finds_the_few_features_that_follow_the_position():
    rng = np.random.default_rng(0)
    position = rng.random((260, 2))
    values = np.hstack([position + rng.normal(0, 0.1, position.shape), rng.normal(size=(260, 20)), np.ones((260, 1))])
    mapped, matched = (
        distance(
            each.fit([values[:60].astype("f4")], position[:60]).predict([values[60:].astype("f4")]).estimate,
            position[60:],
        )
        for each in (TrendMap(), NearestPlaces())
    )
    assert mapped.mean() < 0.16 < matched.mean() / 2


@pytest.mark.parametrize("estimator", [NearestPlaces(), KernelClassifier()])
def test_recognizers_are_sure_at_surveyed_places_alone(estimator):
    rng = np.random.default_rng(0)
    fingerprints, position = rng.normal(size=(60, 80)), rng.random((30, 2))
    train, again = ((fingerprints.repeat(5, 0) + rng.normal(0, 0.3, (300, 80))).astype("f4") for _ in range(2))
    prediction = estimator.fit([train[:150]], position.repeat(5, 0)).predict([again])
    np.testing.assert_allclose(prediction.estimate[:150], position.repeat(5, 0), atol=1e-6)
    assert prediction.weights[150:, 0].mean() < 0.35
    assert prediction.uncertainty[:150].max() < prediction.uncertainty[150:].min()
