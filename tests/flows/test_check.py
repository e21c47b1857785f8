"""`csiloc check`, `--without`, and the deployment that checks recent captures."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import csiloc
from csiloc import io
from csiloc.simulation import Simulation, simulate


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, scans = tmp_path_factory.mktemp("check"), simulate(Simulation(preset="walks", track_seed=1, samples=240))
    csiloc.Localizer("knn").fit(simulate(Simulation(preset="floors"))).save(folder / "model")
    io.write(replace(scans, position=None, zone=None), folder / "same.npz")
    scans.rssi[:, 1] += 20
    io.write(scans, folder / "changed.npz")
    return folder, str(scans.array_names[1])


def test_the_array_that_check_names_can_be_left_out_of_every_command(cli, files):
    folder, name = files
    model, data = folder / "model", folder / "changed.npz"
    assert cli("check", model, folder / "same.npz")[0].startswith("No change was found")
    found = json.loads(cli("check", model, data, "--json")[0])
    assert found["changed"] is True and found["changed_arrays"] == [name]
    assert not json.loads(cli("check", model, data, "--json", "--without", name)[0])["changed"]
    without = json.loads(cli("evaluate", model, data, "--json", "--without", name)[0])
    assert without["mean_error_m"] < found["evaluation"]["mean_error_m"]
    for command in ("predict", "track"):
        assert cli(command, model, data, "--without", name)[0] != cli(command, model, data)[0]
    assert "no array 'roof'" in cli("predict", model, data, "--without", "roof", ok=False)[1]


def test_a_calibrated_copy_is_saved_and_no_input_is_replaced(cli, files, tmp_path):
    folder, name = files
    model, data = folder / "model", folder / "changed.npz"
    before = (model / "model.json").read_bytes()
    for out in (model, model / "inside", data, folder):
        assert "left alone" in cli("check", model, data, "--out", out, ok=False)[1]
    assert "needs positions" in cli("check", model, folder / "same.npz", "--out", tmp_path / "new", ok=False)[1]
    for _ in range(2):
        cli("check", model, data, "--without", name, "--out", tmp_path / "new")
    saved = csiloc.load(tmp_path / "new")
    assert saved.model.left_out == (1,) and (model / "model.json").read_bytes() == before
    assert saved.evaluate(csiloc.read(data)).metrics["radius_coverage"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.slow
def test_the_deployment_logs_each_check_and_its_event_fires_an_automation(project):
    site, process = project, project.start("csiloc", "ui", "--mlflow-port", 0, "--prefect-port", 0)
    site.wait_for(lambda: "Ctrl-C" in process.output(), process)
    api = re.findall(r"http://127\.0\.0\.1:\d+", process.output())[1] + "/api"
    check, retrain = (site.http(f"{api}/deployments/name/{flow}/pipeline")[1] for flow in ("check", "retrain"))
    automation = {
        "name": "do not retrain in a changed room",
        "trigger": {
            "type": "event",
            "expect": ["csiloc.environment.changed"],
            "match": {"prefect.resource.id": "csiloc.survey.lab"},
            "posture": "Reactive",
            "threshold": 1,
        },
        "actions": [{"type": "pause-deployment", "source": "selected", "deployment_id": retrain["id"]}],
    }
    assert site.http(f"{api}/automations/", automation)[0] == 201

    def state(**parameters):
        run = site.http(f"{api}/deployments/{check['id']}/create_flow_run", {"parameters": parameters})[1]["id"]
        site.wait_for(lambda: site.http(f"{api}/flow_runs/{run}")[1]["end_time"], process)
        return site.http(f"{api}/flow_runs/{run}")[1]["state"]

    def is_paused():
        return site.http(f"{api}/deployments/{retrain['id']}")[1]["paused"]

    today = simulate(Simulation(preset="tiny", track_seed=5, samples=200))
    io.write(replace(today, position=None), capture := site.root / "data/recent/lab/today.npz")
    assert state(hours=1e-6)["name"] == "Idle"
    assert state()["name"] == "Unchanged" and not is_paused()
    io.write(replace(today, csi=np.float32(4) * today.channels()), capture)
    assert (ended := state())["name"] == "Changed" and "dB stronger" in ended["message"]
    site.wait_for(is_paused, process)

    history = site.mlflow("SELECT run_uuid, step, value FROM metrics WHERE key = 'changed' ORDER BY step")
    assert [row[1:] for row in history] == [(0, 0), (1, 1)] and history[0][0] == history[1][0]
    assert site.tags(history[0][0])["checked"] == "models:/lab/1" and site.tags(history[0][0])["changed_arrays"] == "0"
    assert site.mlflow("SELECT step FROM metrics WHERE key = 'labelled_mean_error_m'") == [(1,)]
    capture.write_bytes(b"cut")
    assert (ended := state())["name"] == "Failed" and "data/recent/lab" in ended["message"]
