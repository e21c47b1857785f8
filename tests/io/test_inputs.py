"""Files with the traits of real ones. Each folder under $CSILOC_BENCH_DATA/inputs has one, and its `expected.json`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.reporting.inspection import inspect

ROOT = os.environ.get("CSILOC_BENCH_DATA")
FOLDERS = sorted(file.parent for file in Path(ROOT).glob("inputs/*/expected.json")) if ROOT else []
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="CSILOC_BENCH_DATA names no folder with inputs/ in it"))


def check(survey, expected):
    for name, size in zip(("samples", "arrays", "antennas", "subcarriers"), survey.shape, strict=True):
        assert size == expected.get(name, size), name
    for index, real, imaginary in expected.get("values", []):
        np.testing.assert_allclose(survey.channels()[*index], complex(real, imaginary), rtol=1e-4, atol=1e-8)
    for name in expected.keys() & {"position", "time"}:
        np.testing.assert_allclose(getattr(survey, name), expected[name], rtol=0, atol=1e-5)
    if "frequency_ends" in expected:
        np.testing.assert_allclose(survey.frequency[[0, -1]], expected["frequency_ends"])
    assert len(survey.environments) == expected.get("environments", len(survey.environments))


@pytest.mark.parametrize("folder", FOLDERS or [ABSENT], ids=lambda folder: getattr(folder, "name", "none"))
def test_each_input_gives_its_result_or_a_message_that_names_the_cause(folder):
    expected = json.loads((folder / "expected.json").read_bytes())
    path, causes = folder / expected["input"], expected.get("message_names", [])
    try:
        survey = read(path, **expected["args"])
    except CsilocError as error:
        assert any(cause in str(error).replace(str(path), "") for cause in causes), error
        return
    found = inspect(survey)
    if "samples" not in expected:
        assert any(cause in line for cause in causes for line in (*found.problems, *found.notes))
    elif not any(cause in problem for cause in causes for problem in found.problems):
        check(survey, expected)
    if "env" in expected:
        command = [sys.executable, "-c", "import sys, csiloc_flows.cli as cli; sys.exit(cli.main())", "inspect", path]
        assert subprocess.run(command, env=os.environ | expected["env"]).returncode == expected["exit_status"]
