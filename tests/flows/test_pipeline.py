"""One project's life under real DVC, Prefect and MLflow. Each test starts where the one before it ended."""

import json
import shutil

import pytest

import csiloc

MEMBERS = [{"layers": 2, "width": 16}, {"layers": 1, "width": 24, "augmentation": 0.5, "fold": 1}]


def raw_files(site):
    files = (site.root / "data/raw/lab").iterdir()
    return {file.name: (file.read_bytes(), *(file.stat()[i] for i in (0, 1, 8))) for file in files}


@pytest.fixture(scope="module")
def site(make_site):
    site = make_site().init(
        surveys={"lab": {"data": "data/raw/lab", "recipe": "slope-ensemble"}},
        slope_ensemble={"epochs": 5, "members": MEMBERS},
    )
    site.raw = raw_files(site)
    site.first = site.run("dvc", "repro")
    site.run("git", "add", ".")
    site.run("git", "commit", "-m", "First model")
    return site


def test_the_flow_gives_the_model_that_the_library_does(site, same_predictions):
    same_predictions(site.root / "results/lab/model", site.root / "data/raw/lab")


def test_the_result_names_its_split_and_that_the_data_is_simulated(site):
    table = site.run("csiloc", "results").stdout
    metrics = json.loads((site.root / "results/lab/metrics.json").read_text())
    row = next(line.split() for line in table.splitlines() if line.startswith("lab "))
    assert row[:3] == ["lab", "(simulated)", "slope-ensemble"]
    assert float(row[3]) == pytest.approx(100 * metrics["test"]["mean_error_m"], rel=0.01)
    assert "by position" in table


def test_every_member_is_a_run_with_a_model_that_takes_raw_channels(site, monkeypatch, tiny):
    monkeypatch.chdir(site.root / "data")
    members, [model] = site.versions("lab-members"), site.versions("lab")
    assert len(members) == 2
    for number, run in enumerate(members, 1):
        tags = site.tags(run)
        assert len(tags["mlflow.source.git.commit"]) == 40
        assert tags["data_fingerprint"] == site.tags(model)["data_fingerprint"]
        assert ("learner", "MLP") in site.mlflow("SELECT key, value FROM params WHERE run_uuid = ?", run)
        curve = site.mlflow("SELECT step FROM metrics WHERE run_uuid = ? AND key = 'validation_error_m'", run)
        assert sorted(step for (step,) in curve) == [1, 2, 3, 4, 5]
        assert len(csiloc.load(f"models:/lab-members/{number}").predict(tiny)) == len(tiny)
        assert f"models:/lab-members/{number} run {run}" in site.tags(model).values()
    assert csiloc.load("models:/lab@champion").predict(tiny).equals(csiloc.load("../results/lab/model").predict(tiny))
    assert (site.root / "mlartifacts" / model / "artifacts/report.html").is_file()


def test_prefect_has_each_task_and_nothing_is_left_running(site):
    names = [name for (name,) in site.prefect("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")]
    assert sorted(name.split()[0] for name in names) == ["augment", "extract", "mlp", "mlp"]
    assert not site.shown_as_running()
    assert not site.processes()
    assert not site.run("git", "status", "--porcelain").stdout


def test_a_setting_that_the_recipe_does_not_read_reruns_nothing(site):
    runs = site.mlflow("SELECT run_uuid FROM runs")
    with site.params() as params:
        params["cascade"]["scalars"] = True
        params["compute"]["cache_gb"] = 3
    assert "'train@lab' didn't change" in site.run("dvc", "repro").stdout
    assert site.mlflow("SELECT run_uuid FROM runs") == runs


def test_an_unknown_setting_stops_the_pipeline_and_keeps_the_results(site):
    with site.params() as params:
        params["split"]["tset"] = 0.2
    assert "Unknown setting 'split.tset'" in site.run("dvc", "repro", ok=False).stderr
    with site.params() as params:
        del params["split"]["tset"]
    assert (site.root / "results/lab/model/model.json").is_file()


