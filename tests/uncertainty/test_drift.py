"""`Localizer.check`, leaving arrays out and calibrating again, on rooms that were changed in a known way."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import csiloc
from csiloc import CsilocError, Localizer, Survey
from csiloc.simulation import Simulation, simulate
from csiloc.uncertainty.drift.reference import floor_cells

NAMES = ["desk", "door", "window"]
RELEASED = Path(__file__).parents[1] / "persistence/stored/v1"


def channels(seed, samples=1500, rooms=(0, 1, 2), gains=(1, 1, 1), corner=(0, 0), side=1.0):
    """Three links on a square metre. `rooms` seeds each one's paths, so another number is a link that has moved."""
    rng = np.random.default_rng(seed)
    position, links = corner + side * rng.random((samples, 2)), []
    for room, gain in zip(rooms, gains, strict=True):
        paths = np.random.default_rng(room)
        wave, antennas, delay = paths.normal(0, 5, (2, 8)), paths.random((8, 2, 1)), paths.normal(0, 4, (8, 1, 1))
        response = np.exp(1j * (2 * np.pi * antennas + delay * np.linspace(0, 1, 12)))
        link = np.tensordot(np.exp(1j * position @ wave), response, 1)
        links.append(gain * (link + rng.normal(0, 0.05, link.shape)))
    return Survey(np.stack(links, 1).astype(np.complex64), position, array_names=NAMES)


@pytest.fixture(scope="module")
def links():
    return Localizer("knn").fit(channels(0))


@pytest.fixture(scope="module")
def building():
    return Localizer("knn").fit(simulate(Simulation(preset="floors")))


@pytest.fixture(scope="module")
def scans():
    return simulate(Simulation(preset="walks", track_seed=1, samples=360))


def kinds(result):
    return {change["array"]: change["kind"] for change in result.changes}


@pytest.mark.parametrize(
    ("corner", "side"), [((0, 0), 1), ((0, 0), 0.4), ((0.6, 0.6), 0.4), ((0.3, 0.7), 0), ((0.8, 0.1), 0)]
)
def test_an_unchanged_room_raises_no_alarm_on_any_part_or_spot(links, corner, side):
    result = links.check(replace(channels(1, 100, corner=corner, side=side), position=None))
    assert not result.changed and result.changed_arrays == [] and result.score < 1 and result.evaluation is None
    assert ("one or two spots" in str(result)) == (side == 0)


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"rooms": (0, 7, 2)}, {"door": "moved"}),
        ({"rooms": (8, 7, 2)}, {"desk": "moved", "door": "moved"}),
        ({"rooms": (8, 7, 9)}, dict.fromkeys(NAMES, "moved")),
        ({"gains": (1, 1, 0)}, {"window": "dead"}),
        ({"gains": (0, 0, 0)}, dict.fromkeys(NAMES, "dead")),
        ({"gains": (0.5, 1, 1)}, {"desk": "gain"}),
        ({"gains": (2, 1, 0), "rooms": (0, 7, 2)}, {"desk": "gain", "door": "moved", "window": "dead"}),
        ({"gains": (1, 0, 1), "side": 0}, {"door": "dead"}),
    ],
)
def test_the_changed_arrays_are_named_with_what_happened(links, change, found):
    result = links.check(channels(1, 200, **change))
    assert result.changed and kinds(result) == found and result.changed_arrays == list(found)
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_gain_is_measured_and_unnamed_arrays_go_by_index():
    model = Localizer("knn").fit(replace(channels(0, 600), array_names=None))
    [change] = model.check(channels(1, 200, gains=(1, 1, 0.5)).csi).changes
    assert change == {"array": 2, "kind": "gain", "gain_db": pytest.approx(-6, abs=0.5)}


def test_leaving_out_a_moved_array_restores_the_error_everywhere(auto_links, tmp_path):
    moved, without = channels(1, 200, rooms=(0, 7, 2)), auto_links.without("door")
    with_it, without_it = (each.evaluate(moved).metrics["mean_error_m"] for each in (auto_links, without))
    assert without_it < 0.9 * with_it and not without.check(moved).changed
    without.save(tmp_path / "model")
    sound = replace(channels(1, 200), time=np.arange(200.0))
    for way in ("predict", "track"):
        first, second = (getattr(each, way) for each in (csiloc.load(tmp_path / "model"), auto_links.without(1)))
        pd.testing.assert_frame_equal(first(replace(moved, time=sound.time)), second(sound))


