"""csiloc and its models, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import csiloc

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def source(make_site):
    """A repository of the working tree as it is now."""
    source = make_site()
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=CHECKOUT, text=True)
    for name in (name for name in listed.splitlines() if os.path.lexists(CHECKOUT / name)):
        (source.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, source.root / name, follow_symlinks=False)
    for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        source.run("git", *words)
    return source


@pytest.fixture(scope="module")
def wheel(source):
    """Built from the source distribution, so that both must be whole."""
    source.run(sys.executable, "-m", "build", "--no-isolation")
    [wheel] = (source.root / "dist").glob("*.whl")
    return wheel


def install(site, wheel, what):
    """An environment with csiloc and what its metadata requires, without extras."""
    with zipfile.ZipFile(wheel) as archive:
        [metadata] = [name for name in archive.namelist() if name.endswith("/METADATA")]
        required = message_from_bytes(archive.read(metadata)).get_all("Requires-Dist")
    scripts = site.environment([each for each in required if "extra ==" not in each])
    site.run(
        *PIP, "install", "--no-deps", "--no-build-isolation", "--no-compile", "--target", scripts.parent / "own", what
    )
    [packages] = scripts.parent.glob("lib/*/site-packages")
    for entry in (scripts.parent / "own").glob("csiloc*"):
        entry.rename(packages / entry.name)
    launcher = (scripts.parent / "own/bin/csiloc").read_text().partition("\n")[2]
    (scripts / "csiloc").write_text(f"#!{scripts}/python\n{launcher}")
    (scripts / "csiloc").chmod(0o755)
    return scripts, packages


@pytest.fixture(scope="module")
def site(make_site, wheel):
    site = make_site()
    scripts, site.packages = install(site, wheel, wheel)
    site.env = {name: value for name, value in site.env.items() if name != "PYTHONPATH"}
    site.env["PATH"] = os.pathsep.join([str(scripts), os.environ["PATH"]])
    site.run("csiloc", "init", "site")
    site.root /= "site"
    (site.root / "flows").mkdir()
    (site.root / "flows/__init__.py").write_text("raise SystemExit('a folder of the user was imported')")
    with site.params() as params:
        params["simulations"] = {"table": {"preset": "tiny"}}
        params["surveys"] = {"table": params["surveys"]["table"] | {"recipe": "knn"}}
    site.run("python", "-m", "dvc", "repro")
    return site


def test_a_project_from_the_wheel_reproduces(site):
    assert site.run("python", "-c", "import csiloc; print(csiloc.__file__)").stdout.startswith(str(site.packages))
    assert (site.root / "dvc.yaml").read_bytes() == (CHECKOUT / "dvc.yaml").read_bytes()
    assert site.champion("table") == 1
    assert (site.root / "results/table/report.html").is_file()


def test_a_git_url_installs_the_same_files_as_the_wheel_and_the_checkout(site, source, wheel):
    def contents(root, package):
        files = (file for file in (root / package).rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        return {file.relative_to(root / package): file.read_bytes() for file in files}

    packages = install(source, wheel, f"git+{source.root.as_uri()}")[1]
    for installed, folder in (("csiloc", "csiloc"), ("csiloc_flows", "flows")):
        assert contents(packages, installed) == contents(site.packages, installed) == contents(source.root, folder)


@pytest.fixture(scope="module")
def served(site, make_site):
    """`mlflow models serve` on the champion, with only the model's logged requirements installed."""
    [run] = site.versions("table")
    requirements = (site.root / "mlartifacts" / run / "artifacts/model/requirements.txt").read_text().split()
    server, port = make_site(), site.free_port()
    scripts = server.environment(requirements)
    for name in ("mlflow", "uvicorn"):
        (scripts / name).write_text(f'#!/bin/sh\nexec "{scripts}/python" -m {name} "$@"\n')
        (scripts / name).chmod(0o755)
    server.root = site.root
    server.env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    server.env.pop("PYTHONPATH", None)
    server.env["PATH"] = os.pathsep.join([str(scripts), os.environ["PATH"]])
    missing = "from importlib.util import find_spec; print(*map(find_spec, ['csiloc', 'torch', 'prefect']))"
    assert server.run("python", "-c", missing).stdout.split() == ["None"] * 3
    process = server.start(
        "mlflow", "models", "serve", "-m", "models:/table@champion", "--env-manager", "local", "-p", port
    )
    server.wait_for(lambda: server.http(f"http://127.0.0.1:{port}/ping")[0] == 200, process)
    return f"http://127.0.0.1:{port}/invocations"


def test_the_served_champion_answers_as_predict_does(site, served):
    site.run("csiloc", "predict", "results/table/model", "data/simulated/table", "--out", "../located.csv")
    csi = csiloc.read(site.root / "data/simulated/table").channels()
    status, answer = site.http(served, {"inputs": np.stack([csi.real, csi.imag], -1).tolist()})
    assert status == 200, answer
    printed = pd.read_csv(site.root.parent / "located.csv").drop(columns="file")
    pd.testing.assert_frame_equal(pd.DataFrame(answer["predictions"]), printed)


def test_the_request_in_the_docs_works(site, served):
    [script] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/operations.md").read_text(), re.DOTALL)
    printed = site.run("python", "-c", script.replace("http://127.0.0.1:5001/invocations", served)).stdout
    assert printed.count("'radius'") == 2


def test_an_unusable_sample_is_served_as_null(site, served):
    status, answer = site.http(served, {"inputs": np.zeros((1, 1, 4, 32, 2)).tolist()})
    assert (status, answer["predictions"]) == (200, [{"x": None, "y": None, "radius": None, "reliable": False}])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"inputs": np.ones((2, 1, 4, 31, 2)).tolist()}, "takes (any, 1, 4, 32)"),
        ({"inputs": np.ones((2, 1, 4, 32)).tolist()}, "trained on complex channels"),
        ({"inputs": []}, "has shape (0,)"),
        ({"inputs": [["a", "b"]]}, "array of numbers"),
        ({"inputs": [[1, 2], [3]]}, "shape"),
        ({"inputs": {"cis": [1]}}, "needs csi"),
        ({"inputs": {"csi": np.ones((1, 4, 32, 2)).tolist(), "frequency": list(range(32))}}, "frequency grid"),
        ({"csi": [1]}, "inputs"),
        (b"{not json", "JSON"),
        pytest.param(b'{"inputs": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", "nested too deeply", id="deep"),
    ],
)
def test_a_malformed_request_gets_a_4xx_that_names_the_cause(site, served, body, cause):
    status, answer = site.http(served, body)
    assert status == 400
    assert cause in json.dumps(answer)
