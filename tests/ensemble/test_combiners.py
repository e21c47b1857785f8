import numpy as np
import pytest

from csiloc.ensemble.mixing import best_pick, mix
from csiloc.ensemble.stacking import Stacker
from csiloc.estimators.base import Prediction, distance


def test_mixing_rules():
    estimates, errors = np.array([[[0.0, 0], [1, 0], [8, 0]]]), np.array([1.0, 2, 4])
    mixed = {rule: mix(estimates, rule, errors, 2)[0, 0] for rule in ("mean", "weighted", "power", "median")}
    assert mixed == pytest.approx({"mean": 3, "weighted": 10 / 7, "power": 12 / 21, "median": 1})
    assert mix(estimates, "median-weighted", errors)[0, 0] == pytest.approx(17 / 14)
    assert best_pick(estimates, np.array([[7.0, 1]])).tolist() == [[8, 0]]
    many = estimates + np.arange(300)[:, None, None] * [0, 1]
    assert set(mix(many, "random", errors)[:, 0]) == {0, 1, 8}
    np.testing.assert_array_equal(mix(many[7:9], "random", errors), mix(many, "random", errors)[7:9])


def test_stacking_learns_when_to_trust_each_member():
    rng = np.random.default_rng(0)
    true, lost = rng.random((1200, 2)), rng.random(1200) < 0.2
    sharp = Prediction.at(true + rng.normal(size=true.shape) * np.where(lost, 1, 0.003)[:, None])
    sharp.uncertainty = np.exp(3 * lost + rng.normal(0, 0.3, 1200))
    predictions, first = [sharp, Prediction.at(true + rng.normal(0, 0.1, true.shape))], np.arange(1200) < 600
    stacker = Stacker.fit([prediction[first] for prediction in predictions], true[first], np.ones(600), 600)
    errors = distance(stacker.combine(predictions)[0], true)
    assert errors[~first & ~lost].mean() < 0.006
    assert errors[~first & lost].mean() < 0.16
