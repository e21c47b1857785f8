"""The documented cluster on loopback: Dask, and MLflow and Prefect over PostgreSQL and an S3 server."""

import json
import os
import shutil
import signal
import subprocess
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

pytestmark = pytest.mark.slow

LOGIN = "tester:password"
S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "password"}


def program(name, *folders):
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)])) or pytest.skip(
        f"needs {name}, which .ci/run installs"
    )


@pytest.fixture
def lab(make_site):
    site = make_site()
    site.env |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}
    yield site
    site.close()


@pytest.fixture
def postgres(lab):
    """The address of a server with the databases `mlflow` and `prefect`."""
    folder = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    user, port = "nobody" if os.geteuid() == 0 else None, lab.free_port()
    with TemporaryDirectory() as data:

        def run(name, *words):
            subprocess.run([folder / name, *words], user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(data, user)
        run("initdb", "--no-sync", "-A", "trust", "-E", "UTF8", "-U", "tester", data)
        run("pg_ctl", "start", "-D", data, "-l", f"{data}/log", "-o", f"-F -h 127.0.0.1 -p {port} -k {data}")
        try:
            for name in ("mlflow", "prefect"):
                run("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "tester", name)
            yield f"tester@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-D", data, "-m", "immediate")


@pytest.fixture
def s3(lab):
    """A client of SeaweedFS, which has the bucket `lab`."""
    import boto3

    parts = ("master", "volume", "filer", "s3")
    ports = {f"-{part}.port{kind}": lab.free_port() for part in parts for kind in ("", ".grpc")}
    address = f"http://127.0.0.1:{ports['-s3.port']}"
    lab.env |= S3_KEYS | {"MLFLOW_S3_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}
    server = lab.start(
        *(program("weed"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    )
    lab.wait_for(lambda: lab.http(address)[0], server)
    client = boto3.client("s3", endpoint_url=address, **{name.lower(): key for name, key in S3_KEYS.items()})
    client.create_bucket(Bucket="lab")
    return client


def test_a_scheduled_run_outlasts_a_lost_worker_and_a_restart_of_mlflow(lab, postgres, s3, make_site, same_predictions):
    import psycopg2
    from distributed import Client

    def rows(database, query):
        with closing(psycopg2.connect(f"postgresql://{postgres}/{database}")) as link, link.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchall()

    def start_mlflow():
        stores = ["--backend-store-uri", f"postgresql+psycopg2://{postgres}/mlflow"]
        stores += ["--artifacts-destination", "s3://lab/mlflow"]
        return lab.start("mlflow", "server", "--workers", 1, "--port", tracking.rpartition(":")[2], *stores)

    scheduler, tracking, prefect = (f"{kind}://127.0.0.1:{lab.free_port()}" for kind in ("tcp", "http", "http"))
    lab.env |= {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgres}/prefect",
        "PREFECT_SERVER_API_AUTH_STRING": LOGIN,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    mlflow = start_mlflow()
    server = lab.start("prefect", "server", "start", "--no-ui", "--port", prefect.rpartition(":")[2])
    lab.start("dask", "scheduler", "--host", scheduler, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    alone = ["--nthreads", 1, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
    workers = {name: lab.start("dask", "worker", scheduler, "--name", name, *alone) for name in ("one", "two")}

    site = make_site().init_ensemble(compute={"cluster": scheduler, "work": str(lab.root / "shared")})
    site.add_visit(1, samples=3000)
    site.env |= S3_KEYS | {"MLFLOW_TRACKING_URI": tracking, "AWS_EC2_METADATA_DISABLED": "true"}
    site.run("dvc", "remote", "add", "--default", "lab", "s3://lab/dvc")
    site.run("dvc", "remote", "modify", "lab", "endpointurl", s3.meta.endpoint_url)
    # The server's address and its password are in the user's profile alone.
    (home := site.root.parent / "home/.prefect").mkdir()
    (home / "profiles.toml").write_text(
        f'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "{prefect}/api"\nPREFECT_API_AUTH_STRING = "{LOGIN}"\n'
    )
    lab.wait_for(lambda: lab.http(f"{tracking}/health")[0] == 200, mlflow)
    lab.wait_for(lambda: lab.http(f"{prefect}/api/health")[0] == 200, server)
    ui = site.start("csiloc", "ui")
    site.wait_for(lambda: "Ctrl-C" in ui.output(), ui)
    [(deployment,)] = rows("prefect", "SELECT id FROM deployment WHERE entrypoint LIKE '%retrain'")

    def ended():
        return rows("prefect", "SELECT state_name FROM flow_run WHERE deployment_id IS NOT NULL AND end_time < now()")

    def log():
        return "\n".join(line for (line,) in rows("prefect", "SELECT message FROM log ORDER BY timestamp"))

    def fitting(dask_scheduler):
        """The worker and the size in bytes of each member's task that is under way."""
        from cloudpickle import dumps

        tasks = [task for task in dask_scheduler.tasks.values() if task.processing_on and task.key.startswith("fit")]
        return [(task.processing_on.name, len(dumps(task.run_spec))) for task in tasks]

    with Client(scheduler, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        login = {"Authorization": f"Basic {b64encode(LOGIN.encode()).decode()}"}
        start = f"{prefect}/api/deployments/{deployment}/create_flow_run"
        assert site.http(start, {"parameters": {"push": True}}, **login)[0] == 201
        found = site.wait_for(lambda: client.run_on_scheduler(fitting) or ended(), ui)
        assert not ended(), log()
        name, size = found[0]
        assert not [each for each in psutil.Process(ui.pid).children(True) if "forkserver" in str(each.cmdline())]
        for process in (workers[name], mlflow):
            os.killpg(process.pid, signal.SIGKILL)
    # Down for longer than csiloc waits for a wrong address, counted from when a member is ready to register.
    site.wait_for(lambda: list((lab.root / "shared").glob("*/sessions/*/*/member")), ui)
    with pytest.raises(subprocess.TimeoutExpired):
        ui.wait(15)
    start_mlflow()
    assert site.wait_for(ended, ui) == [("Completed",)], log()

    # A task carries no features. The one small table is the signal strength, for the baselines.
    tables = sorted(file.stat().st_size for file in (lab.root / "shared").glob("*/features/*.npy"))
    assert size < 100_000 < tables[1]
    assert rows("mlflow", "SELECT name, version FROM registered_model_aliases") == [("lab", 1)]
    assert rows("mlflow", "SELECT status FROM runs") == [("FINISHED",)] * 3
    assert not any((site.root / name).exists() for name in ("mlflow.db", "mlartifacts", ".csiloc/prefect"))
    stored = [each["Key"] for each in s3.list_objects_v2(Bucket="lab")["Contents"]]
    assert sum(key.startswith("mlflow/") and key.endswith("model.safetensors") for key in stored) == 3
    assert json.loads(site.run("dvc", "status", "--cloud", "--json").stdout) == {}
    assert any(key.startswith("dvc/") for key in stored)
    same_predictions(site.root / "results/lab/model", site.root / "data/raw/lab")
    by_uri, by_folder = (
        site.run("csiloc", "predict", model, "data/raw/lab").stdout
        for model in ("models:/lab@champion", "results/lab/model")
    )
    assert by_uri == by_folder
