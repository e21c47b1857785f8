"""A real Dask scheduler, two workers and an MLflow server, all on loopback."""

import os
import signal

import psutil
import pytest

pytestmark = pytest.mark.slow


def test_the_same_tasks_run_on_a_cluster_that_loses_a_worker(make_site, same_predictions):
    from distributed import Client

    lab, site = make_site(), make_site()
    scheduler, tracking = f"tcp://127.0.0.1:{lab.free_port()}", f"http://127.0.0.1:{lab.free_port()}"
    lab.env |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = lab.start("mlflow", "server", "--workers", 1, "--port", tracking.rpartition(":")[2])
    lab.start("dask", "scheduler", "--host", scheduler, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    alone = ["--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
    workers = {name: lab.start("dask", "worker", scheduler, "--name", name, *alone) for name in ("one", "two")}
    site.init(
        surveys={"lab": {"data": "data/raw/lab", "recipe": "slope-ensemble"}},
        slope_ensemble={"epochs": 5, "members": [{"layers": 1, "width": 8}, {"layers": 2, "width": 8}]},
        compute={"cluster": scheduler, "work": str(lab.root / "shared")},
    )
    site.add_visit(1, samples=3000)
    site.env["MLFLOW_TRACKING_URI"] = tracking
    lab.wait_for(lambda: lab.http(f"{tracking}/health")[0] == 200, server)

    def fitting(dask_scheduler):
        """The worker and the size in bytes of each member's task that is under way."""
        from cloudpickle import dumps

        tasks = [task for task in dask_scheduler.tasks.values() if task.processing_on and task.key.startswith("fit")]
        return [(task.processing_on.name, len(dumps(task.run_spec))) for task in tasks]

    with Client(scheduler, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        repro = site.start("dvc", "repro")
        name, size = site.wait_for(lambda: client.run_on_scheduler(fitting), repro)[0]
        assert not [each for each in psutil.Process(repro.pid).children(True) if "forkserver" in str(each.cmdline())]
        os.killpg(workers[name].pid, signal.SIGKILL)
    assert repro.wait() == 0, repro.output()

    assert size < 100_000 < min(file.stat().st_size for file in (lab.root / "shared").glob("*/features/*.npy"))
    assert (len(lab.versions("lab-members")), lab.champion("lab")) == (2, 1)
    assert not (site.root / "mlflow.db").exists()
    assert not lab.shown_as_running() + site.shown_as_running()
    same_predictions(site.root / "results/lab/model", site.root / "data/raw/lab")
    by_uri, by_folder = (
        site.run("csiloc", "predict", model, "data/raw/lab").stdout
        for model in ("models:/lab@champion", "results/lab/model")
    )
    assert by_uri == by_folder
