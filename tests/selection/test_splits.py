from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csiloc import CsilocError, Survey
from csiloc.selection.splits import split_survey
from csiloc.settings import Settings, SplitSettings


def split(survey, **options):
    return split_survey(survey, SplitSettings(**options))


def stays_whole(unit, result):
    part = 4 * result.fold + result.part
    return all(len(set(part[unit == value])) == 1 for value in np.unique(unit))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(10, 60), st.integers(0, 99), st.booleans())
def test_a_split_keeps_runs_and_repeats_whole(count, seed, grouped):
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.arange(count).repeat(4))
    # Repeats straddle the millimetre lines that plain rounding would cut along.
    repeats = np.column_stack([unit * 0.1005, unit % 3 * 0.1005]) + rng.uniform(-3e-4, 3e-4, (len(unit), 2))
    position = rng.random((len(unit), 2)) if grouped else repeats
    result = split(
        Survey(rng.random((len(unit), 3)), position, group=unit if grouped else None), kind="holdout", promotion=0.05
    )
    assert stays_whole(unit, result)
    assert ("group" if grouped else "position") in result.description
    assert result.test.size and result.promotion.size
    assert len(set(result.part[result.fold == 0])) > 1


@pytest.mark.parametrize("kind", ["auto", "random", "position", "group"])
def test_samples_keep_their_side_as_the_survey_grows(noise_survey, kind):
    whole = noise_survey(3000, group=np.arange(3000) // 3)
    before, after = (split(survey, kind=kind, promotion=0.05) for survey in (whole.select(slice(2400)), whole))
    np.testing.assert_array_equal(before.test, after.test[after.test < 2400])
    # A new sample that falls on an old place may change its fold.
    assert (before.fold == after.fold[:2400]).mean() > (0.99 if kind == "position" else 0.9999)


def test_scattered_positions_are_said_to_measure_interpolation(noise_survey):
    assert "interpolation" in split(noise_survey(200)).description


def marks(count, packets, jitter, seed=0, spacing=0.5):
    rng, mark = np.random.default_rng(seed), np.arange(count).repeat(packets)
    position = spacing * np.column_stack(np.divmod(mark, 8)) + rng.normal(0, jitter, (len(mark), 2))
    return Survey(rng.random((len(mark), 3)), position), mark


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([0, 1e-4, 2e-3, 0.01, 0.03]), st.integers(13, 60), st.integers(2, 40), st.sampled_from([0.5, 20])
)
def test_places_are_found_at_any_small_jitter(jitter, count, packets, spacing):
    survey, mark = marks(count, packets, 2 * spacing * jitter, count, spacing)
    result = split(survey)
    assert len(np.unique(np.column_stack([mark, result.place]), axis=0)) == count == len(np.unique(result.place))
    assert stays_whole(mark, result)
    assert result.cross_validated and len(result.available) == len(survey)


