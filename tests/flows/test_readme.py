"""The commands that the README and the Python page show, on surveys cut to size."""

import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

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

    script = "".join(blocks("README.md", "sh")).replace("make test", "make --dry-run test")
    # The server runs until Ctrl-C, and has tests of its own.
    script = re.sub(r"(?m)^csiloc serve .*$", "", script)
    printed = site.run("sh", "-ec", script).stdout
    assert re.search(r"table \(simulated\) +auto +\d", printed)
    assert "pytest" in printed
    assert pd.read_csv(site.root / "positions.csv")[["x", "y", "radius"]].notna().sum().tolist() == [200] * 3
    assert "reliable" in site.run(sys.executable, "-c", *blocks("docs/python.md", "python")).stdout


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
