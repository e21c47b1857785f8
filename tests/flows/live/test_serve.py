"""`csiloc serve` as a process, and its pages in a browser."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

import csiloc

MARKUP = '<img src=x onerror="document.title=1">'


def test_a_recording_plays_at_its_own_speed(site, serve, channels, tiny, tmp_path):
    csiloc.io.write(replace(tiny, time=np.arange(len(tiny)) / 2), tmp_path / "walk.npz")
    server = serve(channels, "--source", tmp_path / "walk.npz")
    assert server.url.startswith("http://127.0.0.1:")

    def moved():
        return [each for each in site.http(f"{server.url}/devices")[1]["devices"] if len(each["trail"]) > 1]

    [device] = site.wait_for(moved, server)
    assert len(device["trail"]) < 100
    assert device["latest"]["label"] == tiny.position[len(device["trail"]) - 1].tolist()
    assert "The model learned from this recording" in server.output()


def test_what_cannot_be_served_is_explained(site, cli, channels):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Give --port" in cli("serve", channels, "--port", taken.getsockname()[1], ok=False)[1]
    assert "there is none" in cli("serve", channels, "--follow", ok=False)[1]
    assert "does not exist" in site.run("csiloc", "serve", channels, "--source", "typo", "--port", 0, ok=False).stderr


@pytest.mark.slow
def test_a_new_champion_is_taken_up_and_no_request_is_dropped(site, serve, channels, tiny, tmp_path):
    from csiloc.registry import store
    from csiloc.registry.project import Project

    csiloc.Localizer("knn").fit(replace(tiny, position=tiny.position + 10)).save(tmp_path / "moved")
    client = store.connect(Project(site.root))
    client.create_registered_model("lab")
    first, second, lost = (
        client.create_model_version("lab", str(folder)) for folder in (channels, tmp_path / "moved", tmp_path / "lost")
    )
    client.set_registered_model_alias("lab", "champion", first.version)
    server, csi, answers, stop = serve("models:/lab@champion"), tiny.channels(slice(1)), [], Event()

    def ask():
        while not stop.wait(0.01):
            answers.append(site.http(f"{server.url}/predict?device=a", np.stack([csi.real, csi.imag], -1).tolist()))

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(ask) for _ in range(2)]
        try:
            client.set_registered_model_alias("lab", "champion", lost.version)
            site.wait_for(lambda: answers and "Still serving models:/lab/1" in server.output(), server)
            client.set_registered_model_alias("lab", "champion", second.version)
            site.wait_for(lambda: "models:/lab/2" in json.dumps(answers[-1]), server)
        finally:
            stop.set()
    assert [asker.result() for asker in askers] == [None, None]
    assert {status for status, _ in answers} == {200}
    found = {(answer["model"], answer["predictions"][0]["x"] > 5) for _, answer in answers}
    assert found == {("models:/lab/1", False), ("models:/lab/2", True)}


@pytest.fixture
def visit(browser):
    """Opens a page, which must log no error and ask no other server for anything."""
    problems, pages = [], []

    def open_page(url, width=1100):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 700}))
        page.set_default_timeout(120_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.split("/")[2] == url.split("/")[2] or problems.append(request))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.title().startswith("csiloc") and not page.locator("img").count()
        page.close()
    assert not problems


@pytest.mark.slow
def test_the_map_draws_a_device_where_it_is_on_the_plan_and_names_stay_text(site, serve, visit, scans, lines, tmp_path):
    (plan := tmp_path / "plan.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 30 18"/>')
    # The plan's y runs downward.
    server, name = serve(scans, "--plan", f"{plan}:0,18,30,0"), MARKUP + "x" * 100
    for line in lines[:8]:
        [row] = site.http(f"{server.url}/predict", json.loads(line) | {"device": name})[1]["predictions"]
    for width in (1100, 320):
        page = visit(server.url, width)
        page.locator(".device .dot").wait_for(state="attached")
        x, y, radius, corners = page.evaluate(
            """() => {
              const plan = document.querySelector("image").getBBox();
              const circle = document.querySelector(".device .radius");
              const [x, y, r] = ["cx", "cy", "r"].map((name) => circle[name].baseVal.value);
              const trail = [...document.querySelectorAll(".trail")].flatMap((part) => [...part.points]);
              const metres = [x - plan.x, y - plan.y, r].map((pixels) => (30 * pixels) / plan.width);
              return [...metres, new Set(trail.map((point) => point.x)).size];
            }"""
        )
        assert [x, y, radius] == pytest.approx([row["x"], row["y"], row["radius"]], abs=0.01)
        assert corners >= 5
        assert page.inner_text("#devices b") == name
        assert page.inner_text("#zones [aria-pressed=true]") == row["zone"] != MARKUP
        page.get_by_role("button", name=MARKUP, exact=True).click()
        assert not page.locator(".device").count()
        page.click("#devices button")
        assert page.locator(".device").count() == 1
        docs = visit(f"{server.url}/docs", width)
        docs.get_by_text("The body is larger than 32 MiB.").wait_for()
        assert "24 access points" in docs.inner_text("#takes")


@pytest.mark.slow
@pytest.mark.parametrize("field", ["environment", "zone"])
def test_the_map_shows_environments_and_zones_without_positions(site, serve, visit, tiny, tmp_path, field):
    names = np.where(tiny.position[:, 0] < 0.3, "west", MARKUP)
    survey = replace(tiny, **{field: names}, position=tiny.position if field == "environment" else None)
    csiloc.Localizer("knn").fit(survey).save(tmp_path / "model")
    server = serve(tmp_path / "model")
    page = visit(server.url, 400)
    page.get_by_text("No device has been heard yet").wait_for()
    csi = tiny.channels()[tiny.position[:, 0].argmin()]
    site.http(f"{server.url}/predict?device=robot", np.stack([csi.real, csi.imag], -1).tolist())
    page.locator("#devices li").wait_for()
    assert re.match("west", page.inner_text("#sites [aria-pressed=true]" if field == "environment" else ".occupied"))
    assert MARKUP in page.inner_text("#view")
