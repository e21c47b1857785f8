import re
import shlex
import subprocess
import sys
from pathlib import Path

import csiread
import numpy as np
import pandas as pd
import pytest


@pytest.mark.slow
def test_the_wifi_page_leads_to_positions(tmp_path, make):
    rng, folder = np.random.default_rng(0), tmp_path / "survey"
    sources, tones = rng.uniform(-3, 6, (3, 4, 2)), csiread.utils.scidx(20, 2)

    def capture(path, position):
        distance = np.linalg.norm(sources - position, axis=-1)[..., None]
        channel = (np.exp(-0.04j * distance * tones) / (1 + distance)).sum(1)[:, None] * 60
        path.write_bytes(b"".join(make.intel(channel + make.noise(3, 1, 30, seed=rng, top=2), i) for i in range(8)))

    folder.mkdir()
    rows = ["file,x (cm),y (cm)"]
    for number, point in enumerate(np.ndindex(7, 7), 1):
        capture(folder / f"point{number:02}.dat", np.array(point) / 2)
        rows.append(f"point{number:02}.dat,{50 * point[0]},{50 * point[1]}")
    (folder / "labels.csv").write_text("\n".join(rows))
    capture(tmp_path / "new.dat", np.array([0.6, 2.4]))
    page = (Path(__file__).parents[4] / "docs/wifi.md").read_text(encoding="utf-8")
    for command in re.findall(r"(?m)^csiloc (.*)$", page):
        subprocess.run([Path(sys.executable).with_name("csiloc"), *shlex.split(command)], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "positions.csv")
    assert len(found) == 8 and np.hypot(found.x - 0.6, found.y - 2.4).max() < 0.6
