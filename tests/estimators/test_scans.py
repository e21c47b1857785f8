import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from csiloc.estimators.base import Context, distance
from csiloc.estimators.scans.matcher import ScanMatcher
from csiloc.estimators.scans.network import ScanNetwork
from csiloc.estimators.scans.radio_map import RadioMap
from csiloc.estimators.scans.readings import perturbed
from csiloc.estimators.scans.storeys import Cells, radio_coordinates
from csiloc.features.levels import Levels

LOCATORS = [RadioMap(), ScanMatcher(500), ScanNetwork(64, 300)]
GRID = np.stack(np.meshgrid(np.arange(0, 30, 3.0), np.arange(0, 21, 3.0)), 2).reshape(-1, 2)


def scans(position, seed, building=0):
    """Path loss from 30 access points with 3 dB of noise, in dBm."""
    sources = np.random.default_rng(building).uniform(-5, [32, 23], (30, 2))
    rssi = np.random.default_rng(seed).normal(-40 - 35 * np.log10(1 + cdist(position, sources)), 3).round()
    return np.where(rssi > -85, rssi, np.nan)


def blocks(rssi):
    return [Levels().transform(rssi)]


@pytest.fixture(scope="module", params=LOCATORS, ids=lambda each: type(each).__name__)
def fitted(request):
    position, place = np.repeat(GRID, 3, 0), np.arange(3 * len(GRID)) // 3
    return request.param.clone().fit(blocks(scans(position, 0)), position, Context(place, place))


@pytest.fixture(scope="module")
def between():
    position = np.random.default_rng(1).uniform(0, [27, 18], (200, 2))
    return scans(position, 2), position


def test_locates_between_the_surveyed_places_with_candidates_as_wide_as_its_error(fitted, between):
    rssi, true = between
    prediction = fitted.predict(blocks(rssi))
    error = distance(prediction.estimate, true).mean()
    assert error < 1.6
    assert 0.6 * error < prediction.spread(prediction.estimate).mean() < 3 * error
    np.testing.assert_allclose(prediction.weights.sum(1), 1, rtol=1e-4)
    assert (prediction.uncertainty > 0).all()


def test_another_phone_and_lost_access_points_cost_little(fitted, between):
    rssi, true = between
    changed = np.where(np.arange(30) % 5 == 0, np.nan, rssi - 5)
    before, after = (distance(fitted.predict(blocks(each)).estimate, true).mean() for each in (rssi, changed))
    assert after < 1.7 * before


def test_a_scan_gets_the_same_answer_alone_as_among_others(fitted, between):
    rssi = between[0][:40].copy()
    rssi[3], rssi[4, 1:] = np.nan, np.nan
    together = fitted.predict(blocks(rssi)).estimate
    alone = np.vstack([fitted.predict(blocks(scan[None])).estimate for scan in rssi])
    np.testing.assert_allclose(alone, together, atol=1e-2, equal_nan=False)


def test_one_moved_access_point_does_not_drag_the_map_along(between):
    rssi, true = between
    radio_map = RadioMap().fit(blocks(scans(GRID, 0)), GRID)
    moved = np.where(np.arange(30) == 0, -35, rssi)
    before, after = (distance(radio_map.predict(blocks(each)).estimate, true).mean() for each in (rssi, moved))
    assert after < 1.2 * before


def test_the_map_keeps_floors_apart_that_share_their_coordinates(between):
    def floor(position, seed, number):
        return np.hstack([scans(position, seed, each) - 15 * (each != number) for each in range(2)])

    rssi, position = np.vstack([floor(GRID, 0, 0), floor(GRID, 1, 1)]), np.vstack([GRID, GRID])
    place, zone = np.tile(np.arange(len(GRID)), 2), np.repeat([0, 1], len(GRID))
    errors = [
        distance(
            RadioMap().fit(blocks(rssi), position, context).predict(blocks(floor(between[1], 2, 0))).estimate,
            between[1],
        )
        for context in (Context(place, place, zone), Context(place, place))
    ]
    assert errors[0].mean() < 0.9 * errors[1].mean()


