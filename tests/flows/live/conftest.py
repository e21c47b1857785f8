"""Small models of each kind, and the ways to reach a server."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from csiloc import Localizer, Survey
from csiloc.simulation import Simulation, simulate

MARKUP = '<img src=x onerror="document.title=1">'


def saved(survey, folder, recipe="knn"):
    Localizer(recipe, "low").fit(survey).save(folder)
    return folder


@pytest.fixture(scope="session")
def channels(tiny, tmp_path_factory):
    """The folder of a model of complex channels."""
    return saved(tiny, tmp_path_factory.mktemp("live") / "channels")


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """The folder of a model of signal strength on three floors, one of which has markup for a name."""
    survey = simulate(Simulation(preset="floors", grid=5, sweeps=2))
    zone = np.where(survey.zone == "floor 2", MARKUP, survey.zone)
    return saved(replace(survey, zone=zone, reading={"format": "table"}), tmp_path_factory.mktemp("live") / "scans")


@pytest.fixture(scope="session")
def walks():
    """Twelve short walks in that building, with the times and levels that JSON keeps."""
    survey = simulate(Simulation(preset="walks", samples=96))
    return Survey(
        rssi=survey.rssi, array_names=survey.array_names, time=survey.time, group=survey.group.astype(str),
        position=survey.position, zone=survey.zone,
    )  # fmt: skip


@pytest.fixture(scope="session")
def lines(walks):
    """Those walks as JSON lines."""

    def line(time, device, levels):
        heard = {name: float(level) for name, level in zip(walks.array_names, levels, strict=True) if level == level}
        return json.dumps({"time": time, "device": device, "rssi": heard}) + "\n"

    return list(map(line, walks.time, walks.group, walks.rssi))


@pytest.fixture(scope="module")
def site(make_site):
    return make_site()


@pytest.fixture
def serve(site):
    """Starts `csiloc serve` on a free port. The process has a `url`, and must end cleanly when it is told to."""
    started = []

    def start(*words, command="csiloc"):
        started.append(process := site.start(command, "serve", *words, "--port", 0))
        process.url = site.wait_for(lambda: re.search(r"Map: (\S+)\n", process.output()), process)[1]
        assert site.http(f"{process.url}/health")[0] == 200
        return process

    yield start
    for process in started:
        process.terminate()
        assert process.wait(60) == 0, process.output()
        assert "Traceback" not in process.output()
