"""The server that a run starts for itself takes short cuts, which must lose nothing."""

import re
import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.slow

ADD_AUTOMATION = """
import httpx
from csiloc.registry.project import Project
from csiloc_flows.services import addresses, servers

project, listener = Project.find(), servers.listen()
servers.configure_prefect(project, port := listener.getsockname()[1])
trigger = {"type": "event", "posture": "Reactive", "expect": ["prefect.flow-run.Running"]}
with servers.child("prefect-api", project, listener) as server:
    server.wait_until_ready()
    automation = {"name": "mine", "trigger": trigger, "actions": [{"type": "do-nothing"}]}
    httpx.post(f"{addresses.address(port)}/api/automations/", json=automation).raise_for_status()
"""


def contents(file):
    """Each table, index and trigger, with its rows. Constraints come in no fixed order."""
    with closing(sqlite3.connect(file)) as database:
        return {
            name: (
                sorted(re.split(r"[\s,]+", sql or "")),
                kind == "table" and database.execute(f'SELECT * FROM "{name}"').fetchall(),
            )
            for kind, name, sql in database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        }


def test_a_new_database_is_the_one_that_prefect_would_make(make_site):
    site = make_site()
    site.env["PREFECT_HOME"] = str(site.root)
    site.run("prefect", "server", "database", "upgrade", "--yes")
    site.run("python", "-c", "import csiloc_flows.services.prefect_server as it; it.create_database('ours.db')")
    assert "flow_run" in (ours := contents(site.root / "ours.db"))
    assert ours == contents(site.root / "prefect.db")


def test_a_users_automation_fires_while_no_ui_runs(make_site):
    site = make_site()
    site.add_visit(0, samples=200)
    site.run("python", "-c", ADD_AUTOMATION)
    site.run("csiloc", "train", "data/raw/lab", "--recipe", "knn")
    assert site.prefect("SELECT count(*) FROM events WHERE event = 'prefect.automation.action.executed'") == [(1,)]
