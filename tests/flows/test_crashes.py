"""One pipeline is broken in each way in turn, and must end as an unbroken run would."""

import os
import resource
import signal
from contextlib import suppress

import psutil
import pytest

pytestmark = pytest.mark.slow

SMALL, LARGE = {"layers": 1, "width": 8}, {"layers": 3, "width": 1024}


@pytest.fixture(scope="module")
def site(make_site):
    return make_site().init(
        surveys={"lab": {"data": "data/raw/lab", "recipe": "slope-ensemble"}},
        slope_ensemble={"epochs": 30, "members": [SMALL, LARGE]},
    )


def worker(site):
    """A worker is forked from the fork server, and so shows the same command."""
    for process in site.processes():
        with suppress(psutil.Error):
            if all("forkserver" in " ".join(each.cmdline()) for each in (process, process.parent())):
                return process
    return None


def test_kill_9_leaves_no_process_and_no_result(site):
    repro = site.start("dvc", "repro")
    site.wait_for(lambda: site.mlflow("SELECT 1 FROM runs WHERE status = 'FINISHED'"), repro)
    os.killpg(repro.pid, signal.SIGKILL)
    repro.wait()
    site.wait_for(lambda: not site.processes())
    [site.finished] = site.versions("lab-members")
    assert site.shown_as_running()
    assert not (site.root / "results/lab/model").exists()


def test_ctrl_c_closes_its_own_runs_and_those_of_the_crash(site):
    repro = site.start("dvc", "repro")
    site.wait_for(lambda: worker(site), repro)
    os.killpg(repro.pid, signal.SIGINT)
    assert repro.wait() != 0
    site.wait_for(lambda: not site.processes())
    assert "csiloc: interrupted" in repro.output()
    assert "Traceback" not in repro.output()
    assert not site.shown_as_running()


def test_a_disk_that_takes_no_more_gets_one_message(site):
    """The limit lets the databases grow, but not the large member's weights."""
    failed = site.run(
        "dvc", "repro", ok=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, [2**23] * 2)
    )
    [message] = [line for line in failed.stderr.splitlines() if line.startswith("csiloc:")]
    assert "File too large" in message
    assert site.versions("lab-members") == [site.finished]


def test_a_killed_worker_is_replaced_and_the_result_is_that_of_an_unbroken_run(site, same_predictions):
    repro = site.start("dvc", "repro")
    site.wait_for(lambda: worker(site), repro).kill()
    assert repro.wait() == 0, repro.output()
    assert site.prefect("SELECT run_count FROM task_run WHERE run_count > 1") == [(2,)]
    assert "1 trained, 1 taken from the registry" in repro.output()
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
