import os

import numpy as np
import pytest

from csiloc import Localizer, Survey
from csiloc.simulation import Simulation, simulate

# A developer's own servers, and an enclosing DVC stage, must not reach the tests.
for name in [name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_", "DVC_"))]:
    del os.environ[name]


@pytest.fixture(scope="session")
def tiny():
    return simulate(Simulation(preset="tiny"))


@pytest.fixture(scope="session")
def revisit():
    """The same room on another track."""
    return simulate(Simulation(preset="tiny", track_seed=7))


@pytest.fixture(scope="session")
def rooms():
    return simulate(Simulation(preset="rooms", grid=7, sweeps=2, subcarriers=81))


@pytest.fixture(scope="session")
def auto(tiny):
    return Localizer(effort="low").fit(tiny)


@pytest.fixture
def noise_survey():
    def make(samples, seed=0, **columns):
        rng = np.random.default_rng(seed)
        csi, position = rng.random((samples, 2, 8)), np.random.default_rng(seed + 1).random((samples, 2)) * 4
        return Survey(csi, **({"position": position} | columns))

    return make


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns what it printed to each stream."""

    from csiloc_flows.cli import main

    def run(*words, ok=True):
        capsys.readouterr()
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert (status == 0) == ok, out + err
        assert ok or (not out and err.splitlines()[-1].startswith("csiloc: ") and "Traceback" not in err), out + err
        return out, err

    return run
