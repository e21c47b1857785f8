from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

import csiloc
from csiloc import Localizer, Survey
from csiloc.simulation import Simulation, simulate


@pytest.fixture(scope="module")
def floors():
    return simulate(Simulation(preset="floors"))


@pytest.fixture(scope="module")
def walks():
    """Between the surveyed points of the same building."""
    return simulate(Simulation(preset="walks"))


@pytest.fixture(scope="module")
def model(floors):
    return Localizer(effort="low").fit(floors)


def test_beats_every_plain_knn_and_classifies_the_floor(model, floors, walks):
    known, asked = (np.nan_to_num(survey.rssi, nan=-100) for survey in (floors, walks))
    plain = [KNeighborsRegressor(k, weights="distance", p=1).fit(known, floors.position) for k in (1, 5, 11, 21)]
    best = min(np.linalg.norm(knn.predict(asked) - walks.position, axis=1).mean() for knn in plain)
    evaluation = model.evaluate(walks)
    assert evaluation.errors.mean() < 0.95 * best
    assert evaluation.right_zone.mean() > 0.97
    assert (evaluation.errors <= evaluation.predicted["radius"]).mean() > 0.85
    held_out = model.training_.validation
    assert 0.85 < (held_out.errors <= held_out.predicted["radius"]).mean() < 0.95


def test_access_points_may_come_and_go(model, walks):
    kept = np.random.default_rng(0).permutation(walks.rssi.shape[1])[4:]
    rssi = np.column_stack([walks.rssi[:, kept], np.full(len(walks), -50)])
    later = model.evaluate(replace(walks, rssi=rssi, array_names=np.append(walks.array_names[kept], "new")))
    assert np.nanmean(later.errors) < 1.5 * model.evaluate(walks).errors.mean()
    assert later.predicted["reliable"].mean() > 0.6


def test_a_saved_model_answers_the_same(model, walks, tmp_path):
    model.save(tmp_path / "model")
    assert csiloc.load(tmp_path / "model").predict(walks).equals(model.predict(walks))


def test_zones_alone(floors, walks):
    table = Localizer(effort="low").fit(replace(floors, position=None)).predict(walks)
    assert (table["zone"] == walks.zone).mean() > 0.97 and "x" not in table


def test_ten_places_and_three_beacons_wherever_the_origin_lies():
    def survey(position, seed, origin=0.0):
        gaps = np.linalg.norm(position[:, None] - [[0, 0], [8, 0], [4, 4]], axis=2)
        return Survey(
            None, position + origin, rssi=np.random.default_rng(seed).normal(-50 - 25 * np.log10(0.5 + gaps), 2)
        )

    places = np.repeat([[x, y] for x in range(0, 10, 2) for y in (0.5, 3.5)], 8, 0)
    between = np.random.default_rng(0).uniform([0, 0.5], [8, 3.5], (200, 2))
    near, far = (
        Localizer(effort="low").fit(survey(places, 1, origin)).evaluate(survey(between, 2, origin)).errors
        for origin in (0.0, 5e6)
    )
    assert near.mean() < 1.0
    np.testing.assert_allclose(far, near, atol=1e-3)
