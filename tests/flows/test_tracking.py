"""The registry and promotion, against a real SQLite store."""

import shutil
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import csiloc
from csiloc.registry import promotion, runs
from csiloc.registry.challenge import hold_contest
from csiloc.registry.project import Project
from csiloc.registry.records import MEMBER, MODEL, Record
from csiloc.registry.versions import FINGERPRINT, Registry, matching_members
from csiloc.selection.splits import split_survey
from csiloc.settings import SplitSettings

SPLIT = {"promotion": 0.2}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("tracking"))


@pytest.fixture
def registry(project, request, monkeypatch):
    monkeypatch.chdir(project.root)
    return Registry(project, request.function.__name__[:40], "tests")


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    """Folders of a poor and a good model on one split, and of one that has learned from every sample."""
    folder = tmp_path_factory.mktemp("models")
    for name, k, split in (("poor", 60, SPLIT), ("good", 2, SPLIT), ("greedy", 60, "none")):
        csiloc.Localizer("knn", knn={"neighbours": [k]}, split=split).fit(tiny).save(folder / name)
        Record(name, MODEL, name, tags={FINGERPRINT: "tiny"}).write(folder / name)
    return folder


@pytest.fixture
def enter(registry, models, tiny, tmp_path):
    """Registers a model unless its version is given, has it judged, and returns the version."""

    def judged(name, version=None):
        version = version or registry.add(models / name)
        model, split = csiloc.load(models / name).model, split_survey(tiny, SplitSettings(**SPLIT))
        promotion.standing(registry, version, partial(hold_contest, model, survey=tiny, split=split), tmp_path)
        return registry.client.get_model_version(version.name, version.version)

    return judged


def champion(registry):
    return int(promotion.champion(registry.client, registry.survey).version)


def test_only_a_better_model_is_promoted_and_both_figures_are_recorded(registry, enter, models, tiny):
    first, better, worse, same = (enter(name) for name in ("poor", "good", "poor", "good"))
    decisions = [version.tags["promotion.decision"] for version in (first, better, worse, same)]
    assert decisions == ["promoted", "promoted", "rejected", "rejected"]
    assert champion(registry) == 2
    held = tiny.select(split_survey(tiny, SplitSettings(**SPLIT)).promotion)
    for side, name in (("challenger", "good"), ("champion", "poor")):
        error = csiloc.load(models / name).evaluate(held).metrics["mean_error_m"]
        assert float(better.tags[f"promotion.{side}_error_m"]) == pytest.approx(error)


def test_data_that_the_champion_learned_from_decides_nothing(registry, enter):
    enter("greedy")
    assert "has learned from all the data" in enter("good").tags["promotion.reason"]
    assert champion(registry) == 1


def test_a_rollback_is_not_undone_by_the_next_run(registry, enter, cli):
    enter("poor")
    better = enter("good")
    assert f"models:/{registry.survey}/1" in cli("rollback", registry.survey)[0]
    enter("good", better)
    assert champion(registry) == 1
    assert "none to go back to" in cli("rollback", registry.survey, ok=False)[1]
    cli("promote", registry.survey, "latest")
    assert champion(registry) == 2


def test_lost_files_are_put_back_from_the_results(registry, models, tiny):
    version = registry.add(models / "good")
    shutil.rmtree(registry.project.artifacts / version.run_id)
    with pytest.raises(csiloc.CsilocError):
        csiloc.load(f"models:/{registry.survey}/1")
    registry.mend(version, models / "good")
    assert csiloc.load(f"models:/{registry.survey}/1").predict(tiny).equals(csiloc.load(models / "good").predict(tiny))


@pytest.mark.parametrize("address", ["models:/absent@champion", "models:/absent/3", "models:/absent", "models:/a/b/c"])
def test_an_unknown_model_is_named(registry, address):
    with pytest.raises(csiloc.CsilocError, match=address):
        csiloc.load(address)


def test_a_users_text_stays_text_in_names_and_filters(registry, models, tmp_path, cli):
    names = ["O'Brien's lab", "x' OR tags.kind = 'member", "a/b: {c} 100% 実験室"]
    for name in names:
        folder = shutil.copytree(models / "good", tmp_path / "member", dirs_exist_ok=True)
        Record(f"{name} knn", MEMBER, name, {"environment": name}, tags={FINGERPRINT: "texts"}).write(folder)
        registry.add(folder)
    assert set(registry.versions("texts")) == set(names)
    for name in names:
        [(run, _)] = matching_members(registry.client, f'params.environment = "{name}"')
        assert run.info.run_name == f"{name} knn"
    assert "filter is not valid" in cli("assemble", "--filter", "layers == 3", ok=False)[1]
    assert "No registered member" in cli("assemble", "--filter", "params.layers = '99'", ok=False)[1]


def test_only_the_runs_of_dead_sessions_are_closed(registry):
    client, owners = registry.client, [{runs.OWNER: "dead"}, {runs.OWNER: "alive"}, {}]
    made = [client.create_run(registry.experiment, tags=tags).info.run_id for tags in owners]
    runs.close_abandoned(client, lambda owner: owner == "dead")
    assert [client.get_run(run).info.status for run in made] == ["KILLED", "RUNNING", "RUNNING"]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(150, 399), st.sampled_from(["auto", "random"]), st.integers(0, 99))
def test_old_samples_keep_their_side_as_a_survey_grows(tiny, count, kind, seed):
    options = SplitSettings(kind=kind, seed=seed, **SPLIT)
    before, after = (np.minimum(split_survey(each, options).fold, 0) for each in (tiny.select(slice(count)), tiny))
    assert np.array_equal(before, after[:count])
