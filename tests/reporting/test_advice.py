"""Advice, on surveys that were built to need one thing."""

from dataclasses import replace

import numpy as np
import pytest

from csiloc import Localizer, Survey
from csiloc.recipes.summary import Summary

GRID = np.stack(np.meshgrid(np.arange(8.0), np.arange(8.0)), -1).reshape(-1, 2)


def scans(levels, repeats=6, noise=0.3, **columns):
    rssi = np.random.default_rng(0).normal(np.repeat(levels, repeats, 0), noise)
    return Survey(rssi=rssi, position=np.repeat(GRID, repeats, 0), **columns)


def advice_on(survey, split="auto"):
    return Summary(Localizer("knn", split=split).fit(survey).training_).advice


def actions(advice):
    return [step.action for step in advice.steps]


def test_places_that_share_nothing_need_a_denser_survey():
    survey = scans(np.random.default_rng(1).uniform(-90, -40, (64, 6)))
    summary = Summary(Localizer(effort="low", split="auto").fit(survey).training_)
    found = summary.advice.ablations
    assert found.revisited.distance == 0 and found.by_distance[0].distance == pytest.approx(1)
    assert summary.figures["advice"].startswith("Survey more densely, or while moving: the error is")
    assert "\n" not in summary.figures["advice"] and not summary.figures["beats_guess"]


def test_each_axis_needs_its_access_point_and_a_noisy_one_is_named():
    survey = scans(-80 + 4 * GRID[:, [0, 1, 0]], array_names=["east", "north", "faulty"])
    sound = advice_on(replace(survey, rssi=survey.rssi[:, :2], array_names=["east", "north"]))
    assert actions(sound)[0] == "Add an access point" and "Check" not in sound.line
    survey.rssi[:, 2] = np.random.default_rng(2).uniform(-95, -30, len(survey))
    assert "Check faulty" in actions(advice_on(survey))


def test_noisy_scans_gain_from_bursts_and_clean_ones_do_not():
    levels, burst = -80 + 4 * GRID[:, [0, 1, 0, 1]], np.repeat(np.arange(64), 12)
    assert "--per burst" in actions(advice_on(scans(levels, 12, noise=8, burst=burst)))[0]
    assert "burst" not in advice_on(scans(levels, 12, noise=0, burst=burst)).line


def test_the_error_falls_with_the_share_of_a_smooth_survey():
    found = advice_on(scans(-80 + 4 * GRID)).ablations
    means = [losses.mean() for losses in (*found.by_share.values(), found.whole)]
    assert len(means) == 4 and means == sorted(means, reverse=True)


def test_noise_gets_no_advice():
    assert advice_on(scans(np.full((64, 4), -60.0), noise=5)).line.startswith("The survey shows no step")


def test_the_test_set_changes_nothing(tmp_path):
    survey, test = scans(-80 + 4 * GRID, noise=2), np.arange(384) // 6 % 5 == 0
    np.savez(tmp_path / "split.npz", train=~test, test=test)
    split = {"kind": "file", "file": str(tmp_path / "split.npz")}
    first = advice_on(survey, split)
    second = advice_on(replace(survey, rssi=np.where(test[:, None], survey.rssi[::-1] - 0.5, survey.rssi)), split)
    assert first.steps and first.steps == second.steps
    assert first.ablations.by_distance == second.ablations.by_distance
