import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

from csiloc.ensemble.mixing import best_pick, mix
from csiloc.ensemble.stacking import Gate
from csiloc.estimators.base import Belief, distance
from csiloc.estimators.kernel import KernelRidge
from csiloc.estimators.neighbours.knn import NearestNeighbours, largest
from csiloc.estimators.neighbours.matcher import Matcher
from csiloc.estimators.neural import descent
from csiloc.estimators.neural.mixup import BeamMLP, BlendMLP
from csiloc.estimators.neural.mlp import MLP
from csiloc.estimators.physical.channel_map import Field
from csiloc.estimators.physical.multipath import SPEED_OF_LIGHT, Paths
from csiloc.features.base import parts
from csiloc.uncertainty.confidence import ErrorScale, conformal_quantile


def error(learner, blocks, position, train):
    learner.fit([block[:train] for block in blocks], position[:train])
    return distance(learner.believe([block[train:] for block in blocks]).estimate, position[train:]).mean()


def plane_waves(position, rng, wavelength=0.25, values=24, waves=30):
    """A field with a random phase on each packet."""
    angle = rng.uniform(0, 2 * np.pi, waves)
    field = np.exp(2j * np.pi * position @ [np.cos(angle), np.sin(angle)] / wavelength)
    field = field @ (rng.normal(size=(waves, values, 2)) @ [1, 1j])
    return parts((field + 0.1 * rng.normal(size=field.shape)) * np.exp(7j * rng.random((len(position), 1))))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 12), st.integers(12, 3000))
def test_largest_equals_a_full_sort(count, width):
    scores = np.random.default_rng(width).normal(size=(4, width))
    np.testing.assert_array_equal(largest(scores, count), np.argsort(-scores)[:, :count])


@pytest.mark.parametrize("k", [1, 4])
def test_knn_agrees_with_scikit_learn(k):
    rng = np.random.default_rng(k)
    features, position = rng.normal(5, 1, (900, 12)).astype("f4"), rng.random((900, 2))
    theirs = KNeighborsRegressor(k, weights=lambda gaps: gaps**-2).fit(features[:800], position[:800])
    ours = NearestNeighbours(k).fit([features[:800]], position[:800]).believe([features[800:]])
    np.testing.assert_allclose(ours.estimate, theirs.predict(features[800:]), atol=1e-4)


def test_mixing_rules():
    estimates, errors = np.array([[[0.0, 0], [1, 0], [8, 0]]]), np.array([1.0, 2, 4])
    mixed = {rule: mix(estimates, rule, errors, 2)[0, 0] for rule in ("mean", "weighted", "power", "median")}
    assert mixed == pytest.approx({"mean": 3, "weighted": 10 / 7, "power": 12 / 21, "median": 1})
    assert mix(estimates, "median-weighted", errors)[0, 0] == pytest.approx(17 / 14)
    assert best_pick(estimates, np.array([[7.0, 1]])).tolist() == [[8, 0]]
    many = estimates + np.arange(300)[:, None, None] * [0, 1]
    assert set(mix(many, "random", errors)[:, 0]) == {0, 1, 8}
    np.testing.assert_array_equal(mix(many[7:9], "random", errors), mix(many, "random", errors)[7:9])


@pytest.mark.parametrize("bfloat16", [False, True])
def test_mlp_learns_in_either_precision(monkeypatch, bfloat16):
    monkeypatch.setattr(descent, "_BFLOAT16", bfloat16)
    position = np.random.default_rng(0).random((400, 2)) + 5e5
    features = (position - 5e5) @ np.random.default_rng(1).normal(size=(2, 6))
    assert error(MLP(2, 32, 1e-2, 30, (32, 64)), [features.astype("f4")], position, 350) < 0.02


@pytest.mark.parametrize("learner", [KernelRidge(), BlendMLP(width=32, steps=300)])
def test_regressors_reach_into_a_hole(learner):
    rng = np.random.default_rng(0)
    position = rng.random((500, 2))
    position = position[np.argsort(-distance(position, 0.5))]
    features = np.tanh(position @ rng.normal(size=(2, 4))).astype("f4")
    assert error(learner, [features], position, 440) < 0.05


def test_beams_find_the_bearing_whatever_the_packets_phase():
    rng = np.random.default_rng(0)
    position = rng.random((600, 2))
    steering = np.exp(1j * position[:, :, None] * np.arange(4)).reshape(600, 8) * np.exp(7j * rng.random((600, 1)))
    assert error(BeamMLP(width=32, steps=300), [parts(steering)], position, 500) < 0.1


def test_field_resolves_far_below_the_surveys_spacing():
    rng = np.random.default_rng(0)
    position = rng.random((400, 2))
    nearest = np.sort(distance(position[300:, None], position[:300]))[:, 0].mean()
    assert error(Field(), [plane_waves(position, rng)], position, 300) < nearest / 3


def test_paths_locate_between_points_a_wavelength_apart():
    rng, frequency = np.random.default_rng(0), np.linspace(2.4e9, 2.5e9, 40)
    position = np.vstack([rng.random((90, 2)), rng.uniform(0.1, 0.9, (40, 2))]) * 1.2
    sources = rng.normal(size=(6, 2))
    sources *= (np.arange(4, 28, 4) / np.hypot(*sources.T))[:, None]
    length = distance(position[:, None], sources)[..., None]
    field = (np.exp(-2j * np.pi * frequency * length / SPEED_OF_LIGHT) / length).sum(1)
    assert error(Paths(frequency[None], 20), [parts(field + rng.normal(0, 1e-3, field.shape))], position, 90) < 0.015


def test_matcher_outlasts_one_changed_link():
    rng = np.random.default_rng(0)
    position = rng.random((1700, 2))
    features = np.sin(position @ rng.normal(0, 9, (2, 36)) + rng.random(36)).astype("f4")
    features[1500:, :12] = rng.normal(0, 10, (200, 12))
    assert (
        error(Matcher(arrays=3), [features], position, 1500)
        < 0.1
        < error(NearestNeighbours(), [features], position, 1500)
    )


def test_gate_learns_when_to_trust_each_member():
    rng = np.random.default_rng(0)
    true, lost = rng.random((1200, 2)), rng.random(1200) < 0.2
    sharp = Belief.at(true + rng.normal(size=true.shape) * np.where(lost, 1, 0.003)[:, None])
    sharp.doubt = np.exp(3 * lost + rng.normal(0, 0.3, 1200))
    beliefs, first = [sharp, Belief.at(true + rng.normal(0, 0.1, true.shape))], np.arange(1200) < 600
    gate = Gate.fit([belief[first] for belief in beliefs], true[first], np.ones(600), 600)
    errors = distance(gate.combine(beliefs)[0], true)
    assert errors[~first & ~lost].mean() < 0.006
    assert errors[~first & lost].mean() < 0.16


def test_radius_covers_nine_in_ten_and_follows_the_noise():
    rng = np.random.default_rng(0)
    signs = rng.normal(size=(6000, 1))
    errors = np.exp(signs[:, 0]) * rng.rayleigh(0.1, 6000)
    scale = ErrorScale.fit(signs[:1000], errors[:1000]).predict(signs)
    covered = (errors <= scale * conformal_quantile((errors / scale)[1000:3000], 0.9))[3000:]
    for side in (signs[3000:, 0] < 0, signs[3000:, 0] > 0):
        assert covered[side].mean() == pytest.approx(0.9, abs=0.03)
