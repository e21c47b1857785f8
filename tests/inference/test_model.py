from dataclasses import replace

import numpy as np
import pytest

from csiloc import CsilocError, Localizer, Survey
from csiloc.inference.bursts import bursts_of
from csiloc.inference.model import positions
from csiloc.simulation import Simulation, simulate


def test_the_table_is_the_posteriors(auto, revisit):
    csi = revisit.channels().copy()
    csi[1] = 0
    posterior, table = auto.posterior(csi), auto.predict(csi)
    np.testing.assert_array_equal(posterior.estimate, positions(table))
    np.testing.assert_array_equal(posterior.radius, table["radius"])
    np.testing.assert_allclose(posterior.weights.sum(1), 1, atol=1e-5)
    assert posterior.usable.tolist() == (np.arange(len(csi)) != 1).tolist()
    expected = (posterior.weights * np.linalg.norm(posterior.points - revisit.position[:, None], axis=-1)).sum(1)
    assert np.nanmedian(expected) < 0.05
    assert not posterior.reliable[posterior.novelty > 1].any()


@pytest.fixture(scope="module")
def links():
    surveys = [simulate(Simulation(preset="tiny", arrays=3, antennas=2, track_seed=seed)) for seed in (0, 7)]
    train, test = (replace(survey, array_names=["desk", "door", "shelf"]) for survey in surveys)
    return Localizer(effort="low").fit(train), test


def test_arrays_are_matched_by_name(links):
    model, test = links
    turned = replace(
        test, csi=test.channels()[:, [2, 0, 1]], array_names=["shelf", "desk", "door"], frequency=None, valid=None
    )
    assert model.predict(turned).equals(model.predict(test))
    renamed = replace(test, array_names=["window", "door", "shelf"])
    assert model.predict(renamed).equals(
        model.predict(replace(test, valid=np.tile([False, True, True], (len(test), 1))))
    )
    with pytest.raises(CsilocError, match=r"a, b, c.*desk, door, shelf"):
        model.predict(replace(test, array_names=["a", "b", "c"]))


@pytest.mark.parametrize("gain", [0.5, 2])
def test_another_gain_costs_little_and_does_not_look_foreign(links, gain):
    model, test = links
    usual, changed = (model.evaluate(replace(test, csi=each * test.channels())).metrics for each in (1, gain))
    assert changed["mean_error_m"] < 2 * usual["mean_error_m"]
    assert changed["reliable_share"] > usual["reliable_share"] - 0.1


def test_a_missing_link_widens_the_radius_and_does_not_look_foreign(links):
    model, test = links
    usual, fewer = (
        model.posterior(test),
        model.posterior(replace(test, valid=np.tile([True, False, True], (len(test), 1)))),
    )
    assert (fewer.novelty > 1).mean() < 0.1
    assert np.median(fewer.radius) > np.median(usual.radius)


def shelves(seed, visits=4):
    rng, zone = np.random.default_rng(seed), np.arange(3).repeat(visits * 10)
    spectra = np.random.default_rng(0).random((3, 2, 16))[zone] + rng.normal(0, 0.1, (len(zone), 2, 16))
    return Survey(spectra, zone=np.array(["low", "middle", "top"])[zone], burst=np.arange(len(zone)) // 10)


@pytest.mark.parametrize("recipe", ["auto", "knn", "cascade", "slope-ensemble"])
def test_zones_alone_are_classified(recipe, tmp_path):
    model = Localizer(recipe, "low", split="auto").fit(shelves(1))
    table = model.predict(test := shelves(2))
    assert list(table) == ["zone", "zone_probability", "reliable"]
    assert model.evaluate(test).metrics["zone_accuracy"] == (table["zone"] == test.zone).mean() > 0.95
    assert table["reliable"].mean() > 0.9 and model.training_.test.metrics["zone_accuracy"] > 0.95
    assert model.predict(test, per="burst")["zone"].tolist() == test.zone[::10].tolist()


def test_zones_that_cannot_be_told_apart_are_not_reliable():
    rng, survey = np.random.default_rng(0), shelves(1)
    model = Localizer(effort="low").fit(replace(survey, csi=rng.random(survey.shape)))
    assert model.predict(rng.random(survey.shape))["reliable"].mean() <= 0.05


def test_labelled_samples_without_bursts_are_fused_by_their_stay_on_each_floor():
    position, zone = np.repeat([[0, 0], [0, 0], [5, 0], [0, 0]], 3, 0), np.repeat(list("abba"), 3)
    survey = Survey(rssi=np.full((12, 2), -50), position=position, zone=zone)
    assert bursts_of(survey, "burst")[1].tolist() == np.repeat(range(4), 3).tolist()
    with pytest.raises(CsilocError, match="needs a `burst`"):
        bursts_of(survey.select(slice(None, None, 3)), "burst")
