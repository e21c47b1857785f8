"""A retraining is broken in each way, keeps the last results, and must end as an unbroken run would."""

import os
import resource
import signal

import pytest

pytestmark = pytest.mark.slow

LARGE = {"layers": 3, "width": 1024}


@pytest.fixture
def site(project):
    """Its next run has one large member to train."""
    with project.params() as params:
        params["slope_ensemble"]["members"].append(LARGE)
    return project


def test_after_kill_9_and_ctrl_c_nothing_runs_on_or_is_shown_as_running(site):
    before, repro = site.results(), site.start("dvc", "repro")
    site.wait_for(site.worker, repro)
    os.killpg(repro.pid, signal.SIGKILL)
    repro.wait()
    site.wait_for(lambda: not site.processes())
    assert site.shown_as_running()

    repro = site.start("dvc", "repro")
    site.wait_for(site.worker, repro)
    os.killpg(repro.pid, signal.SIGINT)
    assert repro.wait() != 0
    site.wait_for(lambda: not site.processes())
    assert "csiloc: interrupted" in repro.output()
    assert "Traceback" not in repro.output()
    assert not site.shown_as_running()
    assert site.results() == before


@pytest.mark.parametrize(("room", "cause"), [(2**23, "File too large"), (2**17, "Is the disk full?")])
def test_a_disk_that_takes_no_more_gets_one_message(site, room, cause):
    """The first limit stops the large member's weights, and the second a new MLflow database.

    The stage runs alone, since the second would stop DVC's own database too.
    """
    if room < (database := site.root / "mlflow.db").stat().st_size:
        database.unlink()
    site.run("csiloc", "stage", "plan")
    before = site.results()
    failed = site.run(
        "csiloc",
        "stage",
        "train",
        "lab",
        ok=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, [room] * 2),
    )
    [message] = [line for line in failed.stderr.splitlines() if line.startswith("csiloc:")]
    assert cause in message
    assert site.results() == before


def test_a_killed_worker_is_replaced_and_the_result_is_that_of_an_unbroken_run(site, same_predictions):
    repro = site.start("dvc", "repro")
    site.wait_for(site.worker, repro).kill()
    assert repro.wait() == 0, repro.output()
    assert site.prefect("SELECT run_count FROM task_run WHERE run_count > 1") == [(2,)]
    assert "1 trained, 2 taken from the registry" in repro.output()
    assert not site.shown_as_running()
    assert not list((site.root / ".csiloc/work/sessions").iterdir())
    same_predictions(site.root / "results/lab/model", site.root / "data/raw/lab")


def test_two_trainings_at_once_in_a_new_folder_both_succeed(make_site, same_predictions):
    """One of them has a candidate class from the folder, which workers and `predict` must import."""
    site = make_site()
    site.add_visit(0, samples=200)
    (site.root / "mine.py").write_text("from sklearn.linear_model import Ridge\n\nclass Mine(Ridge):\n    pass\n")
    options = {"auto": ["--effort", "low", "--set", "auto.candidates=[{path: mine.Mine}]"], "knn": []}
    both = [
        site.start("csiloc", "train", "data/raw/lab", "--recipe", name, "--out", name, *options[name])
        for name in options
    ]
    for process in both:
        assert process.wait() == 0, process.output()
    assert len(site.versions("lab")) == 2
    assert not site.shown_as_running()
    same_predictions(site.root / "knn", site.root / "data/raw/lab")
    [(run,)] = site.mlflow(
        "SELECT run_uuid FROM tags WHERE key = 'csiloc.candidates' AND value = 'mine.Mine' "
        "INTERSECT SELECT run_id FROM model_versions WHERE name = 'lab-members'"
    )
    member = site.root / "mlartifacts" / run / "artifacts/model"
    assert len(site.run("csiloc", "predict", member, "data/raw/lab").stdout.splitlines()) == 201
    (site.root / "mine.py").unlink()
    code = (
        "import csiloc, mlflow, sys; csi = csiloc.read('data/raw/lab').channels(); "
        "print(len(mlflow.pyfunc.load_model(sys.argv[1]).predict(csi)))"
    )
    site.env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    assert site.run("python", "-c", code, member).stdout.split() == ["200"]
