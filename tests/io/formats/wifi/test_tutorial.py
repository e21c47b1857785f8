import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TONES = np.arange(-32, 32)


@pytest.mark.slow
def test_the_wifi_page_leads_from_logs_named_by_position_to_positions(tmp_path, make):
    rng = np.random.default_rng(0)
    mirrors = rng.uniform(-3, 6, (2, 6, 2))

    def record(path, position, receiver=0):
        distance = np.linalg.norm(mirrors[receiver] - position, axis=-1)[:, None]
        channel = (np.exp(-0.05j * distance * TONES) / (1 + distance)).sum(0)
        rssi, start = round(20 * np.log10(np.abs(channel).mean()) - 50), rng.uniform(0, 1000)
        packets = 40 * channel / np.abs(channel).mean() * np.exp(6.3j * rng.random((8, 1)))
        packets = (packets + make.noise(8, 64, seed=rng, top=2) / 2) * (abs(TONES) <= 26)
        lines = [make.espcsi(packet, start + i / 100, rssi=rssi) for i, packet in enumerate(packets)]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("I (312) csi_recv: CSI RECV\n" + "".join(lines) + lines[0][:200])

    for point in np.array(list(np.ndindex(7, 7))) / 2:
        name = "x{}_y{}.csv".format(*point)
        record(tmp_path / "survey" / name, point)
        for number, receiver in enumerate(["desk", "door"]):
            record(tmp_path / "rooms" / receiver / name, point, number)
    record(tmp_path / "new.csv", np.array([0.6, 2.4]))
    page, program = Path(__file__).parents[4] / "docs/wifi.md", Path(sys.executable).with_name("csiloc")
    for command in re.findall(r"(?m)^csiloc (.*)$", page.read_text(encoding="utf-8")):
        # The server needs a board, so its flags are only parsed.
        words = shlex.split(command) + ["--help"] * command.startswith("serve")
        subprocess.run([program, *words], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "positions.csv")
    assert len(found) == 8 and np.hypot(found.x - 0.6, found.y - 2.4).max() < 0.6
