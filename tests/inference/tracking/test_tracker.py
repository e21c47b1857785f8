import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import csiloc
from csiloc import CsilocError, Localizer
from csiloc.inference.tracking import paths
from csiloc.inference.tracking.tracker import Devices
from csiloc.simulation import Simulation, simulate

RELEASED = Path(__file__).parents[2] / "persistence/stored/v1"


def errors(table, survey):
    return np.linalg.norm(table[["x", "y"]].to_numpy() - survey.position, axis=1)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(table), expected.reset_index(drop=True), check_dtype=False, atol=1e-4)


def test_tracking_removes_jumps_and_smoothing_does_better_still(walked, drive):
    survey = drive(400)
    single, live, smooth = (walked.evaluate(survey, tracking=way).errors.mean() for way in (None, "live", "smooth"))
    assert smooth < live < 0.03 < 0.3 < single
    assert list(walked.track(survey)) == list(walked.predict(survey))


@pytest.mark.parametrize("way", ["live", "smooth"])
def test_the_radius_is_the_tracks_own(walked, drive, join, way):
    survey = join([drive(150, start=n, seed=n, wrong=0.1, group=np.full(150, n)) for n in range(8)])
    tracked, single = walked.evaluate(survey, tracking=way).metrics, walked.evaluate(survey).metrics
    assert 0.84 < tracked["radius_coverage"] < 0.98
    assert tracked["median_radius_m"] < single["median_radius_m"] / 3
    assert tracked["reliable_share"] > 0.9


@pytest.mark.parametrize("pace", [0, 3, -1, np.repeat([1, 0, 3, 0, -2], 40)], ids=["still", "fast", "back", "all"])
def test_it_keeps_up_with_other_speeds_than_the_surveys(walked, drive, pace):
    survey = drive(pace=pace)
    assert errors(walked.track(survey), survey)[10:].mean() < 0.04


def test_steps_batches_and_blocks_give_the_rows_of_track(walked, drive, monkeypatch):
    survey = drive(90)
    expected, smoothed, tracker = walked.track(survey), walked.track(survey, smooth=True), walked.tracker()
    assert_same([tracker.update(*sample) for sample in zip(survey.channels(), survey.time, strict=True)], expected)
    devices = Devices(walked.model)
    parts = [pd.DataFrame(devices.track(survey.select(rows))) for rows in np.split(np.arange(90), [1, 8, 50])]
    assert_same(pd.concat(parts, ignore_index=True), expected)
    monkeypatch.setattr(paths, "ROWS_AT_ONCE", 16)
    assert_same(walked.track(survey), expected)
    assert_same(walked.track(survey, smooth=True), smoothed)


@pytest.mark.parametrize("smooth", [False, True])
def test_each_group_is_a_device_however_their_rows_mix(walked, drive, join, smooth):
    alone = [drive(n, start=n, seed=n, group=np.full(n, f"device {n}")) for n in (60, 1, 35)]
    mixed = (together := join(alone)).select(np.argsort(together.time, kind="stable"))
    table = walked.track(mixed, smooth)
    for survey in alone:
        assert_same(table[mixed.group == survey.group[0]].reset_index(drop=True), walked.track(survey, smooth))


UNTIDY = {
    "missing": lambda time, rng: None,
    "some missing": lambda time, rng: np.where(rng.random(len(time)) < 0.3, np.nan, time),
    "infinite": lambda time, rng: np.where(rng.random(len(time)) < 0.1, np.inf, time),
    "whole seconds": lambda time, rng: np.floor(time),
    "all the same": lambda time, rng: 0 * time,
    "swapped": lambda time, rng: time + rng.normal(0, 0.04, len(time)),
    "clock reset": lambda time, rng: time % 6,
    "since 1970": lambda time, rng: time + 1.7e9,
}


@pytest.mark.parametrize("kind", UNTIDY)
@pytest.mark.parametrize("smooth", [False, True])
def test_untidy_times_cost_little(walked, drive, kind, smooth):
    survey = drive()
    table = walked.track(replace(survey, time=UNTIDY[kind](survey.time, np.random.default_rng(0))), smooth)
    assert errors(table, survey)[10:].mean() < 0.06


@pytest.mark.parametrize("gap", [0, 30, 1e7])
def test_a_device_that_is_carried_off_is_found_again(walked, drive, join, gap):
    survey = join([drive(100), drive(100, start=4, seed=2)], time=np.arange(200) / 20 + np.repeat([0, gap], 100))
    assert errors(walked.track(survey), survey)[120:].max() < 0.1
    assert (errors(walked.track(survey, smooth=True), survey) > 0.1).sum() <= 5


def test_samples_that_are_no_walk_do_about_as_well_as_alone(walked, drive):
    survey = drive(400, wrong=0)
    shuffled = replace(survey.select(np.random.default_rng(0).permutation(400)), time=survey.time)
    table = walked.track(shuffled)
    assert errors(table, shuffled).mean() < errors(walked.predict(shuffled), shuffled).mean() + 0.15
    assert (errors(table, shuffled) <= table["radius"]).mean() > 0.8


def test_the_track_coasts_through_unusable_packets(walked, drive):
    survey, blank = drive(wrong=0), np.r_[:3, 100:115]
    survey.csi[blank[::2]], survey.csi[blank[1::2]] = 0, np.nan
    table = walked.track(survey)
    assert table[["x", "y", "radius"]][:3].isna().all(axis=None)
    assert errors(table, survey)[100:115].max() < 0.1
    assert table["radius"][114] > 2 * table["radius"][99]
    assert not table["reliable"][blank].any()
    assert errors(walked.track(survey, smooth=True), survey)[100:115].max() < 0.03
    nothing = replace(survey, csi=0 * survey.csi)
    assert walked.track(nothing, smooth=True)["x"].isna().all()