def test_rooms_side_by_side_share_a_storey_and_floors_do_not():
    assert not radio_coordinates(GRID, (GRID[:, 0] // 6).astype(int))[:, 2].any()
    assert not radio_coordinates(GRID, np.arange(len(GRID)))[:, 2].any()
    shifted = np.vstack([GRID, GRID + 1])
    assert np.ptp(radio_coordinates(shifted, np.repeat([0, 1], len(GRID)))[:, 2]) > np.ptp(GRID)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 400), st.integers(10, 60), st.sampled_from([2, 3]))
def test_cells_stay_within_their_limit_and_hold_every_sample(samples, most, axes):
    position = np.random.default_rng(samples).uniform(0, 20, (samples, axes))
    cells = Cells.of(position, None, most)
    assert len(cells) <= most and len(np.unique(cells.number)) == len(cells)
    np.testing.assert_allclose(cells.position[cells.number].mean(0), position.mean(0))


def test_the_matchers_neighbours_are_those_of_the_sorensen_distance(between):
    matcher = ScanMatcher(64).fit(blocks(scans(GRID, 0)), GRID)
    asked = matcher.reception_.strengths(blocks(between[0])[0]).round().astype(np.uint8)
    _, gaps, _ = matcher._compared(asked)
    expected = np.sort(cdist(asked, matcher.scans_.T, "braycurtis"))[:, : gaps.shape[1]]
    np.testing.assert_allclose(gaps - gaps[:, :1], expected - expected[:, :1], atol=1e-4)


@pytest.mark.parametrize("days", [1, 5])
def test_only_revisits_learn_from_a_scans_own_place_or_day_however_few_there_are(monkeypatch, days):
    monkeypatch.setattr("csiloc.estimators.scans.matcher.REVISIT_SHARE", 0)
    # Each scan's height tells its day, without moving it far from the others of its place.
    place, day = np.repeat(np.arange(6), 5), np.arange(30) % days
    position, taught = np.column_stack([GRID[place], 1e-3 * day]), {}
    monkeypatch.setattr(ScanMatcher, "_learned", lambda _, __, found, true, rng: taught.update(found=found, true=true))
    ScanMatcher(64).fit(blocks(scans(GRID[place], 0)), position, Context(place, day if days > 1 else place))
    offsets = taught["found"] - taught["true"][:, None]
    assert offsets.shape == (64, 30, 3) and offsets[..., :2].any(2).all()
    assert offsets[..., 2].all() == (days > 1)


def test_the_matcher_recognizes_a_surveyed_place_where_neighbours_tell_nothing():
    rng, place = np.random.default_rng(0), np.arange(4 * len(GRID)) // 4
    levels = rng.uniform(-90, -40, (len(GRID), 6))
    matcher = ScanMatcher(700).fit(blocks(rng.normal(levels[place], 0.3)), GRID[place], Context(place, place))
    assert distance(matcher.predict(blocks(rng.normal(levels, 0.3))).estimate, GRID).mean() < 1


def test_the_map_does_not_put_a_scan_that_was_cut_short_where_least_is_heard(between):
    (rssi, true), floor = between, np.vstack([GRID, [[90, 90], [90, 93]]])
    radio_map = RadioMap().fit(blocks(np.hstack([scans(floor, 0, building) for building in range(3)])), floor)
    strongest = np.pad(
        np.where(rssi == np.nanmax(rssi, 1, keepdims=True), rssi, np.nan), ((0, 0), (0, 60)), constant_values=np.nan
    )
    assert distance(radio_map.predict(blocks(strongest)).estimate, true).mean() < 5


def test_perturbations_invent_no_reading_and_vanish_with_their_severity():
    rng = np.random.default_rng(0)
    strengths = (rng.integers(1, 50, (50, 20)) * (rng.random((50, 20)) < 0.5)).astype("f4")
    changed = perturbed(strengths, rng)
    assert not changed[strengths == 0].any() and 0.5 < (changed > 0).sum() / (strengths > 0).sum() < 0.9
    np.testing.assert_array_equal(perturbed(strengths, rng, 0.0), strengths)
