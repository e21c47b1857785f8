"""One `csiloc ui` over one project, used through its APIs and in a browser."""

import os
import re
import shutil
import signal
import socket
import sqlite3
from contextlib import closing
from datetime import datetime
from threading import Timer
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow

MEMBERS = [{"layers": 1, "width": 16, "learning_rate": 0.01}, {"layers": 2, "width": 32, "learning_rate": 0.01}]


@pytest.fixture(scope="module")
def site(make_site):
    return make_site().init(
        surveys={"lab": {"data": "data/raw/lab", "recipe": "slope-ensemble"}},
        slope_ensemble={"epochs": 10, "members": MEMBERS},
    )


def open_ui(site, *flags):
    process = site.start("csiloc", "ui", *flags)
    site.wait_for(lambda: "Ctrl-C" in process.output(), process)
    mlflow, prefect = re.findall(r"http://127\.0\.0\.1:\d+", process.output())
    deployment = site.http(f"{prefect}/api/deployments/name/retrain/pipeline")[1]
    return SimpleNamespace(process=process, mlflow=mlflow, prefect=prefect, deployment=deployment)


@pytest.fixture(scope="module")
def ui(site):
    return open_ui(site, "--mlflow-port", 0, "--prefect-port", 0)


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield page


def start_run(site, ui, **parameters):
    return site.http(f"{ui.prefect}/api/deployments/{ui.deployment['id']}/create_flow_run", {"parameters": parameters})


def finished(site, ui, count):
    """The deployment's runs in the order in which they ran, once this many have ended."""

    def ended():
        chosen = {"deployment_id": {"any_": [ui.deployment["id"]]}, "end_time": {"is_null_": False}}
        runs = site.http(f"{ui.prefect}/api/flow_runs/filter", {"flow_runs": chosen, "sort": "START_TIME_ASC"})[1]
        return runs if len(runs) >= count else None

    return site.wait_for(ended, ui.process)


def test_both_listen_on_loopback_and_refuse_other_origins(site, ui):
    listening = [each.laddr.ip for process in site.processes() for each in process.net_connections() if not each.raddr]
    assert set(listening) == {"127.0.0.1"}
    for address, path in ((ui.mlflow, "/api/2.0/mlflow/experiments/create"), (ui.prefect, "/api/variables/")):
        body = {"name": "from_a_page"} | ({"value": 1} if "variables" in path else {})
        for headers in (
            {"Origin": "http://other.example"},
            {"Origin": "http://localhost:1"},
            {"Host": "other.example"},
        ):
            assert site.http(address + path, body, **headers)[0] == 403
        # This would be a conflict if one of those had been acted on.
        assert site.http(address + path, body, Origin=address)[0] in (200, 201)
    assert "already" in site.run("csiloc", "ui", ok=False).stderr


def test_a_write_that_meets_another_is_not_lost(site, ui):
    """The browser does not try again when Prefect says that its database is busy."""
    with closing(sqlite3.connect(site.root / ".csiloc/prefect/prefect.db", 60, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        Timer(0.5, other.rollback).start()
        idle = {"state": {"type": "CANCELLED"}}
        status, run = site.http(f"{ui.prefect}/api/deployments/{ui.deployment['id']}/create_flow_run", idle)
    assert status == 201
    assert site.http(f"{ui.prefect}/api/flow_runs/{run['id']}", method="DELETE")[0] == 204


def test_a_browser_edits_the_schedule_and_starts_the_deployment(site, ui, page):
    page.goto(f"{ui.prefect}/deployments")
    page.get_by_role("link", name="pipeline").first.click()
    page.get_by_role("complementary").get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Edit").click()
    page.get_by_role("textbox", name="Value").fill("30 4 29 2 *")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("switch", name=re.compile("04:30")).wait_for()
    page.get_by_role("button", name="Run", exact=True).click()
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("menuitem", name="Quick run").click()
    assert created.value.status == 201, (site.root / ".csiloc/prefect.log").read_text()
    page.goto("about:blank")
    assert finished(site, ui, 1)[0]["state_name"] == "Completed"
    assert site.champion("lab") == 1


def test_a_browser_compares_two_members_and_follows_the_links_both_ways(site, ui, page):
    from playwright.sync_api import expect

    [run] = site.versions("lab")
    [(experiment, name)] = site.mlflow("SELECT experiment_id, name FROM runs WHERE run_uuid = ?", run)
    page.goto(f"{ui.mlflow}/#/experiments/{experiment}/runs")
    page.get_by_role("row").filter(has=page.get_by_role("link", name=name)).get_by_role("button").first.click()
    for member in ("mlp 1x16", "mlp 2x32"):
        page.get_by_role("row").filter(has=page.get_by_role("link", name=member)).get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("heading", name="Comparing 2 Runs")).to_be_visible()
    expect(page.get_by_role("row", name=re.compile(r"^width (16 32|32 16)$"))).to_be_attached()

    page.goto(f"{ui.mlflow}/#/experiments/{experiment}/runs/{run}")
    page.goto(page.get_by_role("link", name="This run in Prefect").get_attribute("href"))
    expect(page.get_by_text(name).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    back = page.get_by_role("link", name="This run in MLflow", exact=True)
    expect(back).to_have_attribute("href", f"{ui.mlflow}/#/experiments/{experiment}/runs/{run}")
    page.goto("about:blank")


def test_new_files_are_picked_up_once_by_runs_that_do_not_overlap(site, ui):
    assert start_run(site, ui, force="perhaps")[0] == 409
    site.add_visit(1, samples=1200)
    assert [start_run(site, ui)[0] for _ in range(2)] == [201, 201]
    _, first, second = finished(site, ui, 3)
    assert (first["state_name"], second["state_name"]) == ("Completed", "Unchanged")
    assert datetime.fromisoformat(first["end_time"]) <= datetime.fromisoformat(second["start_time"])
    assert "nfiles: 2" in (site.root / "data/raw/lab.dvc").read_text()
    [_, newer] = site.versions("lab")
    assert site.tags(newer)["promotion.decision"] == "promoted"
    assert site.champion("lab") == 2


def test_ctrl_c_in_the_middle_of_a_run_leaves_no_process(site, ui):
    start_run(site, ui, force=True)
    site.wait_for(lambda: site.mlflow("SELECT 1 FROM runs WHERE status = 'RUNNING'"), ui.process)
    os.killpg(ui.process.pid, signal.SIGINT)
    assert ui.process.wait(120) == 0, ui.process.output()
    assert not site.processes()
    for address in (ui.mlflow, ui.prefect):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))


def test_a_restart_keeps_the_edited_schedule_and_shows_nothing_running(site, ui):
    again = open_ui(site)
    assert (again.mlflow, again.prefect) == (ui.mlflow, ui.prefect)
    assert [each["schedule"]["cron"] for each in again.deployment["schedules"]] == ["30 4 29 2 *"]
    assert again.deployment["global_concurrency_limit"]["active_slots"] == 0
    assert not site.shown_as_running()
    again.process.kill()
    site.wait_for(lambda: not site.processes())
