"""A project that csiloc 0.1 made keeps working.

The archive holds it after two runs of `dvc repro`, with what 0.1 predicted from each version as expected-N.csv.
"""

import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import csiloc

DATA = "data/simulated/lab"


@pytest.fixture
def site(make_site, monkeypatch):
    site = make_site()
    with tarfile.open(Path(__file__).with_name("released-project.tar.xz")) as archive:
        archive.extractall(site.root, filter="data")
    site.run("git", "init")
    site.env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    monkeypatch.chdir(site.root)
    return site


def check(predicted, version):
    expected = pd.read_csv(f"expected-{version}.csv")
    pd.testing.assert_frame_equal(predicted[list(expected)], expected, check_dtype=False, atol=1e-4)


def test_its_results_show_its_versions_load_and_it_rolls_back(site, cli):
    survey = csiloc.read(DATA)
    assert "lab (simulated)  slope-ensemble" in cli("results")[0]
    for model in ("results/lab/model", "models:/lab@champion"):
        check(csiloc.load(model).predict(survey), 2)
    cli("rollback", "lab")
    check(csiloc.load("models:/lab@champion").predict(survey), 1)
    assert "those of version 2, but the champion is version 1" in cli("results")[0]


@pytest.mark.slow
def test_its_members_assemble(site):
    site.run("csiloc", "assemble", "--filter", "params.width = '16'", "--out", "mixed")
    [located] = csiloc.load("mixed").model.sites.values()
    assert (len(located.members), len(site.versions("lab-members"))) == (2, 3)


@pytest.mark.slow
def test_mlflow_loads_its_versions(site):
    """With csiloc imported, its own loader serves the model. Without it, the code that the model carries does."""
    # This tells the store where the project now lies.
    csiloc.load("models:/lab/1")
    for first in ("import csiloc", "pass"):
        code = (
            f"{first}; import mlflow, numpy; csi = numpy.load('{DATA}/survey.npz')['csi']; "
            "mlflow.pyfunc.load_model('models:/lab/1').predict(csi).to_csv('served.csv')"
        )
        site.run(sys.executable, "-c", code)
        check(pd.read_csv("served.csv"), 1)


@pytest.mark.slow
def test_its_pipeline_runs_and_keeps_a_users_file_among_the_simulated_ones(site):
    (mine := site.root / DATA / "day1.csv").write_text("measured")
    assert "day1.csv" in site.run("dvc", "repro", ok=False).stderr
    mine.rename("day1.csv")
    site.run("dvc", "repro")
    assert "Against version 2" in site.tags(site.versions("lab")[2])["promotion.reason"]
    check(csiloc.load("models:/lab/2").predict(csiloc.read(DATA)), 2)
