"""The figures that a run prints are the ones that its user will meet."""

from dataclasses import replace

import numpy as np
import pytest

from csiloc import CsilocError, Localizer, Survey
from csiloc.inference.model import positions
from csiloc.recipes.summary import Summary

FREQUENCY = 2.4e9 + 312.5e3 * np.arange(0, 64, 4)
GRID = 0.5 * np.column_stack(np.divmod(np.arange(48), 8))
SMALL_MLPS = {"epochs": 5, "members": [{"layers": 1, "width": 16}]}


def measured(position, seed=0):
    """Magnitudes on three antennas, in a room whose fading is new every few centimetres."""
    room, rng = np.random.default_rng(7), np.random.default_rng(seed)
    sources = room.normal(1.5, 8, (3, 12, 2))
    length = np.linalg.norm(position[:, None, None] - sources, axis=-1)[..., None]
    csi = (np.exp(-2j * np.pi * FREQUENCY * length / 3e8) / length).sum(2)
    return Survey(np.abs(csi + rng.normal(0, 0.01, csi.shape)), position)


def marks(jitter):
    survey = measured(GRID.repeat(10, 0))
    return replace(survey, position=survey.position + np.random.default_rng(1).normal(0, jitter, (480, 2)))


@pytest.mark.parametrize("recipe", ["auto", "knn"])
def test_jittering_marks_print_the_error_between_marks(recipe):
    model = Localizer(recipe, "low", split="auto").fit(survey := marks(2e-3))
    printed = model.training_.test.metrics
    met = model.evaluate(measured(np.random.default_rng(2).uniform(0, GRID.max(0), (300, 2)))).metrics
    assert (printed["samples"], printed["places"]) == (480, 48)
    low, high = printed["intervals_95"]["mean_error_m"]
    assert low < met["mean_error_m"] < high < 1.5 * printed["mean_error_m"]
    # On this grid a held-out mark is 50 cm from the next, and a point between the marks 19 cm from the nearest.
    assert model.training_.test.distances == pytest.approx((0.5, 0.19), abs=0.015)
    assert model.training_.test.metrics["intervals_95"]["mean_error_m"][0] > 0
    assert np.isin(survey.ids, model.model.seen).all()
    assert all(len(member.trained_on) == 480 for member in model.training_.members)


def test_the_interval_of_few_places_holds_what_other_seeds_give():
    runs = [Localizer("knn", split={"seed": seed}).fit(marks(0)).training_.test.metrics for seed in range(5)]
    for run in runs:
        low, high = run["intervals_95"]["mean_error_m"]
        assert all(low < other["mean_error_m"] < high for other in runs)


def noise(kind):
    rng = np.random.default_rng(0)
    if kind == "scans":
        return lambda position: Survey(rssi=rng.normal(-70, 8, (len(position), 9)), position=position)
    return lambda position: Survey(rng.normal(size=(len(position), 3, 16, 2)) @ [1, 1j], position)


@pytest.mark.parametrize("recipe", ["auto", "knn", "cascade"])
@pytest.mark.parametrize("kind", ["marks", "scattered", "scans"])
def test_noise_is_not_reliable_and_is_said_not_to_beat_a_guess(recipe, kind):
    make, scattered = noise(kind), np.random.default_rng(0).random((400, 2)) * 4
    model = Localizer(recipe, "low", split="auto").fit(make(scattered if kind == "scattered" else GRID.repeat(6, 0)))
    figures = Summary(model.training_).figures
    assert model.predict(make(scattered))["reliable"].mean() <= 0.05 and figures["reliable_share"] <= 0.05
    assert not figures["beats_guess"] and "does not beat guessing the centre" in figures["verdict"]


def test_shuffled_labels_are_not_reliable_and_true_ones_are(auto, tiny, revisit):
    shuffled = replace(tiny, position=np.random.default_rng(0).permutation(tiny.position))
    assert Localizer(effort="low").fit(shuffled).predict(revisit)["reliable"].mean() <= 0.05
    figures = Summary(auto.training_).figures
    assert figures["beats_guess"] and figures["beats_baseline"] and figures["reliable_share"] > 0.7
    assert figures["mean_error_m"] < figures["baseline_mean_error_m"] < figures["centre_mean_error_m"]


@pytest.mark.parametrize("recipe", ["auto", "knn", "cascade", "slope-ensemble"])
def test_the_origin_changes_nothing(recipe, tiny, revisit):
    shift = np.array([500_000.25, 5_400_000.125])
    near, far = (
        Localizer(recipe, "low", slope_ensemble=SMALL_MLPS)
        .fit(replace(tiny, position=tiny.position + offset))
        .predict(revisit)
        for offset in (0, shift)
    )
    np.testing.assert_allclose(positions(far) - shift, positions(near), atol=1e-6)
    np.testing.assert_allclose(far["radius"], near["radius"], rtol=1e-4)


@pytest.mark.parametrize("corner", [(48.1374, 11.5755), (-122.0841, 37.422), (-0.0673, 39.9929)])
def test_latitude_and_longitude_are_refused(tiny, corner):
    with pytest.raises(CsilocError, match="latitude and longitude"):
        Localizer("knn").fit(replace(tiny, position=corner + 40 * tiny.position / 111_000))
