"""`csiloc ui` over a project, used through its APIs and in a browser."""

import os
import re
import signal
import socket
import sqlite3
from contextlib import closing
from datetime import datetime
from threading import Timer
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def site(project):
    return project


def open_ui(site, *flags):
    process = site.start("csiloc", "ui", *flags)
    site.wait_for(lambda: "Ctrl-C" in process.output(), process)
    mlflow, prefect = re.findall(r"http://127\.0\.0\.1:\d+", process.output())
    deployment = site.http(f"{prefect}/api/deployments/name/retrain/pipeline")[1]
    return SimpleNamespace(process=process, mlflow=mlflow, prefect=prefect, deployment=deployment)


@pytest.fixture
def ui(site):
    return open_ui(site, "--mlflow-port", 0, "--prefect-port", 0)


def start_run(site, ui, **parameters):
    return site.http(f"{ui.prefect}/api/deployments/{ui.deployment['id']}/create_flow_run", {"parameters": parameters})


def finished(site, ui, count):
    """The deployment's runs in the order in which they ran, once this many have ended."""

    def ended():
        chosen = {"deployment_id": {"any_": [ui.deployment["id"]]}, "end_time": {"is_null_": False}}
        runs = site.http(f"{ui.prefect}/api/flow_runs/filter", {"flow_runs": chosen, "sort": "START_TIME_ASC"})[1]
        return runs if len(runs) >= count else None

    return site.wait_for(ended, ui.process)


def slow_down(site):
    """From now on, a training never ends by itself."""
    with site.params() as params:
        params["slope_ensemble"]["epochs"] = 100_000


def test_the_servers_refuse_other_origins_and_lose_no_write(site, ui):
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

    # The browser does not try again when Prefect says that its database is busy.
    with closing(sqlite3.connect(site.root / ".csiloc/prefect/prefect.db", 60, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        Timer(0.5, other.rollback).start()
        idle = {"state": {"type": "CANCELLED"}}
        status, run = site.http(f"{ui.prefect}/api/deployments/{ui.deployment['id']}/create_flow_run", idle)
    assert status == 201
    assert site.http(f"{ui.prefect}/api/flow_runs/{run['id']}", method="DELETE")[0] == 204


def test_a_browser_reads_a_versions_page_and_follows_links_that_were_made_for_other_ports(site, ui, page):
    from playwright.sync_api import expect

    [run] = site.versions("lab")
    [(experiment, name)] = site.mlflow("SELECT experiment_id, name FROM runs WHERE run_uuid = ?", run)
    [(member,)] = site.mlflow("SELECT name FROM runs WHERE run_uuid = ?", site.versions("lab-members")[0])

    def follow(label):
        page.goto(page.get_by_role("link", name=label, exact=True).first.evaluate("link => link.href"))

    page.goto(f"{ui.mlflow}/#/models/lab/versions/1")
    expect(page.get_by_text("This version was promoted. There was no champion before it.")).to_be_visible()
    expect(page.get_by_text(site.tags(run)["verdict"])).to_be_visible()
    follow(member)
    expect(page).to_have_url(f"{ui.mlflow}/#/models/lab-members/versions/1")

    page.goto(f"{ui.mlflow}/#/experiments/{experiment}/runs")
    page.get_by_role("row").filter(has=page.get_by_role("link", name=name)).get_by_role("button").first.click()
    for each in ("mlp 2x16", "mlp 1x24"):
        page.get_by_role("row").filter(has=page.get_by_role("link", name=each)).get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("heading", name="Comparing 2 Runs")).to_be_visible()
    expect(page.get_by_role("row", name=re.compile(r"^width (16 24|24 16)$"))).to_be_attached()

    page.goto(f"{ui.mlflow}/#/experiments/{experiment}/runs/{run}")
    follow("This run in Prefect")
    expect(page.get_by_text(name).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_role("link", name=f"{member} in MLflow", exact=True)).to_be_visible()
    follow("This run in MLflow")
    expect(page).to_have_url(f"{ui.mlflow}/#/experiments/{experiment}/runs/{run}")


def test_a_browser_edits_the_schedule_starts_a_run_and_cancels_it(site, ui, page):
    slow_down(site)
    before = site.results()
    page.goto(f"{ui.prefect}/deployments/deployment/{ui.deployment['id']}")
    page.get_by_role("complementary").get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Edit").click()
    page.get_by_role("textbox", name="Value").fill("30 4 29 2 *")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("switch", name=re.compile("04:30")).wait_for()
    page.get_by_role("button", name="Run", exact=True).click()
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("menuitem", name="Quick run").click()
    assert created.value.status == 201, (site.root / ".csiloc/prefect.log").read_text()
    run = created.value.json()["id"]
    page.goto("about:blank")
    site.wait_for(site.worker, ui.process)
    page.goto(f"{ui.prefect}/runs/flow-run/{run}")
    cancel(page)
    assert finished(site, ui, 1)[0]["state_name"] == "Cancelled"
    site.wait_for(lambda: not site.shown_as_running() and not site.worker(), ui.process)
    assert site.results() == before

    # The next run is not busy, and the Cancel of its stage's own run stops it too.
    start_run(site, ui)
    site.wait_for(site.worker, ui.process)
    [(inner,)] = site.prefect("SELECT id FROM flow_run WHERE state_type = 'RUNNING' AND deployment_id IS NULL")
    status, _ = site.http(f"{ui.prefect}/api/flow_runs/{inner}/set_state", {"state": {"type": "CANCELLING"}})
    assert status == 201
    assert "interrupted" in finished(site, ui, 2)[1]["state"]["message"]
    assert site.prefect("SELECT state_type FROM flow_run WHERE id = ?", inner) == [("CANCELLED",)]

    # So does Ctrl-C, and a restart keeps the edited schedule.
    start_run(site, ui)
    site.wait_for(site.worker, ui.process)
    os.killpg(ui.process.pid, signal.SIGINT)
    assert ui.process.wait(120) == 0, ui.process.output()
    assert not site.processes()
    for address in (ui.mlflow, ui.prefect):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
    again = open_ui(site)
    assert (again.mlflow, again.prefect) == (ui.mlflow, ui.prefect)
    assert [each["schedule"]["cron"] for each in again.deployment["schedules"]] == ["30 4 29 2 *"]
    assert again.deployment["global_concurrency_limit"]["active_slots"] == 0
    assert not site.shown_as_running()
    again.process.kill()
    site.wait_for(lambda: not site.processes())


def cancel(page):
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name="Cancel").click()
    with page.expect_response("**/set_state"):
        page.get_by_role("alertdialog").get_by_role("button", name="Cancel Flow Run").click()
    page.goto("about:blank")


def test_a_run_says_unchanged_only_if_it_changed_nothing_and_links_to_what_it_made(site, ui):
    assert start_run(site, ui, force="perhaps")[0] == 409
    site.run("dvc", "exp", "run", "-S", "slope_ensemble.epochs=150")
    assert site.champion("lab") == 1
    assert [start_run(site, ui, surveys=["lab"])[0] for _ in range(2)] == [201, 201]
    first, second = finished(site, ui, 2)
    assert (first["state_name"], second["state_name"]) == ("Completed", "Unchanged")
    assert datetime.fromisoformat(first["end_time"]) <= datetime.fromisoformat(second["start_time"])
    assert site.champion("lab") == 2
    [(card,)] = site.prefect("SELECT description FROM artifact WHERE flow_run_id = ?", first["id"])
    assert "#/models/lab/versions/2" in card