def test_adding_a_member_in_an_experiment_trains_only_that_member(site):
    members = json.dumps([*MEMBERS, {"layers": 1, "width": 8}]).replace('"', "")
    done = site.run("dvc", "exp", "run", "-S", f"slope_ensemble.members={members}")
    assert "1 trained, 2 taken from the registry" in done.stderr
    assert len(site.versions("lab-members")) == 3
    assert len(site.prefect("SELECT name FROM task_run WHERE name LIKE 'extract%'")) == 1
    assert "promotion.decision" not in site.tags(site.versions("lab")[1])
    assert "results/lab/metrics.json" in json.loads(site.run("dvc", "metrics", "diff", "--all", "--json").stdout)
    site.run("dvc", "plots", "show", "--out", site.root.parent / "plots")
    assert "error_m" in (site.root.parent / "plots/index.html").read_text()


def test_a_moved_project_keeps_its_registry_and_judges_the_applied_experiment(site, monkeypatch, tiny):
    old, site.root = site.root, site.root.rename(site.root.with_name("moved 100% #2"))
    assert "'train@lab' didn't change" in site.run("dvc", "repro").stdout
    assert "promotion.champion_error_m" in site.tags(site.versions("lab")[1])
    monkeypatch.chdir(site.root)
    assert len(csiloc.load("models:/lab/1").predict(tiny)) == len(tiny)
    assert not old.exists()


def test_assemble_mixes_the_matching_members_without_training(site):
    site.run("csiloc", "assemble", "--filter", "params.layers = '1'", "--out", site.root.parent / "mixed")
    [located] = csiloc.load(site.root.parent / "mixed").model.sites.values()
    assert sorted(member.learner.width for member in located.members) == [8, 24]
    assert (len(site.versions("lab-members")), len(site.versions("lab"))) == (3, 3)


def test_assemble_refuses_members_that_saw_its_test_data(site):
    failed = site.run("csiloc", "assemble", "--filter", "params.learner = 'MLP'", "--set", "split.seed=1", ok=False)
    assert "of the ensemble's test samples" in failed.stderr.splitlines()[-1]
    assert not site.shown_as_running()


def test_a_study_stage_reuses_the_members_and_logs_its_table(site):
    with site.params() as params:
        params["studies"] = {"mixing": "lab"}
    assert " 0 trained" in site.run("dvc", "repro", "studies/dvc.yaml:study@mixing").stderr
    [(run,)] = site.mlflow("SELECT run_uuid FROM tags WHERE key = 'study'")
    for name in ("mixing.csv", "mixing.png"):
        logged = site.root / "mlartifacts" / run / "artifacts" / name
        assert logged.read_bytes() == (site.root / "studies" / name).read_bytes()


def test_a_clone_rebuilds_the_registry_from_what_dvc_pulls(site, make_site, monkeypatch, tiny):
    site.run("dvc", "remote", "add", "--default", "shelf", site.root.parent / "remote")
    site.run("dvc", "push")
    site.run("git", "add", ".")
    site.run("git", "commit", "-m", "Share")
    clone = make_site()
    clone.run("git", "clone", site.root, ".")
    clone.run("dvc", "pull")
    assert "'train@lab' didn't change" in clone.run("dvc", "repro").stdout
    assert len(clone.versions("lab-members")) == len(list((site.root / "results/lab/members").iterdir()))
    monkeypatch.chdir(clone.root)
    expected = csiloc.load(site.root / "results/lab/model").predict(tiny)
    assert csiloc.load("models:/lab@champion").predict(tiny).equals(expected)


def test_a_deleted_store_is_refilled_before_a_rerun_so_no_member_is_retrained(site):
    (site.root / "mlflow.db").unlink()
    shutil.rmtree(site.root / "mlartifacts")
    with site.params() as params:
        params["slope_ensemble"]["mixing"] = "median"
    assert " 0 trained" in site.run("dvc", "repro").stderr
    assert len(site.versions("lab")) == 2


def test_nothing_has_touched_the_raw_files(site):
    assert raw_files(site) == site.raw


def test_no_state_is_left_in_the_home_folder(site):
    assert not list((site.root.parent / "home").rglob("*"))
