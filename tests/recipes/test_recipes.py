from dataclasses import replace

import numpy as np
import pytest

from csiloc import CsilocError, Localizer
from csiloc.inference.model import positions
from csiloc.recipes.assembly import alone, combine
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.stage import Workspace
from csiloc.recipes.training import RECIPES as RECIPE_STAGES
from csiloc.recipes.training import assemble
from csiloc.selection.dataset import Dataset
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
@pytest.mark.slow
def test_a_held_out_part_chooses_nothing_about_its_own_answer(recipe, tiny):
    """Its labels are spoiled after the members' fits, so only a choice or a calibration could pass them on."""
    settings = Localizer(recipe, split="auto", **QUICK).settings
    work = Workspace(tiny, Dataset.of(tiny, settings.split), settings, LocalRunner())
    stages, data = RECIPE_STAGES[recipe](work), work.data
    fitted = work.fit([spec for stage in stages for spec in stage.members])
    inner = (data.position > data.position.min(0)).all(1) & (data.position < data.position.max(0)).all(1)
    position, spoiled = data.position.copy(), (data.split.part == 1) & inner
    position[spoiled] = position[spoiled][::-1]
    first, second = (combine(stages, fitted, each) for each in (data, replace(data, position=position)))
    assert len(first.rows) == len(tiny) and all(alone(member, data).sites for member in fitted)
    own = data.split.part[first.rows] == 1
    np.testing.assert_array_equal(first.posterior.estimate[own], second.posterior.estimate[own])
    np.testing.assert_array_equal(first.posterior.scale[own], second.posterior.scale[own])
    assert (first.posterior.scale[~own] != second.posterior.scale[~own]).all()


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
    wrong = predicted["environment"] != training.test.survey.environment
    assert metrics["wrong_environment_share"] == pytest.approx((training.test.errors > 50).mean()) == wrong.mean()
    assert 0.5 < metrics["environment_accuracy"] < 1
    assert metrics["right_environment_rmse_m"] == pytest.approx(np.sqrt(np.square(training.test.errors[~wrong]).mean()))


def test_assembly_mixes_members_of_any_recipe(tiny, revisit):
    runs = [Localizer(recipe, split="random", **QUICK).fit(tiny) for recipe in ("auto", "slope-ensemble", "knn")]
    members = [member for run in runs for member in run.training_.members]
    model = Localizer.of(assemble(tiny, Settings.parse({"split": "random"}), members, LocalRunner()).model)
    assert len(model.model.sites[""].members) == len(members)
    errors = [each.evaluate(revisit).metrics["mean_error_m"] for each in (model, *runs)]
    assert errors[0] < 1.25 * min(errors[1:]) < sorted(errors[1:])[1]


@pytest.mark.parametrize(
    ("own", "asked", "saw"), [("none", "random", "test"), ("none", {"kind": "none", "seed": 1}, "validation")]
)
def test_assembly_refuses_members_that_saw_held_out_data(tiny, own, asked, saw):
    members = Localizer("slope-ensemble", split=own, **QUICK).fit(tiny).training_.members
    with pytest.raises(CsilocError, match=f"saw .* {saw} samples"):
        assemble(tiny, Settings.parse({"split": asked}), members, LocalRunner())
