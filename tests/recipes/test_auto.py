from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import csiloc
from csiloc import CsilocError, Localizer, Survey
from csiloc.inference.model import positions
from csiloc.recipes.assembly import alone
from csiloc.simulation import Simulation, simulate


def mean_error(model, survey):
    return model.evaluate(survey).metrics["mean_error_m"]


def test_auto_halves_the_error_of_knn_with_an_honest_radius(auto, tiny, revisit):
    metrics = auto.evaluate(revisit).metrics
    assert metrics["mean_error_m"] < mean_error(Localizer("knn").fit(tiny), revisit) / 2
    assert 0.8 <= metrics["radius_coverage"] <= 0.99
    assert metrics["median_radius_m"] < 4 * metrics["mean_error_m"]
    assert metrics["reliable_share"] > 0.85


def test_another_room_is_unreliable(auto):
    assert auto.predict(simulate(Simulation(preset="tiny", seed=3)))["reliable"].mean() <= 0.05


def test_a_sample_is_located_from_its_channel_alone(auto, revisit):
    order = np.random.default_rng(0).permutation(len(revisit))[:50]
    bare = Survey(revisit.channels()[order], environment=np.full(50, "elsewhere"), time=np.zeros(50))
    np.testing.assert_allclose(positions(auto.predict(bare)), positions(auto.predict(revisit))[order], atol=1e-3)


def test_turned_phases_are_survived_or_flagged(auto, revisit):
    turn = np.exp(1j * np.array([0, 2, 4, 1]))[:, None].astype(np.complex64)
    evaluation = auto.evaluate(replace(revisit, csi=revisit.channels() * turn))
    assert ((evaluation.errors > 0.1) & evaluation.predicted["reliable"]).mean() < 0.05


def dead_antenna(csi):
    return csi * np.array([1, 0, 1, 1], "f4")[:, None]


def null_and_junk_bins(csi):
    return csi * np.where(np.arange(32) == 16, 0, np.where(np.arange(32) == 0, 1e6, 1)).astype("f4")


CHANGES = {
    "one antenna": lambda csi: csi[:, :, :1],
    "one subcarrier": lambda csi: csi[..., :1],
    "one value": lambda csi: np.abs(csi[:, :, :1, :1]),
    "magnitudes": np.abs,
    "decibels": lambda csi: 20 * np.log10(np.abs(csi)) - 60,
    "dead antenna": dead_antenna,
    "null and junk bins": null_and_junk_bins,
    "two arrays": lambda csi: csi.reshape(-1, 2, 2, 32),
    "tiny scale": lambda csi: csi * np.float32(1e-9),
}


@pytest.mark.parametrize("name", CHANGES)
def test_auto_works_on_200_samples_of_any_kind(name, tiny, revisit):
    train, test = (Survey(CHANGES[name](survey.channels()), survey.position) for survey in (tiny, revisit))
    model = Localizer(effort="low").fit(train.select(slice(None, None, 2)))
    guess = np.linalg.norm(test.position - train.position.mean(0), axis=1).mean()
    assert mean_error(model, test) < {"one value": 1.1, "one antenna": 0.8}.get(name, 0.6) * guess


@pytest.mark.slow
def test_auto_copes_with_unheard_arrays():
    survey = simulate(Simulation(preset="wifi", samples=1200))
    assert not survey.valid.all()
    ours, plain = (Localizer(recipe, "low", split="holdout").fit(survey).training_.test for recipe in ("auto", "knn"))
    assert ours.metrics["mean_error_m"] < plain.metrics["mean_error_m"]


@pytest.mark.slow
def test_auto_classifies_rooms_and_beats_the_cascade(rooms):
    ours, theirs = (Localizer(recipe, "low", split="holdout").fit(rooms) for recipe in ("auto", "cascade"))
    # The test set has only 17 places.
    assert ours.training_.validation.metrics["environment_accuracy"] >= 0.95
    assert ours.training_.test.metrics["environment_accuracy"] >= 0.9
    assert ours.training_.test.metrics["rmse_m"] < theirs.training_.test.metrics["rmse_m"]
    assert any("Classifying the environment" in title for title in ours.model.about["notes"])


class Magnitudes(BaseEstimator):
    def transform(self, channels):
        return np.abs(channels)


@pytest.mark.slow
def test_own_estimators_compete_and_are_saved(tiny, revisit, tmp_path):
    candidates = [
        {"path": "sklearn.ensemble.ExtraTreesRegressor", "params": {"n_estimators": 10}},
        {"path": "sklearn.svm.SVR"},
        {"path": "sklearn.decomposition.PCA", "params": {"n_components": 8}},
        {"path": "sklearn.preprocessing.SplineTransformer"},
        {"path": f"{__name__}.Magnitudes", "input": "channels"},
    ]
    model = Localizer(auto={"effort": "low", "candidates": candidates}).fit(tiny)
    own = [fitted for fitted in model.training_.candidates if "CustomEstimator" in fitted.spec.parameters["learner"]]
    assert len(own) == 4
    assert all(fitted.metrics["mean_error_m"] < 0.15 for fitted in own)
    assert f"{__name__}.Magnitudes" in [
        row["family"] for row in model.model.about["notes"]["Feature families: Locating"]["rows"]
    ]
    for fitted in own:
        single = Localizer.of(alone(fitted, model.training_.data))
        single.save(tmp_path / "model")
        assert csiloc.load(tmp_path / "model").predict(revisit).equals(single.predict(revisit))


@pytest.mark.parametrize(("path", "message"), [("os.system", "BaseEstimator"), ("no.such.Class", "Cannot import")])
def test_a_candidate_must_be_an_estimator(tiny, path, message):
    with pytest.raises(CsilocError, match=message):
        Localizer(auto={"candidates": [{"path": path}]}).fit(tiny)


def test_a_surveyed_point_is_recognized_though_validation_holds_out_whole_points(tiny):
    rows, rng = np.arange(0, 400, 25).repeat(20), np.random.default_rng(0)
    csi = tiny.channels()[rows]
    survey = Survey(csi + 0.03 * np.abs(csi).mean() * rng.normal(size=csi.shape), tiny.position[rows])
    again = np.arange(len(rows)) % 4 == 0
    assert mean_error(Localizer(effort="low").fit(survey.select(~again)), survey.select(again)) < 0.005
