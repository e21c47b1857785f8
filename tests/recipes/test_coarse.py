from dataclasses import replace

import numpy as np
import pytest

import csiloc
from csiloc import Localizer, Survey
from csiloc.inference.model import positions

GRID = np.stack(np.meshgrid(np.arange(6.0), np.arange(6.0)), -1).reshape(-1, 2)
CORNERS = np.array([[-1.0, -1], [6, -1], [2.5, 6.5]])
BETWEEN = np.random.default_rng(1).uniform(0, 5, (80, 2))


def measure(places, packets=10, day=0, antennas=2, change=0.0):
    """Three arrays. Each place has its own fading, of which `change` is new each day, and path loss sets the level."""
    rng, shape = np.random.default_rng(day), (len(CORNERS), antennas, 6, 2)
    taps = np.array([np.random.default_rng((1000 * place).astype(int)).normal(size=shape) for place in places])
    taps = (np.sqrt(1 - change) * taps + np.sqrt(change) * rng.normal(size=taps.shape)) @ [1, 1j]
    csi = taps @ np.exp(-2j * np.pi * np.outer(np.arange(6), np.arange(24)) / 40)
    csi = (csi / np.linalg.norm(places[:, None] - CORNERS, axis=-1)[..., None, None] ** 1.5).repeat(packets, 0)
    csi = (csi + 0.01 * rng.normal(size=csi.shape)) * np.exp(7j * rng.random((len(csi), len(CORNERS), 1, 1)))
    burst = np.arange(len(csi)) // packets + 1000 * day
    return Survey(csi.astype(np.complex64), places.repeat(packets, 0), burst=burst)


def on_days(places, days, **options):
    """The second antenna locks half a turn off on some visits."""
    surveys = [measure(places, 4, day, **options) for day in days]
    csi, burst = (np.concatenate(each) for each in zip(*((s.channels(), s.burst) for s in surveys), strict=True))
    csi[:, :, 1] *= np.random.default_rng(0).choice(np.float32([-1, 1]), burst.max() + 1)[burst, None, None]
    return Survey(csi, np.vstack([each.position for each in surveys]), group=burst // 1000, burst=burst)


def error(model, survey, **options):
    return model.evaluate(survey, **options).metrics["mean_error_m"]


def guess(survey):
    return np.linalg.norm(survey.position - survey.position.mean(0), axis=1).mean()


@pytest.fixture(scope="module")
def model():
    return Localizer().fit(measure(GRID))


def test_it_locates_between_the_surveyed_places_with_an_honest_radius(model):
    metrics = model.evaluate(survey := measure(BETWEEN, 2, 1)).metrics
    assert metrics["mean_error_m"] < 0.5 * guess(survey)
    assert 0.82 <= metrics["radius_coverage"] <= 0.99


def test_surveyed_places_are_recognized_on_another_day_and_at_another_gain(model):
    survey = measure(GRID, 2, 1, change=0.05)
    assert error(model, survey) < 0.02
    assert error(model, replace(survey, csi=2 * survey.channels())) < 0.04


def test_a_lost_array_widens_the_radius(model):
    survey = measure(BETWEEN, 1, 1)
    whole, thinned = (
        model.evaluate(each).metrics
        for each in (survey, replace(survey, csi=survey.channels() * np.float32([1, 0, 1])[:, None, None]))
    )
    assert thinned["median_radius_m"] > whole["median_radius_m"]
    assert thinned["mean_error_m"] < 0.7 * guess(survey)


def test_neither_the_origin_nor_saving_changes_an_answer(model, tmp_path):
    survey, new, origin = measure(GRID), measure(BETWEEN, 1, 1), np.array([5e5, 5.4e6])
    Localizer().fit(replace(survey, position=survey.position + origin)).save(tmp_path / "model")
    moved = positions(csiloc.load(tmp_path / "model").predict(new)) - origin
    np.testing.assert_allclose(moved, positions(model.predict(new)), atol=1e-3)


def test_places_surveyed_on_many_days_are_hit_and_keep_a_radius():
    model = Localizer().fit(on_days(GRID[::5], range(8), change=0.3))
    later = on_days(GRID[::5], range(8, 14), change=0.5)
    for per in ("sample", "burst"):
        evaluation = model.evaluate(later, per=per)
        assert evaluation.metrics["median_error_m"] < 1e-3
        assert evaluation.metrics["radius_coverage"] >= 0.9
        assert evaluation.metrics["median_radius_m"] > 0.01


def test_a_logged_signal_strength_restores_the_level_and_may_be_absent_later():
    def with_gain_control(survey):
        level = np.sqrt(np.square(np.abs(survey.channels())).mean((2, 3), keepdims=True))
        return replace(survey, csi=np.abs(survey.channels()) / level, rssi=20 * np.log10(level[..., 0, 0]) - 50)

    train, new, again = (
        with_gain_control(measure(*each, antennas=1)) for each in ((GRID,), (BETWEEN, 1), (GRID, 1, 1))
    )
    model = Localizer().fit(train)
    assert error(model, new) < 0.7 * error(Localizer().fit(replace(train, rssi=None)), new)
    assert error(model, replace(again, rssi=None)) < 0.2


def test_the_arrays_that_heard_a_packet_tell_the_place():
    def nearest_array_alone(survey):
        heard = np.linalg.norm(survey.position[:, None] - CORNERS, axis=-1).argmin(1)[:, None] == range(3)
        return replace(survey, csi=survey.channels() * heard[..., None, None], valid=heard)

    new = nearest_array_alone(measure(BETWEEN, 1, 1))
    assert error(Localizer().fit(nearest_array_alone(measure(GRID))), new) < 0.7 * guess(new)


@pytest.mark.parametrize(("places", "packets"), [(5, 10), (12, 1)])
def test_tiny_surveys_recognize_their_places(places, packets):
    chosen = GRID[np.random.default_rng(0).permutation(36)[:places]]
    assert error(Localizer().fit(measure(chosen, packets)), measure(chosen, 2, 1, change=0.05)) < 0.02


@pytest.mark.parametrize("with_positions", [True, False])
def test_zones_are_classified(with_positions):
    def zoned(survey):
        zone = np.where(survey.position[:, 0] < 2.5, "west", "east")
        return replace(survey, zone=zone, position=survey.position if with_positions else None)

    model = Localizer().fit(zoned(measure(GRID)))
    assert model.evaluate(zoned(measure(GRID, 1, 1, change=0.05))).metrics["zone_accuracy"] == 1
    inside = BETWEEN[np.abs(BETWEEN[:, 0] - 2.5) > 1]
    assert model.evaluate(zoned(measure(inside, 1, 1))).metrics["zone_accuracy"] > (0.9 if with_positions else 0.7)
