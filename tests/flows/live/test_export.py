import io
import json
import re
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import csiloc
from csiloc.simulation import Simulation, simulate

STORED = Path(__file__).parents[2] / "persistence/stored/v1"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_an_export_replaces_an_earlier_one_and_nothing_else(cli, channels, scans, tmp_path):
    folder = tmp_path / "export"
    cli("export", channels, folder)
    cli("export", scans, folder, "--name", "office")
    assert [entry.name for entry in (folder / "src").iterdir()] == ["office"]
    (folder / "notes.txt").write_text("mine")
    assert "notes.txt" in cli("export", channels, folder, ok=False)[1]
    (tmp_path / "pyproject.toml").write_text("mine")
    for other in (tmp_path, channels):
        assert "left alone" in cli("export", channels, other, ok=False)[1]
    assert (tmp_path / "pyproject.toml").read_text() == (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["my-lab", "json", "numpy", "class", "../up"])
def test_a_name_that_would_not_import_is_refused(cli, channels, tmp_path, name):
    assert repr(name) in cli("export", channels, tmp_path / "export", "--name", name, ok=False)[1]
    assert not list(tmp_path.iterdir())


def test_candidates_declare_scikit_learn(cli, tmp_path):
    assert "also requires scikit-learn==" in cli("export", STORED / "custom", tmp_path)[0]
    assert {"scikit-learn", "skops"} <= {each.partition("==")[0] for each in project(tmp_path)["dependencies"]}


def installed(site, folder, extra=None):
    """The `bin` of an environment with the export and what it declares, and nothing else."""
    declared = project(folder)
    scripts = site.environment(declared["dependencies"] + declared["optional-dependencies"].get(extra, []))
    site.run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", scripts.parent, folder)
    site.run(
        *PIP, "--python", scripts / "python", "install", "--no-index", "--no-compile", *scripts.parent.glob("*.whl")
    )
    return scripts


@pytest.fixture(scope="module")
def site(make_site):
    site = make_site()
    site.env.pop("PYTHONPATH", None)
    return site


@pytest.mark.slow
def test_a_clean_environment_tracks_as_csiloc_does(site, cli, scans, walks, lines, tmp_path):
    cli("export", scans, folder := tmp_path / "export")
    scripts = installed(site, folder)
    found = "from importlib.util import find_spec; import sys; print([n for n in sys.argv[1:] if find_spec(n)])"
    heavy = ["csiloc", "torch", "mlflow", "prefect", "dvc", "sklearn", "pandas", "scipy"]
    assert site.run(scripts / "python", "-c", found, *heavy).stdout == "[]\n"
    kilobytes = site.run("du", "-skL", *scripts.parent.glob("lib/*/site-packages")).stdout.split()[0]
    assert 10_000 < int(kilobytes) < 200_000

    (file := tmp_path / "walks.jsonl").write_text("".join(lines))
    for words in (["track"], ["track", "--smooth"], ["predict"]):
        assert site.run(scripts / "localizer", *words, file).stdout == cli(*words, scans, file)[0]
    piped = site.run(scripts / "localizer", "track", "-", input="".join(lines)).stdout
    expected = csiloc.load(scans).track(walks)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(piped))[expected.columns], expected, atol=1e-3)

    [example] = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    scan = json.loads(lines[0])["rssi"]
    script = f"sample = {scan}; samples = [sample] * 3000; time = 0; recording = {str(file)!r}\n{example}"
    script = script.replace('"serial:/dev/ttyUSB0"', "recording")
    assert site.run(scripts / "python", "-c", script).stdout.count("'radius'") == len(lines)
    assert "pip install fastapi uvicorn" in site.run(scripts / "localizer", "serve", ok=False).stderr
    # Installing has left nothing in the folder that would keep it from being replaced.
    cli("export", scans, folder)


@pytest.mark.slow
def test_every_kind_of_model_runs_on_what_its_export_declares(site, cli, serve, auto, tiny, tmp_path):
    auto.save(tmp_path / "auto")
    cli("export", tmp_path / "auto", tmp_path / "export")
    scripts, needed = installed(site, tmp_path / "export", "serve"), project(tmp_path / "export")["dependencies"]
    assert site.http(serve(command=scripts / "localizer").url + "/map.js")[0] == 200

    models = {tmp_path / "auto": tiny.select(slice(20))}
    for settings in ({"preset": "floors", "grid": 4}, {"preset": "rooms", "grid": 3, "subcarriers": 41}):
        models[folder := tmp_path / settings["preset"]] = simulate(Simulation(**settings))
        csiloc.Localizer(effort="low").fit(models[folder]).save(folder)
    for folder in (file.parents[1] for file in STORED.glob("*/survey/survey.json")):
        cli("export", folder, tmp_path / "other")
        if project(tmp_path / "other")["dependencies"] == needed:
            models[folder] = csiloc.read(folder / "survey")
    assert len(models) > 7
    for number, survey in enumerate(models.values()):
        csiloc.io.write(survey, tmp_path / f"{number}.npz")
    script = f"""
import sys, localizer
from csiloc.live.exported import ExportedLocalizer
for number, folder in enumerate(sys.argv[1:]):
    print(len(ExportedLocalizer(folder).track({str(tmp_path)!r} + f"/{{number}}.npz", smooth=True)["reliable"]))
"""
    counts = site.run(scripts / "python", "-c", script, *models).stdout.split()
    assert counts == [str(len(survey)) for survey in models.values()]
