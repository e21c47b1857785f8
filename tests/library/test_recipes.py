from dataclasses import replace

import numpy as np
import pytest

from csiloc import CsilocError, Localizer
from csiloc.inference.model import positions
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.training import assemble
from csiloc.settings import Settings

QUICK = {
    "effort": "low",
    "slope_ensemble": {
        "epochs": 30,
        "batch_sizes": [32],
        "members": [
            {"layers": 2, "width": 48, "learning_rate": 0.005, "augmentation": 1.5},
            {"layers": 2, "width": 32, "learning_rate": 0.005, "fold": 1},
        ],
    },
}
RECIPES = ["auto", "slope-ensemble", "knn", "cascade"]


def guessing(survey):
    return np.linalg.norm(survey.position - survey.position.mean(0), axis=1).mean()


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_locates_and_test_data_changes_nothing(recipe, tiny, revisit):
    first = Localizer(recipe, split="position", **QUICK).fit(tiny)
    assert first.evaluate(revisit).metrics["mean_error_m"] < (0.7 if recipe == "cascade" else 0.4) * guessing(revisit)

    test, csi = first.training_.data.split.test, tiny.channels().copy()
    csi[test] = 1e3 * np.random.default_rng(0).normal(size=csi[test].shape)
    second = Localizer(recipe, split="position", **QUICK).fit(replace(tiny, csi=csi))
    assert second.predict(revisit).equals(first.predict(revisit))
    assert not np.isin(tiny.ids[test], first.model.seen).any()


@pytest.mark.parametrize("recipe", ["auto", "knn"])
def test_calibration_data_chooses_nothing(recipe, tiny):
    grouped = replace(tiny, group=np.arange(len(tiny)) // 4)
    fitted = Localizer(recipe, **QUICK).fit(grouped).training_
    calibrates = fitted.data.split.calibrates
    for member in fitted.members:
        assert not calibrates[member.held_rows[member.chooses(fitted.data)]].any()
        assert calibrates[member.held_rows].any()


def test_members_differ_in_what_they_saw(tiny):
    training = Localizer("slope-ensemble", **QUICK).fit(tiny).training_
    fold = training.data.split.fold
    for member, left_out in zip(training.members, ([0], [0, 1]), strict=True):
        assert set(member.trained_on) == set(tiny.ids[~np.isin(fold, left_out)])
        assert len(member.curves["validation_error_m"]) == 30


def test_cascade_never_mixes_two_environments(rooms):
    apart = replace(
        rooms, position=rooms.position + 100 * np.unique(rooms.environment, return_inverse=True)[1][:, None]
    )
    training = Localizer("cascade", split="auto").fit(apart).training_
    assert (len(training.candidates), len(training.members)) == (35, 5)
    predicted, metrics = training.test.predicted, training.test.metrics
    named = np.searchsorted(apart.environments, predicted["environment"].astype(str))
    assert np.abs(positions(predicted) - 100 * named[:, None]).max() < 1
    assert metrics["environment_accuracy"] == pytest.approx(1 - metrics["wrong_environment_share"])
    assert metrics["environment_accuracy"] > 0.5
    assert 0 < metrics["right_environment_rmse_m"] <= metrics["rmse_m"]


def test_assembly_mixes_members_of_any_recipe(tiny, revisit):
    runs = [Localizer(recipe, split="random", **QUICK).fit(tiny) for recipe in ("auto", "slope-ensemble", "knn")]
    members = [member for run in runs for member in run.training_.members]
    model = Localizer.of(assemble(tiny, Settings.parse({"split": "random"}), members, LocalRunner()).model)
    assert len(model.model.sites[""].members) == len(members)
    errors = [each.evaluate(revisit).metrics["mean_error_m"] for each in (model, *runs)]
    assert errors[0] < max(errors[1:])


@pytest.mark.parametrize(
    ("own", "asked", "saw"), [("none", "random", "test"), ("none", {"kind": "none", "seed": 1}, "validation")]
)
def test_assembly_refuses_members_that_saw_held_out_data(tiny, own, asked, saw):
    members = Localizer("slope-ensemble", split=own, **QUICK).fit(tiny).training_.members
    with pytest.raises(CsilocError, match=f"saw .* {saw} samples"):
        assemble(tiny, Settings.parse({"split": asked}), members, LocalRunner())
