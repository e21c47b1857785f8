import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import csiloc
from csiloc import CsilocError, Localizer, Survey


def test_a_saved_model_predicts_the_same_without_the_heavy_libraries(auto, revisit, tmp_path):
    auto.save(folder := tmp_path / "model")
    assert sorted(file.name for file in folder.iterdir()) == ["model.json", "model.safetensors"]
    assert csiloc.load(folder).predict(revisit).equals(auto.predict(revisit))
    program = (
        f"import sys, numpy, csiloc; csiloc.load({str(folder)!r}).predict(numpy.ones((1, 4, 32), complex)); "
        "print([name for name in ('torch', 'mlflow', 'prefect', 'dvc', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_arrays_and_single_samples_are_accepted(auto, revisit):
    csi, expected = revisit.channels(slice(3)), auto.predict(revisit)
    assert list(expected) == ["x", "y", "radius", "reliable"]
    for values, rows in ((csi, 3), (csi[:, 0].astype(complex), 3), (csi[0], 1), (csi[0, 0], 1)):
        np.testing.assert_allclose(auto.predict(values)["x"], expected["x"][:rows], atol=1e-3)


def test_unusable_samples_keep_their_row_and_get_no_position(auto, revisit):
    csi = revisit.channels(slice(5)).copy()
    csi[1, 0, 0, 3], csi[2], csi[3, 0, 1, 1] = np.nan, 0, np.inf
    table = auto.predict(csi)
    assert table["x"].isna().tolist() == table["radius"].isna().tolist() == [False, True, True, True, False]
    assert not table["reliable"][1:4].any()
    assert auto.evaluate(Survey(csi, revisit.position[:5])).metrics["unusable_samples"] == 3
    assert auto.predict(csi[1:4])["x"].isna().all()


def test_an_unusable_sample_is_in_no_wrong_environment(noise_survey):
    survey = noise_survey(40, environment=np.repeat(["hall", "lab"], 20))
    model = Localizer("knn", knn={"neighbours": [1]}).fit(survey)
    survey.csi[:10] = 0
    metrics = model.evaluate(survey).metrics
    assert (metrics["unusable_samples"], metrics["environment_accuracy"], metrics["wrong_environment_share"]) == (
        10,
        1,
        0,
    )


def test_evaluation_counts_samples_that_the_model_saw(auto, tiny, revisit):
    assert [auto.evaluate(survey).metrics["seen_samples"] for survey in (tiny, revisit)] == [len(tiny), 0]


def test_data_of_another_kind_is_refused(auto, revisit):
    for other, message in (
        (Survey(revisit.channels()[:, :, :3]), r"\(1, 3, 32\).*\(1, 4, 32\)"),
        (Survey(np.abs(revisit.channels())), "magnitudes only"),
        (replace(revisit, frequency=revisit.frequency + 5e6), "frequency grid"),
    ):
        with pytest.raises(CsilocError, match=message):
            auto.predict(other)
    assert len(auto.predict(replace(revisit, frequency=revisit.frequency.astype("f4")))) == len(revisit)


@pytest.mark.parametrize("recipe", ["auto", "knn"])
def test_bad_training_samples_are_named(tiny, recipe):
    csi, position = tiny.channels().copy(), tiny.position.copy()
    csi[[3, 17], 0, 0, 0], position[5] = np.nan, np.inf
    for survey, message in ((replace(tiny, csi=csi), "samples 3, 17"), (replace(tiny, position=position), "samples 5")):
        with pytest.raises(CsilocError, match=message):
            Localizer(recipe).fit(survey)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"slopes": {"degre": 3}}, "Unknown setting 'slopes.degre'"), ({"recipe": "magic"}, "'recipe' is 'magic'")],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(CsilocError, match=message):
        Localizer(**settings)


def test_counts_that_differ_are_both_given():
    with pytest.raises(CsilocError, match="5 samples, but position has 4"):
        Survey(np.ones((5, 3)), np.ones((4, 2)))


def test_dates_become_seconds_and_lists_arrays():
    dates = np.array(["1970-01-02T00:00:00.5", "NaT"], "M8[ns]")
    survey = Survey(np.ones((2, 3)), time=dates, extra={"snr": [7, 9]})
    np.testing.assert_array_equal(survey.time, [86400.5, np.nan])
    assert survey.select([1]).extra["snr"].tolist() == [9]


def test_saving_replaces_a_model_but_nothing_else(auto, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CsilocError, match="left alone"):
        auto.save(tmp_path)
    auto.save(tmp_path / "model")
    auto.save(tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]


def test_damaged_and_newer_models_are_refused(auto, tmp_path):
    auto.save(tmp_path)
    weights, index = tmp_path / "model.safetensors", tmp_path / "model.json"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(CsilocError, match="damaged"):
        csiloc.load(tmp_path)
    index.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(CsilocError, match="version 99"):
        csiloc.load(tmp_path)
