"""The commands that the README and the Python page show, on surveys cut to size."""

import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from csiloc.io import write
from csiloc.io.options import ReadOptions
from csiloc.simulation import Simulation, simulate

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_documented_commands_run(make_site):
    site = make_site()
    site.run("csiloc", "init", ".")
    with site.params() as values:
        values["simulations"] = {"table": {"preset": "tiny", "samples": 200}}
        values["surveys"] = {"table": values["surveys"]["table"]}
        values["studies"] = {}
        values["auto"]["effort"] = "low"
    # This environment stands in for the one that make would install.
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, site.root)
    (site.root / ".venv/bin").mkdir(parents=True)
    for name in ("bin/pip", "bin/activate", "installed", "installed-dev"):
        (site.root / ".venv" / name).touch()

    # Simulated scans stand in for the download, which has tests of its own, as the server does.
    script = "".join(blocks("README.md", "sh")).replace("make test", "make --dry-run test")
    [name] = re.findall(r"(?m)^csiloc fetch (\S+)$", script)
    (site.root / "data/raw" / name).mkdir(parents=True)
    for seed, part in enumerate(("train", "test")):
        scans = simulate(Simulation(preset="floors", grid=4, sweeps=2, track_seed=seed))
        write(scans, site.root / "data/raw" / name / f"{part}.npz")
    script = re.sub(r"(?m)^csiloc (fetch|serve) .*$", r"\g<0> --help", script)
    script = re.sub(r"(?m)^(python3 -m venv|pip install) .*$", "", script)
    printed = site.run("sh", "-ec", script).stdout
    assert re.search(r"table \(simulated\) +auto +\d", printed)
    assert "pytest" in printed
    assert pd.read_csv(site.root / "positions.csv")[["x", "y", "radius"]].notna().sum().tolist() == [len(scans)] * 3
    assert (site.root / "model/report.html").exists() and (site.root / "results/table/model").exists()
    assert "reliable" in site.run(sys.executable, "-c", *blocks("docs/python.md", "python")).stdout


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"


def test_the_data_page_names_every_reading_option():
    assert not set(ReadOptions.model_fields) - set(re.findall(r"`(\w+)`", (ROOT / "docs/data.md").read_text()))