def test_marks_in_rooms_far_apart_stay_marks():
    survey, mark = marks(64, 10, 2e-3)
    apart = replace(survey, position=survey.position + 30 * (survey.position.round(1) // 1))
    assert len(np.unique(split(apart).place)) == len(np.unique(mark))


def track(samples, step, seed=0):
    rng = np.random.default_rng(seed)
    heading = rng.normal(0, 0.1, samples).cumsum()
    walked = step * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(0)
    return Survey(rng.random((samples, 3)), np.abs(walked % 8 - 4))


@pytest.mark.parametrize("step", [3e-4, 0.01, 0.1])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_moving_track_is_held_out_in_stretches(step, shuffled):
    order = np.random.default_rng(0).permutation(6000) if shuffled else np.arange(6000)
    survey = replace(track(6000, step), time=np.arange(6000.0) if shuffled else None).select(order)
    result = split(survey)
    fold = result.fold[np.argsort(order)]
    assert "stretch" in result.description and len(np.unique(fold)) >= 4
    assert (fold[1:] != fold[:-1]).mean() < 0.08


@pytest.mark.parametrize("time", [np.where(np.arange(2000) % 9, np.arange(2000.0), np.nan), np.arange(2000.0) % 1000])
def test_missing_and_overlapping_times_do_not_break_up_a_track(time):
    survey = track(2000, 0.05)
    np.testing.assert_array_equal(split(replace(survey, time=time)).unit, split(survey).unit)


@pytest.mark.parametrize("packets", [1, 2])
def test_two_rounds_of_marks_are_no_track(packets):
    mark = np.tile(np.arange(60).repeat(packets), 2)
    survey = Survey(np.random.default_rng(0).random((len(mark), 3)), np.column_stack([0.5 * mark, 0 * mark]))
    assert stays_whole(mark, split(survey))


@pytest.mark.parametrize("jitter", [0, 2e-3])
def test_marks_in_two_rounds_stay_whole_beside_a_walk(jitter):
    (first, mark), (second, _) = marks(24, 10, jitter), marks(24, 10, jitter, seed=1)
    position = np.vstack([first.position, track(400, 0.05).position + 5, second.position])
    result = split(Survey(np.random.default_rng(0).random((880, 3)), position))
    assert (
        "stretch" in result.description
        and len(np.unique(np.c_[np.tile(mark, 2), result.fold[np.r_[:240, 640:880]]], axis=0)) == 24
    )


@pytest.mark.parametrize("count", [2, 3])
def test_too_few_marks_are_refused_though_their_labels_jitter(count):
    with pytest.raises(CsilocError, match=f"leaves {count} of those"):
        split(marks(count, 30, 2e-3)[0])


@pytest.mark.parametrize("kind", ["auto", "group"])
def test_a_file_that_was_saved_twice_is_not_scored_against_itself(noise_survey, kind):
    twice = noise_survey(120).select(np.tile(np.arange(120), 2))
    result = split(replace(twice, group=np.arange(240) // 20), kind=kind)
    assert len(np.unique(twice.ids[result.available])) == len(result.available)
    assert not np.isin(twice.ids[result.test], twice.ids[result.available]).any()
    assert np.isin(twice.ids, twice.ids[np.r_[result.available, result.test]]).all()


@pytest.mark.parametrize("group", [None, np.r_[np.arange(300), 300, 300, 301, 301]])
def test_a_small_environment_beside_a_large_one_is_cross_validated(noise_survey, group):
    survey = noise_survey(304, environment=["hall"] * 300 + ["closet"] * 4, group=group)
    result = split(survey, promotion=0.05)
    assert result.cross_validated and len(result.available) == 304 and len(set(result.fold[300:])) > 1


def test_groups_that_span_environments_give_each_several_folds(noise_survey):
    survey = noise_survey(48, environment=["a"] * 40 + ["b"] * 8, group=np.r_[np.arange(40) % 10, [0, 1] * 4])
    for seed in range(40):
        result = split(survey, seed=seed)
        assert stays_whole(survey.group, result) and len(set(result.fold[40:])) == 2 and 0 in result.fold[40:]


@pytest.mark.parametrize(
    ("recipe", "unit"), [("auto", "stretch"), ("slope-ensemble", "position"), ("cascade", "position")]
)
def test_the_papers_keep_their_protocol(recipe, unit):
    assert unit in split_survey(track(3000, 0.01), Settings(recipe=recipe).split).description


def test_stretches_keep_their_side_as_the_track_grows():
    whole = track(30_000, 0.1)
    before, after = (split(survey).fold < 0 for survey in (whole.select(slice(1000, 27_000)), whole))
    assert before.any() and (before == after[1000:27_000])[50:-50].all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["auto", "position"])
def test_a_revisit_moves_no_test_sample_into_training(seed, kind):
    rng = np.random.default_rng(seed)
    first = rng.permutation(marks(400, 2, 0)[0].position + rng.uniform(-0.1, 0.1, (400, 2)).repeat(2, 0))
    csi, position = rng.random((1600, 3)), np.vstack([first + rng.normal(0, 3e-4, first.shape), first])
    before, after = split(Survey(csi[800:], first), kind=kind), split(Survey(csi, position), kind=kind)
    assert before.test.size > 40 and np.isin(before.test + 800, after.test).all()
    assert after.test.size < 2.3 * before.test.size


def test_time_split_tests_on_nothing_older_than_what_trains():
    survey = replace(marks(100, 1, 0)[0].select(np.tile(np.arange(100).repeat(5), 2)), time=np.arange(1000.0))
    survey = replace(survey, csi=np.random.default_rng(0).random((1000, 3)))
    result = split(survey, kind="time", promotion=0.05)
    assert result.test.tolist() == list(range(900, 1000))
    assert result.available.max() < result.promotion.min() <= result.promotion.max() < 900


def test_two_groups_are_cross_validated_and_one_is_no_group(noise_survey):
    two = split(noise_survey(60, group=np.arange(60) % 2))
    assert two.cross_validated and stays_whole(np.arange(60) % 2, two) and len(set(two.fold)) == 2
    assert split(noise_survey(60, group=np.zeros(60))).unit_name == "position"


def test_time_split_tests_on_the_latest_and_validates_on_the_next(noise_survey):
    time = np.random.default_rng(0).permutation(400)
    result = split(noise_survey(400, time=time), kind="time")
    assert time[result.test].min() == 360
    assert time[result.fold == 0].min() > time[result.fold > 0].max()


def test_region_split_tests_inside_and_validates_on_blocks(noise_survey):
    survey = noise_survey(2000)
    result = split(survey, kind="region", region={"centre": (2, 2), "radius": 0.5})
    np.testing.assert_array_equal(result.test, np.flatnonzero(np.hypot(*(survey.position - 2).T) < 0.5))
    assert len(np.unique(result.unit)) < 100
    assert stays_whole(result.unit[result.available], split(survey.select(result.available), kind="region"))


def test_k_folds_test_each_sample_once(noise_survey):
    survey = noise_survey(90, group=np.arange(90) // 3)
    tested = [split(survey, kind="kfold", folds=5, fold=fold).test for fold in range(5)]
    np.testing.assert_array_equal(np.sort(np.concatenate(tested)), np.arange(90))


def test_published_indices_are_followed(noise_survey, tmp_path):
    np.savez(file := tmp_path / "s.npz", a_train=np.arange(50), a_test=np.arange(80, 100), b_train=[1], b_test=[1])
    result = split(noise_survey(100), kind="file", file=f"{file}:a")
    assert (result.available.tolist(), result.test.tolist()) == (list(range(50)), list(range(80, 100)))
    for source, samples, message in ((file, 100, "a_train"), (f"{file}:b", 100, "both"), (f"{file}:a", 90, "0 to 89")):
        with pytest.raises(CsilocError, match=message):
            split(noise_survey(samples), kind="file", file=str(source))


def test_every_environment_is_tested_and_validated(noise_survey):
    environment = np.repeat(["a", "b", "c"], 12)
    result = split(noise_survey(36, environment=environment), kind="holdout")
    assert set(environment[result.test]) == set(environment[result.fold == 0]) == {"a", "b", "c"}


def test_a_recording_on_both_sides_is_reported(noise_survey):
    survey = noise_survey(300)
    copied = Survey(
        np.vstack([survey.csi, survey.csi]), np.vstack([survey.position, survey.position + 1]), group=np.arange(600)
    )
    assert "copies of training samples" in split(copied).description


@pytest.mark.parametrize(
    ("columns", "kind", "message"),
    [({}, "group", "has none"), ({}, "time", "`time`"), ({"group": np.zeros(50)}, "group", "one group")],
)
def test_impossible_splits_name_the_cause(noise_survey, columns, kind, message):
    with pytest.raises(CsilocError, match=message):
        split(noise_survey(50, **columns), kind=kind)


def test_silent_samples_are_not_learned_from(noise_survey):
    survey = noise_survey(100)
    survey.csi[::4] = 0
    result = split(survey, kind="none")
    assert (result.available % 4).all()
    assert "25 samples are all zeros" in result.description


@pytest.mark.parametrize("jitter", [2e-3, 5e-3, 0.02])
def test_jittering_marks_beside_a_walk_stay_whole(jitter):
    (standing, mark), walking = marks(24, 20, jitter), track(3000, 0.01)
    both = Survey(np.vstack([standing.csi, walking.csi]), np.vstack([standing.position, walking.position]))
    result = split(both)
    assert "stretch" in result.description
    assert all(len(set(result.unit[: len(mark)][mark == each])) == 1 for each in range(24))


def scanned(position):
    return Survey(None, position, rssi=np.random.default_rng(0).normal(-60, 5, (len(position), 4)))


def test_rounds_of_scanned_marks_are_held_out_by_mark():
    fold = split(scanned(np.tile(np.column_stack([np.arange(60.0), np.zeros(60)]), (5, 1)))).fold
    assert (fold.reshape(5, 60) == fold[:60]).all()


def test_a_grid_that_is_surveyed_row_by_row_is_not_called_a_track(noise_survey):
    grid = np.mgrid[:25, :25].reshape(2, -1).T * 0.1
    assert split(scanned(grid)).unit_name == "position"
    assert "by run of grid points" in split(noise_survey(len(grid), position=grid)).description


@pytest.mark.parametrize("rounding", [0.1, 0.25])
def test_a_walk_whose_labels_are_rounded_is_still_a_track(rounding):
    position = rounding * np.round(10 * track(2000, 0.1).position / rounding)
    assert split(scanned(position)).unit_name == "stretch of track"


def test_a_slow_robot_whose_labels_are_rounded_is_no_grid():
    survey = track(6000, 0.01)
    assert split(replace(survey, position=survey.position.round(2))).unit_name == "stretch of track"
