import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from csiloc.estimators.base import Context, distance
from csiloc.estimators.forest import Forest


def smooth_survey(samples):
    rng = np.random.default_rng(0)
    position = rng.random((samples, 2))
    return np.tanh(position @ rng.normal(size=(2, 10))).astype("f4"), position


def test_the_forest_is_as_good_as_scikit_learns():
    values, position = smooth_survey(600)
    ours = Forest(bag=1).fit([values[:500]], position[:500]).predict([values[500:]])
    theirs = ExtraTreesRegressor(48, max_features=0.3, random_state=0).fit(values[:500], position[:500])
    errors = [distance(each, position[500:]).mean() for each in (ours.estimate, theirs.predict(values[500:]))]
    assert errors[0] < 1.15 * errors[1]
    assert distance(ours.points.mean(1), ours.estimate).mean() < errors[0] / 2


def test_whole_units_are_left_out_of_a_tree():
    values, position = (each.repeat(10, 0) for each in smooth_survey(40))
    place = np.arange(400) // 10
    for bag in (0.5, 1):
        predicted = Forest(bag=bag).fit([values], position, Context(place, place)).predict([values])
        assert abs((distance(predicted.points, position[:, None]) < 1e-6).mean() - bag) < 0.05


def test_the_forest_classifies_and_notices_values_out_of_range():
    values, position = smooth_survey(400)
    classes = np.eye(4, dtype="f4")[(3 * position[:, 0]).astype(int)]
    forest = Forest(classes=True).fit([values[:300]], classes[:300])
    usual, foreign = forest.predict([values[300:]]), forest.predict([values[300:] + 5])
    assert (usual.estimate.argmax(1) == classes[300:].argmax(1)).mean() > 0.9
    np.testing.assert_allclose(usual.estimate.sum(1), 1)
    assert foreign.uncertainty.min() > usual.uncertainty.max()
