"""A survey that has grown by a later visit."""

from dataclasses import replace

import numpy as np
import pytest

from csiloc import Localizer, Survey
from csiloc.recipes.comparison import compare
from csiloc.recipes.summary import Summary
from csiloc.selection.visits import newest_visit

DAY = 86400.0
BEFORE = np.array([[0, 0], [10, 0], [0, 10], [10, 10.0]])
SWAPPED = BEFORE[[1, 0, 3, 2]]


def visit(day, anchors=BEFORE, samples=150, noise=1.0):
    rng = np.random.default_rng(day)
    position = 10 * rng.random((samples, 2))
    rssi = rng.normal(-40 - 3 * np.linalg.norm(position[:, None] - anchors, axis=2), noise)
    return Survey(rssi=rssi, position=position, time=day * DAY + np.arange(samples))


def joined(*visits):
    return Survey(**{name: np.concatenate([each.columns[name] for each in visits]) for name in visits[0].columns})


def test_only_the_last_real_visit_of_a_revisited_environment_is_the_newest():
    time = np.r_[np.arange(30), DAY + np.arange(30), 9 * DAY, np.nan, 5 * DAY + np.arange(30)]
    newest = newest_visit(time, np.r_[np.zeros(62), np.ones(30)])
    assert np.flatnonzero(newest).tolist() == list(range(30, 61))
    assert not newest_visit(None, np.zeros(50)).any()


@pytest.mark.slow
def test_old_data_counts_for_less_only_where_it_misleads():
    changed, today = joined(visit(0), visit(30, SWAPPED)), visit(31, SWAPPED)
    dated, undated = (Localizer(effort="low").fit(each) for each in (changed, replace(changed, time=None)))
    new, old = (each.evaluate(today).metrics for each in (dated, undated))
    assert new["mean_error_m"] < 0.65 * old["mean_error_m"] and new["radius_coverage"] > 0.8
    figures = Summary(dated.training_).figures
    assert figures["newest_visit_mean_error_m"] < min(2 * new["mean_error_m"], figures["mean_error_m"])

    steady = Localizer(effort="low").fit(joined(visit(0, samples=60), visit(30, samples=60))).training_
    assert steady.data.outdated is None and not any(each.spec.newest_only for each in steady.candidates)


def test_the_radius_holds_on_a_noisier_newest_visit():
    survey, today = joined(visit(0, samples=600), visit(30, samples=80, noise=4)), visit(31, samples=500, noise=4)
    dated, undated = (Localizer("knn").fit(each).evaluate(today) for each in (survey, replace(survey, time=None)))
    assert undated.metrics["radius_coverage"] < 0.8 < 0.84 < dated.metrics["radius_coverage"]


def knn(survey, k=3):
    return Localizer("knn", knn={"neighbours": [k]}, split="none").fit(survey)


def test_promotion_is_decided_on_the_newest_visit():
    old = visit(0, samples=600)
    result = compare(knn(joined(old, visit(30, SWAPPED, 100))).training_, knn(old).model)
    assert result.won and "newest visit" in result.reason and result.figures["samples"] <= 100
    poor = compare(knn(joined(old, visit(30)), 300).training_, knn(old).model)
    assert not poor.won and "newest visit" in poor.reason


def test_a_visit_that_validation_holds_out_whole_is_not_lost_to_a_tie():
    days = [replace(visit(day, samples=60), group=np.full(60, day)) for day in range(6)]
    results = [compare(knn(joined(*days), k).training_, knn(joined(*days[:-1])).model) for k in (2, 3, 4, 100)]
    assert [result.won for result in results] == [True, True, True, False]
    assert any(result.figures["challenger_error_m"] > result.figures["champion_error_m"] for result in results[:3])
