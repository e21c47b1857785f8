import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

from csiloc.estimators.base import distance
from csiloc.estimators.kernel_ridge import KernelRidge
from csiloc.estimators.neighbours.knn import NearestNeighbours
from csiloc.estimators.neighbours.matcher import Matcher
from csiloc.estimators.neural import descent
from csiloc.estimators.neural.mixup import BeamMLP, MixupMLP
from csiloc.estimators.neural.mlp import MLP
from csiloc.estimators.physical.channel_map import ChannelMap
from csiloc.estimators.physical.multipath import SPEED_OF_LIGHT, MultipathModel
from csiloc.features.base import parts


def error(estimator, blocks, position, train):
    estimator.fit([block[:train] for block in blocks], position[:train])
    return distance(estimator.predict([block[train:] for block in blocks]).estimate, position[train:]).mean()


def plane_waves(position, rng, wavelength=0.25, values=24, waves=30):
    """A field with a random phase on each packet."""
    angle = rng.uniform(0, 2 * np.pi, waves)
    field = np.exp(2j * np.pi * position @ [np.cos(angle), np.sin(angle)] / wavelength)
    field = field @ (rng.normal(size=(waves, values, 2)) @ [1, 1j])
    return parts((field + 0.1 * rng.normal(size=field.shape)) * np.exp(7j * rng.random((len(position), 1))))


@pytest.mark.parametrize("k", [1, 4])
def test_knn_agrees_with_scikit_learn(k):
    rng = np.random.default_rng(k)
    features, position = rng.normal(5, 1, (900, 12)).astype("f4"), rng.random((900, 2))
    theirs = KNeighborsRegressor(k, weights=lambda gaps: gaps**-2).fit(features[:800], position[:800])
    ours = NearestNeighbours(k).fit([features[:800]], position[:800]).predict([features[800:]])
    np.testing.assert_allclose(ours.estimate, theirs.predict(features[800:]), atol=1e-4)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_mlp_learns_in_either_precision(monkeypatch, bfloat16):
    monkeypatch.setattr(descent, "_BFLOAT16", bfloat16)
    position = np.random.default_rng(0).random((400, 2)) + 5e5
    features = (position - 5e5) @ np.random.default_rng(1).normal(size=(2, 6))
    assert error(MLP(2, 32, 1e-2, 30, (32, 64)), [features.astype("f4")], position, 350) < 0.02


@pytest.mark.parametrize("estimator", [KernelRidge(), MixupMLP(width=32, steps=300)])
@pytest.mark.slow
def test_regressors_reach_into_a_held_out_region(estimator):
    rng = np.random.default_rng(0)
    position = rng.random((500, 2))
    position = position[np.argsort(-distance(position, np.full(2, 0.5)))]
    features = np.tanh(position @ rng.normal(size=(2, 4))).astype("f4")
    assert error(estimator, [features], position, 440) < 0.05


def test_beams_find_the_bearing_whatever_the_packets_phase():
    rng = np.random.default_rng(0)
    position = rng.random((600, 2))
    steering = np.exp(1j * position[:, :, None] * np.arange(4)).reshape(600, 8) * np.exp(7j * rng.random((600, 1)))
    assert error(BeamMLP(width=32, steps=300), [parts(steering)], position, 500) < 0.1


def test_the_channel_map_resolves_far_below_the_surveys_spacing():
    rng = np.random.default_rng(0)
    position = rng.random((400, 2))
    nearest = np.sort(distance(position[300:, None], position[:300]))[:, 0].mean()
    assert error(ChannelMap(), [plane_waves(position, rng)], position, 300) < nearest / 3


def test_the_multipath_model_locates_between_points_a_wavelength_apart():
    rng, frequency = np.random.default_rng(0), np.linspace(2.4e9, 2.5e9, 40)
    position = np.vstack([rng.random((90, 2)), rng.uniform(0.1, 0.9, (40, 2))]) * 1.2
    sources = rng.normal(size=(6, 2))
    sources *= (np.arange(4, 28, 4) / np.hypot(*sources.T))[:, None]
    length = distance(position[:, None], sources)[..., None]
    field = (np.exp(-2j * np.pi * frequency * length / SPEED_OF_LIGHT) / length).sum(1)
    assert (
        error(MultipathModel(frequency[None], 20), [parts(field + rng.normal(0, 1e-3, field.shape))], position, 90)
        < 0.015
    )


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


def test_the_channel_maps_quick_search_changes_no_answer_and_ignores_unheard_arrays():
    rng = np.random.default_rng(0)
    position = 1.3 * rng.random((2200, 2))
    field = plane_waves(position, rng)
    channel_map = ChannelMap().fit([field[:2000]], position[:2000])
    assert channel_map.sure_
    quick = channel_map.predict([field[2000:]]).estimate
    channel_map.sure_ = None
    assert distance(quick, channel_map.predict([field[2000:]]).estimate).max() < 2e-3

    noise = rng.normal(size=(200, 5, 24)).astype("f4") * np.eye(5, dtype="f4")[rng.integers(5, size=200), :, None]
    probe = ChannelMap(5)
    probe.survey([noise.reshape(200, -1)], position[:200], np.arange(200))
    assert probe.unexplained_ > 0.9
