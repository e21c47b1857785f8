import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csiloc import CsilocError, Survey
from csiloc.reporting.metrics import intervals, summarize
from csiloc.selection.splits import split_survey
from csiloc.settings import SplitSettings


def split(survey, **options):
    return split_survey(survey, SplitSettings(**options))


def stays_whole(unit, result):
    part = 2 * result.fold + result.calibrates
    return all(len(set(part[unit == value])) == 1 for value in np.unique(unit))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(10, 60), st.integers(0, 99), st.booleans())
def test_default_split_keeps_runs_and_repeats_whole(count, seed, grouped):
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.arange(count).repeat(4))
    # Repeats straddle the millimetre lines that plain rounding would cut along.
    repeats = np.column_stack([unit * 0.1005, unit % 3 * 0.1005]) + rng.uniform(-3e-4, 3e-4, (len(unit), 2))
    position = rng.random((len(unit), 2)) if grouped else repeats
    result = split(Survey(rng.random((len(unit), 3)), position, group=unit if grouped else None), promotion=0.05)
    assert stays_whole(unit, result)
    assert ("group" if grouped else "position") in result.description
    assert result.test.size and result.promotion.size
    assert set(result.calibrates[result.fold == 0]) == {False, True}


@pytest.mark.parametrize("kind", ["auto", "random", "position", "group"])
def test_samples_keep_their_side_as_the_survey_grows(noise_survey, kind):
    whole = noise_survey(3000, group=np.arange(3000) // 3)
    before, after = (split(survey, kind=kind, promotion=0.05) for survey in (whole.select(slice(2400)), whole))
    np.testing.assert_array_equal(before.fold, after.fold[:2400])


def test_a_moving_track_is_said_to_measure_interpolation(noise_survey):
    assert "interpolation" in split(noise_survey(200)).description


def test_a_slow_track_is_not_one_unit():
    position = np.column_stack([np.arange(4000) * 3e-4, np.zeros(4000)])
    assert 0 < split(Survey(np.random.default_rng(0).random((4000, 2)), position)).test.size < 1000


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
    result = split(noise_survey(36, environment=environment))
    assert set(environment[result.test]) == set(environment[result.fold == 0]) == {"a", "b", "c"}


def test_a_recording_on_both_sides_is_reported(noise_survey):
    survey = noise_survey(300)
    copied = Survey(np.vstack([survey.csi, survey.csi]), np.vstack([survey.position, survey.position + 1]))
    assert "copies of training samples" in split(copied).description


@pytest.mark.parametrize(
    ("columns", "kind", "message"),
    [({}, "group", "has none"), ({}, "time", "`time`"), ({"group": np.zeros(50)}, "auto", "one group")],
)
def test_impossible_splits_name_the_cause(noise_survey, columns, kind, message):
    with pytest.raises(CsilocError, match=message):
        split(noise_survey(50, **columns), kind=kind)


def test_figures_and_their_intervals_over_groups():
    assert summarize(np.array([0.0, 3, 4])) == pytest.approx(
        {"mean_error_m": 7 / 3, "median_error_m": 3, "rmse_m": (25 / 3) ** 0.5, "p90_error_m": 3.8, "p99_error_m": 3.98}
    )
    errors = np.random.default_rng(0).random(10).repeat(100)
    by_group, by_sample = (np.ptp(intervals(errors, np.arange(1000) // size)["mean_error_m"]) for size in (100, 1))
    assert by_group == pytest.approx(10 * by_sample, rel=0.3)


def test_silent_samples_are_not_learned_from(noise_survey):
    survey = noise_survey(100)
    survey.csi[::4] = 0
    result = split(survey, kind="none")
    assert (result.available % 4).all()
    assert "25 samples are all zeros" in result.description
