"""Projects in temporary folders, driven through the installed commands as a user would."""

import json
import os
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import sysconfig
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import matplotlib
import psutil
import pytest
import yaml

from csiloc import io
from csiloc.simulation import Simulation, simulate

PATIENCE = 300
"""Seconds. Only a hang takes this long."""
MEMBERS = [{"layers": 2, "width": 16}, {"layers": 1, "width": 24, "augmentation": 0.5, "fold": 1}]


class Site:
    """A folder to run commands in. Every process started from it carries its mark, and so can be found."""

    def __init__(self, root):
        self.root, self.mark = root, secrets.token_hex(8)
        for folder in (root, root.parent / "home"):
            folder.mkdir(exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "XDG_"))} | {
            "CSILOC_TEST_MARK": self.mark,
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "HOME": str(root.parent / "home"),
            "MPLCONFIGDIR": matplotlib.get_cachedir(),
            "DVC_SITE_CACHE_DIR": str(root.parent / "dvc-site"),
            **{f"GIT_{who}_{what}": "csiloc" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
        }

    def run(self, *words, ok=True, **options):
        words = [str(word) for word in words]
        done = subprocess.run(
            words, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=PATIENCE, **options
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def start(self, *words):
        """In a process group of its own, as a shell would. `output()` reads what it has printed."""
        log = self.root.parent / f"{secrets.token_hex(4)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [str(word) for word in words],
                cwd=self.root,
                env=self.env,
                stdout=file,
                stderr=file,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.output = log.read_text
        return process

    def wait_for(self, condition, process=None):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert process is None or process.poll() is None, process.output()
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)
        return found

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (process.environ().get("CSILOC_TEST_MARK") == self.mark)
        return found

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()

    def init(self, **params):
        """A project whose one survey, `lab`, is the user's own data."""
        self.run("csiloc", "init", ".")
        self.add_visit(0)
        self.run("dvc", "add", "data/raw/lab")
        with self.params() as values:
            values |= {"surveys": {"lab": {"data": "data/raw/lab", "recipe": "knn"}}, "simulations": {}, "studies": {}}
            values |= params
        return self

    def init_ensemble(self, members=MEMBERS, epochs=5, **params):
        lab = {"data": "data/raw/lab", "recipe": "slope-ensemble"}
        return self.init(surveys={"lab": lab}, slope_ensemble={"epochs": epochs, "members": members}, **params)

    def worker(self):
        """A worker is forked from the fork server, and so shows the same command."""
        for process in self.processes():
            with suppress(psutil.Error):
                if all("forkserver" in " ".join(each.cmdline()) for each in (process, process.parent())):
                    return process
        return None

    def results(self):
        return {file: file.read_bytes() for file in (self.root / "results").rglob("*") if file.is_file()}

    def add_visit(self, number, samples=400):
        survey = simulate(Simulation(preset="tiny", track_seed=number, samples=samples))
        io.write(survey, self.root / f"data/raw/lab/visit{number}.npz")

    @contextmanager
    def params(self):
        values = yaml.safe_load((self.root / "params.yaml").read_text())
        yield values
        (self.root / "params.yaml").write_text(yaml.safe_dump(values))

    def mlflow(self, query, *values):
        return self._rows("mlflow.db", query, values)

    def prefect(self, query, *values):
        return self._rows(".csiloc/prefect/prefect.db", query, values)

    def _rows(self, file, query, values):
        if not (self.root / file).exists():
            return []
        with closing(sqlite3.connect(self.root / file, timeout=60)) as database:
            return database.execute(query, values).fetchall()

    def versions(self, name):
        """The run of each version of a registered model, in order."""
        return [
            run for (run,) in self.mlflow("SELECT run_id FROM model_versions WHERE name = ? ORDER BY version", name)
        ]

    def champion(self, name):
        return self.mlflow("SELECT version FROM registered_model_aliases WHERE name = ?", name)[0][0]

    def tags(self, run):
        return dict(self.mlflow("SELECT key, value FROM tags WHERE run_uuid = ?", run))

    def shown_as_running(self):
        unfinished = "WHERE state_type IN ('PENDING', 'RUNNING', 'CANCELLING')"
        return [
            *self.mlflow("SELECT name FROM runs WHERE status = 'RUNNING'"),
            *self.prefect(f"SELECT name FROM flow_run {unfinished} UNION SELECT name FROM task_run {unfinished}"),
        ]

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    @staticmethod
    def http(url, body=None, method=None, **headers):
        """The status and the answer; status 0 if no server is there yet."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = Request(url, data, {"Content-Type": "application/json", **headers}, method=method)
        try:
            answer = build_opener(ProxyHandler({})).open(request, timeout=PATIENCE)
        except HTTPError as error:
            answer = error
        except OSError:
            return 0, None
        with answer:
            text = answer.read().decode()
        return answer.status, json.loads(text) if text.startswith(("{", "[")) else text

    def environment(self, requirements):
        """The `bin` of a virtual environment that holds these requirements and theirs, and nothing else.

        The packages are links to those installed here, which takes a second where pip takes minutes.
        """
        from importlib.metadata import distribution

        from packaging.requirements import Requirement

        folder = self.root.parent / f"env-{secrets.token_hex(4)}"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
        waiting, seen = [Requirement(text) for text in requirements], set()
        while waiting:
            requirement = waiting.pop()
            found = distribution(requirement.name)
            assert requirement.specifier.contains(found.version, prereleases=True), requirement
            for extra in {"", *requirement.extras} - {extra for name, extra in seen if name == found.name}:
                seen.add((found.name, extra))
                needed = map(Requirement, found.requires or ())
                waiting += [each for each in needed if not each.marker or each.marker.evaluate({"extra": extra})]
        for name in {name for name, _ in seen}:
            found = distribution(name)
            for line in found.read_text("RECORD").splitlines():
                top = line.partition(",")[0].partition("/")[0]
                if top not in ("..", "__pycache__") and not os.path.lexists(packages / top):
                    (packages / top).symlink_to(found.locate_file(top))
        return folder / "bin"


@contextmanager
def sites(tmp_path_factory):
    """Makes sites, and ends their processes afterwards. The space is in every path on purpose."""
    made = []

    def make(name="my site"):
        made.append(Site(tmp_path_factory.mktemp("flows") / name))
        return made[-1]

    try:
        yield make
    finally:
        for site in made:
            site.close()


@pytest.fixture(scope="module")
def make_site(tmp_path_factory):
    with sites(tmp_path_factory) as make:
        yield make


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A project after its first `dvc repro` and commit. Tests only read it; `project` is a copy to change."""
    with sites(tmp_path_factory) as make:
        site = make().init_ensemble()
        site.raw = {file: (file.read_bytes(), file.stat().st_mtime) for file in (site.root / "data/raw/lab").iterdir()}
        site.run("dvc", "repro")
        site.run("git", "add", ".")
        site.run("git", "commit", "-m", "First model")
        yield site


@pytest.fixture
def project(trained, tmp_path_factory):
    with sites(tmp_path_factory) as make:
        site = make("größe (1) 100% #2")
        shutil.copytree(trained.root, site.root, symlinks=True, dirs_exist_ok=True)
        yield site


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture(scope="session")
def same_predictions():
    """Asserts that a saved model predicts exactly as the same settings do through `Localizer.fit`."""
    import pandas as pd

    import csiloc

    def check(folder, data):
        saved, survey = csiloc.load(folder), csiloc.read(data)
        direct = csiloc.Localizer(**saved.settings.model_dump()).fit(survey)
        pd.testing.assert_frame_equal(saved.predict(survey), direct.predict(survey), check_exact=True)

    return check
