"""A project's life under real DVC, Prefect and MLflow. A test that changes it works on a copy, at another path."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import csiloc
from csiloc import io

pytestmark = pytest.mark.slow


def test_the_flow_gives_the_model_that_the_library_does(trained, same_predictions):
    same_predictions(trained.root / "results/lab/model", trained.root / "data/raw/lab")


def test_the_result_names_its_split_and_that_the_data_is_simulated(trained):
    table = trained.run("csiloc", "results").stdout
    metrics = json.loads((trained.root / "results/lab/metrics.json").read_text())
    row = next(line.split() for line in table.splitlines() if line.startswith("lab "))
    assert row[:3] == ["lab", "(simulated)", "slope-ensemble"]
    error = metrics["test"]["mean_error_m"]
    assert float(row[3]) == pytest.approx(error if "Mean (m)" in table else 100 * error, rel=0.01)
    assert "by position" in table


def test_every_member_is_a_run_with_a_model_that_takes_raw_channels(trained, monkeypatch, tiny):
    monkeypatch.chdir(trained.root / "data")
    members, [model] = trained.versions("lab-members"), trained.versions("lab")
    assert len(members) == 2
    for number, run in enumerate(members, 1):
        tags = trained.tags(run)
        assert len(tags["mlflow.source.git.commit"]) == 40
        assert tags["data_fingerprint"] == trained.tags(model)["data_fingerprint"]
        assert ("learner", "MLP") in trained.mlflow("SELECT key, value FROM params WHERE run_uuid = ?", run)
        curve = trained.mlflow("SELECT step FROM metrics WHERE run_uuid = ? AND key = 'validation_error_m'", run)
        assert sorted(step for (step,) in curve) == [1, 2, 3, 4, 5]
        assert len(csiloc.load(f"models:/lab-members/{number}").predict(tiny)) == len(tiny)
        assert f"models:/lab-members/{number} run {run}" in trained.tags(model).values()
    assert csiloc.load("models:/lab@champion").predict(tiny).equals(csiloc.load("../results/lab/model").predict(tiny))
    assert (trained.root / "mlartifacts" / model / "artifacts/report.html").is_file()


def test_prefect_has_each_task_and_nothing_is_left_running(trained):
    names = [name for (name,) in trained.prefect("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")]
    assert sorted(name.split()[0] for name in names) == ["augment", "extract", "mlp", "mlp"]
    assert not trained.shown_as_running()
    assert not trained.processes()
    assert not trained.run("git", "status", "--porcelain").stdout


def test_the_terminal_the_metrics_and_mlflow_set_the_model_beside_the_guess(trained):
    check_verdict(trained, "lab", trained.run("csiloc", "results").stdout, "centre_mean_error_m")
    assert "models:/lab/1" in (trained.root / "results/lab/report.html").read_text()


def check_verdict(site, name, printed, guess):
    metrics, [run] = json.loads((site.root / f"results/{name}/metrics.json").read_text()), site.versions(name)
    logged = dict(site.mlflow("SELECT key, value FROM metrics WHERE run_uuid = ?", run))
    for figure in (guess, guess.replace("centre", "baseline").replace("guess", "baseline"), "places"):
        assert logged[f"test_{figure}"] == pytest.approx(metrics["test"][figure])
    for line in ("verdict", "advice"):
        assert metrics[line] == site.tags(run)[line]
        assert metrics[line] in printed


def test_nothing_has_touched_the_raw_files_or_the_home_folder(trained):
    assert {file: (file.read_bytes(), file.stat().st_mtime) for file in trained.raw} == trained.raw
    assert not list((trained.root.parent / "home").rglob("*"))


def test_a_moved_project_keeps_its_registry_and_an_unread_setting_reruns_nothing(project, monkeypatch, tiny):
    runs = project.mlflow("SELECT run_uuid FROM runs")
    with project.params() as params:
        params["cascade"]["scalars"] = True
        params["compute"] |= {"cache_gb": 3, "device": "cpu"}
    assert "'train@lab' didn't change" in project.run("dvc", "repro").stdout
    assert project.mlflow("SELECT run_uuid FROM runs") == runs
    assert all(project.root.as_uri() in source for (source,) in project.mlflow("SELECT source FROM model_versions"))
    monkeypatch.chdir(project.root)
    assert len(csiloc.load("models:/lab/1").predict(tiny)) == len(tiny)


def test_a_failed_retraining_keeps_every_result(project):
    before = project.results()
    (project.root / "data/raw/lab/visit1.npz").write_bytes(b"PK cut off")
    assert "visit1.npz" in project.run("dvc", "repro", ok=False).stderr
    assert project.results() == before


def test_the_pipeline_keeps_a_users_files_in_its_folders(make_site):
    site = make_site()
    site.run("csiloc", "init", ".")
    with site.params() as params:
        params |= {"surveys": {}, "simulations": {"table": {"preset": "tiny", "samples": 20}}, "studies": {}}
    mine = [site.root / name for name in ("data/simulated/table/day1.csv", "plans/floor.pdf")]
    for file in mine:
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    for stage in ("plan", "simulate@table"):
        assert "left alone" in site.run("dvc", "repro", stage, ok=False).stderr
    assert [file.read_text() for file in mine] == ["mine", "mine"]


def test_assemble_mixes_the_matching_members_and_keeps_the_files_beside_the_model(project):
    shutil.copytree(project.root / "results/lab/model", out := project.root / "mixed")
    (out / "notes.txt").write_text("mine")
    project.run("csiloc", "assemble", "--filter", "params.layers = '1'", "--out", out)
    [located] = csiloc.load(out).model.sites.values()
    assert [member.estimator.width for member in located.members] == [24]
    assert (len(project.versions("lab-members")), len(project.versions("lab"))) == (2, 2)
    assert (out / "notes.txt").read_text() == "mine"


def test_assemble_refuses_members_that_saw_its_test_data(project):
    failed = project.run("csiloc", "assemble", "--filter", "params.learner = 'MLP'", "--set", "split.seed=1", ok=False)
    assert "test samples" in failed.stderr.splitlines()[-1]
    assert not project.shown_as_running()


def test_an_experiment_trains_only_its_new_member_shows_all_and_is_judged_later(project):
    with project.params() as params:
        members = json.dumps([*params["slope_ensemble"]["members"], {"layers": 1, "width": 8}]).replace('"', "")
    done = project.run("dvc", "exp", "run", "-S", f"slope_ensemble.members={members}")
    assert "1 trained, 2 taken from the registry" in done.stderr
    assert len(project.versions("lab-members")) == 3
    assert len(project.prefect("SELECT name FROM task_run WHERE name LIKE 'extract%'")) == 1

    [_, run] = project.versions("lab")
    nested = project.mlflow("SELECT name FROM runs JOIN tags USING (run_uuid) WHERE value = ?", run)
    assert sorted(name.endswith("(reused)") for (name,) in nested) == [False, True, True]
    assert {each for each in nested if "reused" in each[0]} <= set(project.prefect("SELECT name FROM task_run"))

    assert "results/lab/metrics.json" in json.loads(project.run("dvc", "metrics", "diff", "--all", "--json").stdout)
    project.run("dvc", "plots", "show", "--out", project.root.parent / "plots")
    assert "error_m" in (project.root.parent / "plots/index.html").read_text()
    assert "promotion.decision" not in project.tags(run)
    assert "those of version 2, but the champion is version 1" in project.run("csiloc", "results").stdout
    assert "'train@lab' didn't change" in project.run("dvc", "repro").stdout
    assert "promotion.champion_error_m" in project.tags(run)


def test_a_study_stage_reuses_the_members_and_logs_its_table(project):
    with project.params() as params:
        params["studies"] = {"mixing": "lab"}
    assert " 0 trained" in project.run("dvc", "repro", "studies/dvc.yaml:study@mixing").stderr
    [(run,)] = project.mlflow("SELECT run_uuid FROM tags WHERE key = 'study'")
    for name in ("mixing.csv", "mixing.png"):
        logged = project.root / "mlartifacts" / run / "artifacts" / name
        assert logged.read_bytes() == (project.root / "studies" / name).read_bytes()


def test_a_clone_rebuilds_the_registry_from_what_dvc_pulls(project, make_site, monkeypatch, tiny):
    project.run("dvc", "remote", "add", "--default", "shelf", project.root.parent / "remote")
    project.run("dvc", "push")
    project.run("git", "commit", "-am", "Share")
    clone = make_site()
    clone.run("git", "clone", project.root, ".")
    clone.run("dvc", "pull")
    assert "'train@lab' didn't change" in clone.run("dvc", "repro").stdout
    assert [clone.tags(run)["mlflow.parentRunId"] for run in clone.versions("lab-members")] == clone.versions("lab") * 2
    monkeypatch.chdir(clone.root)
    expected = csiloc.load(project.root / "results/lab/model").predict(tiny)
    assert csiloc.load("models:/lab@champion").predict(tiny).equals(expected)


@pytest.mark.parametrize("loss", ["store", "runs"])
def test_what_mlflow_has_lost_is_restored_before_a_rerun_so_no_member_is_retrained(project, loss):
    if loss == "store":
        (project.root / "mlflow.db").unlink()
        shutil.rmtree(project.root / "mlartifacts")
    else:
        project.env |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
        code = (
            "from csiloc.registry import runs, store; from csiloc.registry.project import Project; "
            "client = store.connect(Project.find()); print(client.tracking_uri); "
            "[client.delete_run(run.info.run_id) for run in runs.search(client, '')]"
        )
        address = project.run(sys.executable, "-c", code).stdout.strip()
        project.run("mlflow", "gc", "--backend-store-uri", address, "--tracking-uri", address)
        assert not project.mlflow("SELECT 1 FROM runs")
    with project.params() as params:
        params["slope_ensemble"]["mixing"] = "median"
    (mine := project.root / "results/lab/model/notes.txt").write_text("mine")
    assert " 0 trained" in project.run("dvc", "repro").stderr
    assert mine.read_text() == "mine"
    [_, run] = project.versions("lab")
    assert ("Against version 1" if loss == "runs" else "no champion") in project.tags(run)["promotion.reason"]


def test_surveys_of_signal_strength_and_of_zones_alone_get_a_verdict_and_their_problems(project):
    rng = np.random.default_rng(0)
    position = np.repeat(rng.uniform(0, 20, (40, 2)), 4, axis=0)
    levels = -40 - 25 * np.log10(1 + np.linalg.norm(position[:, None] - rng.uniform(0, 20, (6, 2)), axis=2))
    levels += rng.normal(0, 1, levels.shape)
    levels[1] = np.nan
    scans = csiloc.Survey(None, position, rssi=levels, group=np.repeat(np.arange(40), 4))
    io.write(scans, project.root / "data/raw/scans.npz")
    zones = replace(scans, position=None, zone=np.where(position[:, 0] < 10, "west", "east"))
    io.write(zones, project.root / "data/raw/zones.npz")
    with project.params() as params:
        params["surveys"] = {name: {"data": f"data/raw/{name}.npz", "recipe": "knn"} for name in ("scans", "zones")}
    done = project.run("dvc", "repro")
    check_verdict(project, "scans", done.stdout, "centre_mean_error_m")
    check_verdict(project, "zones", done.stdout, "guess_zone_accuracy")
    assert pd.read_csv(project.root / "results/zones/errors.csv").empty
    problems = json.loads(project.run("csiloc", "inspect", "data/raw/scans.npz", "--json").stdout)["problems"]
    assert problems
    assert all(problem in done.stderr for problem in problems)