def test_packets_from_elsewhere_are_unreliable(walked, drive):
    survey = drive()
    survey.csi[100:] = np.random.default_rng(0).uniform(1, 3, survey.csi[100:].shape)
    reliable = walked.track(survey)["reliable"]
    assert reliable[20:100].mean() > 0.9
    assert not reliable[135:].any()


def test_a_greatest_speed_steadies_a_slow_device(walked, drive):
    survey = drive(pace=0.03, start=2)
    free, limited = (walked.track(survey, max_speed=most)[["x", "y"]][20:].diff().abs().mean() for most in (None, 0.02))
    assert limited.sum() < free.sum()


def test_bad_requests_are_refused(walked, drive):
    survey = drive(5)
    for speed in (0, -1, np.nan, "fast"):
        with pytest.raises(CsilocError, match="max_speed"):
            walked.tracker(speed)
    with pytest.raises(CsilocError, match="one sample"):
        walked.tracker().update(survey)
    with pytest.raises(CsilocError, match="seconds"):
        walked.tracker().update(survey.channels()[0], "noon")
    with pytest.raises(CsilocError, match="'live' or 'smooth'"):
        walked.evaluate(survey, tracking="kalman")
    with pytest.raises(CsilocError, match="per burst"):
        walked.evaluate(survey, per="burst", tracking="live")


def test_memory_stays_flat_and_silent_devices_are_forgotten(walked, drive):
    survey, devices, used = drive(100), Devices(walked.model, most=3), []
    tracemalloc.start()
    for batch in range(12):
        devices.track(replace(survey, time=survey.time + 5 * batch, group=np.repeat([-1, batch], 50)))
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(devices) == 3
    assert used[-1] - used[4] < 20_000


def test_a_saved_model_tracks_alike_with_numpy_alone(walked, drive, tmp_path):
    survey = drive(30)
    walked.save(tmp_path)
    assert_same(csiloc.load(tmp_path).track(survey), walked.track(survey))
    code = (
        f"import sys, numpy, csiloc; csiloc.load({str(tmp_path)!r}).tracker().update(numpy.ones((6, 8)), 0);"
        "assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("case", ["auto", "auto-rooms", "cascade", "slope-ensemble"])
def test_a_released_model_settles_where_it_locates_a_standing_device(case):
    model, survey = csiloc.load(RELEASED / case), csiloc.read(RELEASED / case / "survey")
    single = model.predict(survey).dropna().head(3)
    standing = replace(survey.select(single.index.to_numpy().repeat(20)), group=single.index.to_numpy().repeat(20))
    for smooth in (False, True):
        last = model.track(standing, smooth)[19::20]
        assert (np.linalg.norm(last[["x", "y"]].to_numpy() - single[["x", "y"]], axis=1) < single["radius"]).all()
        assert list(last.get("environment", [])) == list(single.get("environment", []))


def test_each_environment_has_its_own_track(drive, join):
    def room(name, **settings):
        survey = drive(120, wrong=0, **settings)
        other = {"csi": survey.csi[:, ::-1] ** 2, "position": survey.position + 50} if name == "hall" else {}
        return replace(survey, environment=np.full(120, name), **other)

    walks = [room(name, start=1.3 * n, seed=n, group=np.full(120, n)) for name in ("hall", "lab") for n in range(10)]
    model = Localizer("knn").fit(join(walks))
    survey = join([room("lab", seed=50), room("hall", seed=51)], time=np.arange(240) / 20)
    survey.csi[[30, 60]] = survey.csi[200]
    assert list(model.predict(survey)["environment"][[30, 60]]) == ["hall", "hall"]
    for smooth, late in ((False, 12), (True, 1)):
        table = model.track(survey, smooth)
        wrong = np.flatnonzero((table["environment"] != survey.environment) | (errors(table, survey) > 0.1))
        assert set(wrong) <= set(range(119, 120 + late))


@pytest.mark.parametrize("positions", [True, False])
def test_zones_are_tracked_with_and_without_positions(surveyed, drive, positions):
    def zoned(survey):
        zone = np.where(survey.position[:, 1] > 0, "north", "south")
        return replace(survey, zone=zone, position=survey.position if positions else None)

    model, survey = Localizer("knn").fit(zoned(surveyed)), zoned(drive(400, start=1))
    single, live, smooth = (model.evaluate(survey, tracking=way).metrics for way in (None, "live", "smooth"))
    assert single["zone_accuracy"] + 0.05 < live["zone_accuracy"] <= smooth["zone_accuracy"]
    assert smooth["zone_accuracy"] > 0.96
    assert ("mean_error_m" in live) == positions


def test_scans_surveyed_standing_still_follow_a_walk():
    model = Localizer("knn").fit(simulate(Simulation(preset="floors")))
    walks = simulate(Simulation(preset="walks", track_seed=1))
    single, live, smooth = (model.evaluate(walks, tracking=way).metrics for way in (None, "live", "smooth"))
    assert smooth["mean_error_m"] < live["mean_error_m"] < 0.9 * single["mean_error_m"]
    assert live["zone_accuracy"] >= single["zone_accuracy"]
    assert min(live["radius_coverage"], smooth["radius_coverage"]) > 0.8