@pytest.fixture(scope="module")
def auto_links():
    return Localizer(effort="low").fit(channels(0, 280))


@pytest.mark.parametrize(("arrays", "words"), [(["roof"], "no array 'roof'.*desk"), ([3], "0 to 2"), (NAMES, "every")])
def test_leaving_out_what_cannot_be_is_refused(links, arrays, words):
    with pytest.raises(CsilocError, match=words):
        links.without(*arrays)


def changed_scans(scans, change):
    rssi = scans.rssi.copy()
    strongest = np.isfinite(rssi).sum(0).argmax()
    rssi[:, strongest] = change(rssi[:, strongest])
    return replace(scans, rssi=rssi), str(scans.array_names[strongest])


def test_scans_of_another_day_floor_or_phone_raise_no_alarm(building, scans):
    parts = [scans, scans.select(scans.zone == "floor 1"), scans.select(scans.group == scans.group[0])]
    for part in (*parts, scans.select(np.zeros(10, int)), replace(scans, rssi=scans.rssi - 5)):
        assert not building.check(part).changed
    shifted = building.check(replace(scans, rssi=scans.rssi + 20))
    assert shifted.changed and "far stronger" in shifted.verdict and not shifted.changed_arrays


@pytest.mark.parametrize(
    ("kind", "change"),
    [("dead", lambda x: x * np.nan), ("gain", lambda x: x + 12), ("moved", lambda x: 2 * np.nanmean(x) - x)],
)
def test_an_access_point_is_named(building, scans, kind, change):
    changed, name = changed_scans(scans, change)
    assert kinds(building.check(changed)) == {name: kind}


def test_an_access_point_that_is_left_out_does_not_count_as_far_away(building, scans):
    dead, name = changed_scans(scans, lambda x: x * np.nan)
    errors = [each.evaluate(dead).metrics["mean_error_m"] for each in (building, building.without(name))]
    assert errors[1] < errors[0] and errors[1] < 1.1 * building.evaluate(scans).metrics["mean_error_m"]


def test_zones_alone_are_checked_and_have_no_radius(scans):
    model = Localizer("knn").fit(replace(simulate(Simulation(preset="floors")), position=None))
    result, (dead, name) = model.check(scans), changed_scans(scans, lambda x: x * np.nan)
    assert not result.changed and "the zone accuracy is" in str(result)
    assert model.check(dead).changed_arrays == [name]
    with pytest.raises(CsilocError, match="no radius"):
        model.recalibrated(scans)


def test_a_few_labelled_points_give_the_error_and_an_honest_radius(links):
    data, later = channels(1, 200, rooms=(0, 7, 2)), channels(2, 500, rooms=(0, 7, 2))
    data.position[80:] = np.nan
    result = links.check(data)
    assert result.evaluation["mean_error_m"] == links.evaluate(data.select(slice(80))).metrics["mean_error_m"]
    assert "calibrated again" in str(result) and "in validation" in str(result)
    before = links.evaluate(later).metrics["radius_coverage"]
    after = links.recalibrated(data).evaluate(later).metrics["radius_coverage"]
    assert before < 0.7 and 0.82 < after < 0.99 and links.evaluate(later).metrics["radius_coverage"] == before


@pytest.mark.parametrize(
    ("data", "words"),
    [(channels(0), "needs new ones"), (channels(1, 20, side=0), "3 places"), (Survey(channels(1, 9).csi), "positions")],
)
def test_calibrating_on_too_little_is_refused(links, data, words):
    with pytest.raises(CsilocError, match=words):
        links.recalibrated(data)


def test_a_released_model_does_what_it_can_and_says_so():
    model, survey = csiloc.load(RELEASED / "auto"), csiloc.read(RELEASED / "auto/survey")
    same, noise = model.check(survey), model.check(np.random.default_rng(0).normal(size=survey.shape) + 0j)
    assert not same.changed and noise.changed and "train it again" in str(same)


def test_without_a_reference_a_dead_array_is_still_named(links):
    released = Localizer.of(replace(links.model, reference=None))
    assert released.check(channels(1, 50, gains=(1, 0, 1))).changed_arrays == ["door"]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=40))
def test_few_places_get_a_cell_each(points):
    cells = floor_cells(np.array(points, float))
    assert len(set(zip(points, cells, strict=True))) == len(set(points)) and len(set(cells)) >= min(len(set(points)), 8)
