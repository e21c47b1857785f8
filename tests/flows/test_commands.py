"""The commands that start no server."""

import json
import sys
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import yaml

import csiloc
from csiloc import io
from csiloc.reporting.inspection import inspect
from csiloc.simulation import Simulation, write_raw
from csiloc_flows.cli import COMMANDS, main
from csiloc_flows.params import Params


@pytest.fixture(scope="module")
def saved(make_site, tiny):
    site = make_site()
    csiloc.Localizer("knn").fit(tiny.select(slice(300))).save(site.root / "model")
    io.write(tiny.select(slice(300, None)), site.root / "new.npz")
    io.write(tiny, site.root / "all.npz")
    io.write(replace(tiny, position=None), site.root / "unlabelled.npz")
    io.write(csiloc.Survey(tiny.csi[:, :, :2], tiny.position), site.root / "narrow.npz")
    (site.root / "cut.npz").write_bytes((site.root / "all.npz").read_bytes()[:5000])
    return site


@pytest.fixture
def site(saved, monkeypatch):
    monkeypatch.chdir(saved.root)
    return saved


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: csiloc {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "spared"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["evaluate", "model", "new.npz"], {"prefect", "mlflow", "dvc", "torch", "matplotlib"}),
    ],
)
def test_a_command_imports_no_more_than_it_needs(site, words, spared):
    code = (
        "import atexit, sys; from csiloc_flows.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); sys.exit(main())"
    )
    imported = set(site.run(sys.executable, "-c", code, *words).stdout.splitlines()[-1].split())
    assert "csiloc_flows.cli" in imported
    assert not imported & spared


def test_predict_prints_what_the_library_gives(site, cli):
    expected = csiloc.load("model").predict(csiloc.read("unlabelled.npz"))
    printed = pd.read_csv(StringIO(cli("predict", "model", "unlabelled.npz")[0]))
    pd.testing.assert_frame_equal(printed.drop(columns="file"), expected)
    for _ in range(2):
        assert not cli("predict", "model", "unlabelled.npz", "--out", "out/located.csv")[0]
    assert pd.read_csv("out/located.csv").equals(printed)


@pytest.mark.parametrize("way", ["live", "smooth"])
def test_evaluate_scores_the_track_when_asked(site, cli, way):
    cli("evaluate", "model", "new.npz", "--tracking", way, "--out", "tracked.csv")
    track = csiloc.load("model").track(csiloc.read("new.npz"), smooth=way == "smooth")
    np.testing.assert_allclose(pd.read_csv("tracked.csv")[["x", "y", "radius"]], track[["x", "y", "radius"]], atol=1e-5)


def test_evaluate_agrees_with_its_own_rows_and_warns_of_seen_samples(site, cli):
    out, err = cli("evaluate", "model", "new.npz", "--json", "--out", "errors.csv")
    rows = pd.read_csv("errors.csv")
    assert json.loads(out)["mean_error_m"] == pytest.approx(np.hypot(rows.x - rows.true_x, rows.y - rows.true_y).mean())
    assert not err
    out, err = cli("evaluate", "model", "all.npz")
    assert "Simulated data" in out
    assert "learned from 300 of these 400" in err


def test_inspect_counts_and_plots(site, cli):
    found = json.loads(cli("inspect", "all.npz", "--json", "--plot", "survey.png")[0])
    assert [found[name] for name in ("samples", "arrays", "antennas", "subcarriers")] == [400, 1, 4, 32]
    assert (site.root / "survey.png").read_bytes().startswith(b"\x89PNG")
    assert "400" in cli("inspect", "all.npz")[0]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train absent.npz", "does not exist"),
        ("train cut.npz", "cut off"),
        ("train unlabelled.npz", "no positions"),
        ("train all.npz --split group", "needs a `group`"),
        ("train all.npz --split randm", "randm"),
        ("train all.npz --set knn.k=3", "Unknown setting 'knn.k'"),
        ("train all.npz --set seed", "KEY=VALUE"),
        ("train all.npz --set auto.candidates=[{path:_absent.Model}]", "absent.Model"),
        ("train all.npz --position-unit furlong", "furlong"),
        ("train all.npz --params absent.yaml", "absent.yaml"),
        ("train all.npz --name a/b", "A name is"),
        ("train all.npz --out .", "left alone"),
        ("predict model narrow.npz --out result", "trained on (1, 4, 32)"),
        ("predict model all.npz --out all.npz", "left alone"),
        ("predict model all.npz --out new.npz", "left alone"),
        ("predict model all.npz --out model/model.json", "left alone"),
        ("evaluate model all.npz --out model/model.safetensors", "left alone"),
        ("train all.npz --set compute.device=gpu", "device"),
        ("predict absent all.npz", "not a csiloc model"),
        ("predict models:/lab@champion all.npz", "No model is registered"),
        ("evaluate model unlabelled.npz --out result", "no positions"),
        ("rollback lab", "No model is registered"),
    ],
)
def test_a_mistake_gets_one_message_and_starts_nothing(site, cli, words, cause):
    assert cause in cli(*(word.replace("_", " ") for word in words.split()), ok=False)[1]
    assert not any((site.root / name).exists() for name in ("result", "mlflow.db", ".csiloc/prefect"))


def test_train_first_reports_what_inspect_would(site, cli, tiny, tmp_path):
    io.write(tiny.select(np.r_[:50, 7]), file := tmp_path / "twice.npz")
    [problem] = inspect(csiloc.read(file)).problems
    assert "duplicates" in problem and problem in cli("train", file, "--split", "group", ok=False)[1]


def test_init_keeps_what_is_there(tmp_path, cli):
    (tmp_path / ".gitignore").write_text("mine")
    (tmp_path / "plans/floors").mkdir(parents=True)
    assert "`plans`" in cli("init", tmp_path, ok=False)[1]
    (tmp_path / "plans").rename(tmp_path / "drawings")
    cli("init", tmp_path)
    assert {"mine", "/mlartifacts/"} <= set((tmp_path / ".gitignore").read_text().splitlines())
    (tmp_path / "params.yaml").write_text("seed: 7")
    assert "left alone" in cli("init", tmp_path, ok=False)[1]
    assert (tmp_path / "params.yaml").read_text() == "seed: 7"


def test_fetch_tracks_the_download_and_gives_the_entry_for_its_protocol(make_site, tmp_path):
    write_raw(Simulation(preset="rooms", grid=2, sweeps=1, subcarriers=8), tmp_path / "release")
    with zipfile.ZipFile(tmp_path / "uci.zip", "w") as archive:
        for file in (tmp_path / "release").rglob("*.csv"):
            archive.write(file, file.relative_to(tmp_path))
    site = make_site()
    site.run("csiloc", "init", ".")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        out = site.run(
            "csiloc", "fetch", "uci-2.4ghz", "--url", f"http://127.0.0.1:{server.server_port}/uci.zip"
        ).stdout
    [(name, entry)] = yaml.safe_load(out.splitlines()[-1]).items()
    job = Params(surveys={name: entry}).job(name)
    assert (job.recipe, job.split.test) == ("cascade", 0.25)
    assert len(csiloc.read(site.root / job.data)) == 16
    assert (site.root / f"{job.data}.dvc").is_file()
