"""The registry and promotion, against a real SQLite store."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import mlflow
import pytest
from alembic import command
from alembic.config import Config

import csiloc
from csiloc.recipes.comparison import compare
from csiloc.registry import database, pages, promotion, runs, store
from csiloc.registry.project import Project
from csiloc.registry.records import MEMBER, MODEL, Record
from csiloc.registry.versions import FINGERPRINT, Registry, matching_members

SPLIT = {"promotion": 0.2, "kind": "holdout"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("registry"))


@pytest.fixture
def registry(project, request, monkeypatch):
    monkeypatch.chdir(project.root)
    return Registry(project, request.function.__name__[:40], "tests")


@pytest.fixture(scope="module")
def trainings(tiny):
    neighbours = {"poor": [60], "good": [2]}
    return {
        name: csiloc.Localizer("knn", knn={"neighbours": k}, split=SPLIT).fit(tiny) for name, k in neighbours.items()
    }


@pytest.fixture(scope="module")
def models(trainings, tmp_path_factory):
    """Folders of a poor and a good model on one split."""
    folder = tmp_path_factory.mktemp("models")
    for name, localizer in trainings.items():
        localizer.save(folder / name)
        Record(name, MODEL, name, tags={FINGERPRINT: "tiny"}).write(folder / name)
    return folder


@pytest.fixture
def enter(registry, models, trainings, tmp_path):
    """Registers a model unless its version is given, has it judged, and returns the version."""

    def judged(name, version=None):
        version, training = version or registry.add(models / name), trainings[name].training_
        promotion.challenge(registry, version, partial(compare, training), tmp_path)
        return registry.client.get_model_version(version.name, version.version)

    return judged


def champion(registry):
    return int(promotion.champion(registry.client, registry.survey).version)


def test_only_a_better_model_is_promoted_and_both_figures_are_recorded(registry, enter, models, trainings, tiny):
    first, better, worse, same = (enter(name) for name in ("poor", "good", "poor", "good"))
    decisions = [version.tags["promotion.decision"] for version in (first, better, worse, same)]
    assert decisions == ["promoted", "promoted", "rejected", "rejected"]
    assert champion(registry) == 2
    held = tiny.select(trainings["good"].training_.data.split.promotion)
    for side, name in (("challenger", "good"), ("champion", "poor")):
        error = csiloc.load(models / name).evaluate(held).metrics["mean_error_m"]
        assert float(better.tags[f"promotion.{side}_error_m"]) == pytest.approx(error)


def test_a_versions_page_says_what_was_decided_and_keeps_a_users_words(registry, enter, cli):
    enter("poor")
    better = enter("good")
    assert f"was promoted. Against [version 1](#/models/{registry.survey}/versions/1)" in better.description
    registry.client.update_model_version(better.name, better.version, f"{better.description}\n\nMy note")
    cli("rollback", registry.survey)
    now = registry.client.get_model_version(better.name, better.version).description
    assert ("rolled back" in now, "promoted" in now, now.endswith("My note")) == (True, False, True)
    assert not set(pages.text("![a](http://b) <img> *c*\n# d")) & set("![]<>*\n")


def test_the_alias_moves_after_runs_are_deleted_but_never_to_lost_files(registry, enter, cli):
    first, second = enter("poor"), enter("good")
    for version in (first, second):
        registry.client.delete_run(version.run_id)
    cli("rollback", registry.survey)
    assert champion(registry) == 1
    cli("promote", registry.survey, 2)
    shutil.rmtree(registry.project.artifacts / first.run_id)
    for words in (["rollback", registry.survey], ["promote", registry.survey, 1]):
        assert "are gone" in cli(*words, ok=False)[1]
    assert promotion.champion(registry.client, registry.survey).tags[promotion.DECISION] == "promoted"
    assert champion(registry) == 2


def test_a_champion_that_cannot_be_loaded_does_not_stop_a_run(registry, enter):
    (registry.project.artifacts / enter("poor").run_id / "artifacts/model/model.safetensors").write_text("damaged")
    assert "cannot be loaded" in enter("good").tags[promotion.REASON]
    assert champion(registry) == 1


def test_the_latest_of_no_versions_is_named(registry, cli):
    registry.client.create_registered_model(registry.survey)
    assert "has no versions" in cli("promote", registry.survey, "latest", ok=False)[1]


def test_a_database_of_an_older_mlflow_is_backed_up_and_migrated(registry, enter, tmp_path):
    enter("good")
    shutil.copy(registry.project.database, file := Project(tmp_path).database)
    config = Config()
    config.set_main_option("script_location", str(Path(mlflow.__file__).parent / "store/db_migrations"))
    config.set_main_option("sqlalchemy.url", database.url(file))
    command.downgrade(config, "-1")
    assert promotion.champion(store.connect(Project(tmp_path)), registry.survey).version == 1
    [backup] = tmp_path.glob("mlflow.db.schema-*")
    with closing(sqlite3.connect(backup)) as old, closing(sqlite3.connect(file)) as new, new:
        for query, same in (("SELECT * FROM alembic_version", False), ("SELECT run_uuid FROM runs", True)):
            assert (old.execute(query).fetchall() == new.execute(query).fetchall()) == same
        new.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(csiloc.CsilocError, match="newer MLflow"):
        store.connect(Project(tmp_path))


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
    registry.restore(version, models / "good")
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
