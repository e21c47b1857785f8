import re
import shlex
import subprocess
import sys
from pathlib import Path

import csiread
import numpy as np
import pandas as pd
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.layout import Layout


def unit(csi):
    """Without each packet's scale."""
    flat = np.asarray(csi).reshape(len(csi), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True)


def test_intel_keeps_good_packets_and_names_the_others(tmp_path, make):
    values = make.noise(7, 3, 2, 30)
    packets = [make.intel(packet, 2**32 - 2500 + 1000 * i) for i, packet in enumerate(values)]
    packets[1], packets[3], packets[6] = make.intel(values[1, :, :1], 2**32 - 1500), packets[3][:100], packets[6][:-9]
    (tmp_path / "a.dat").write_bytes(b"".join(packets))
    survey = read(tmp_path / "a.dat", center_frequency=5e9)
    np.testing.assert_allclose(unit(survey.csi), unit(values[[0, 2, 4, 5]]), atol=1e-6)
    np.testing.assert_allclose(survey.time - survey.time[0], [0, 0.002, 0.004, 0.005], atol=1e-9)
    np.testing.assert_array_equal(survey.frequency, 5e9 + 312.5e3 * csiread.utils.scidx(20, 2))
    assert "2 cut off: packets 4, 7." in str(survey.notes) and "1 streams, 20 MHz wide at 5000 MHz: packets 2." in str(
        survey.notes
    )


@pytest.mark.parametrize(("order", "start", "tones"), [("<", b"", 56), (">", b"\xff", 114)])
def test_atheros_in_either_byte_order(tmp_path, make, order, start, tones):
    values = make.noise(3, 2, 2, tones)
    (tmp_path / "a.dat").write_bytes(start + b"".join(make.atheros(v, i, order) for i, v in enumerate(values))[:-20])
    survey = read(tmp_path / "a.dat")
    np.testing.assert_array_equal(survey.csi, values[:2].reshape(2, 1, 4, tones))
    np.testing.assert_array_equal(survey.frequency, 2437e6 + 312.5e3 * csiread.utils.scidx(20 * (tones // 56), 1))


def test_nexmon_groups_cores_masks_null_bins_and_refuses_an_unknown_chip(tmp_path, make):
    values = make.noise(4, 2, 64)
    (path := tmp_path / "a.pcap").write_bytes(make.nexmon(values)[:-50])
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0], values[:3])
    assert survey.frequency[32] == 5180e6 and not Layout.of(survey).usable[[0, 32, 63]].any()
    with pytest.raises(CsilocError, match="chip '4375'"):
        read(path, chip=4375)
    path.write_bytes(make.nexmon(values, version=0x77))
    with pytest.raises(CsilocError, match="unknown Nexmon chip"):
        read(path)


def test_esp32_with_a_short_row_and_another_transmitter(tmp_path, make):
    values = make.noise(4, 64)
    lines = [make.esp32(packet, i) for i, packet in enumerate(values)]
    lines[1] = re.sub(r"\S+ ]", "]", lines[1])
    lines[2] = make.esp32(values[2], 2, "AA:BB:CC:00:00:02")
    (path := tmp_path / "a.csv").write_text("".join(lines).strip(), encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(CsilocError, match="several transmitters"):
        read(path)
    survey = read(path, transmitter="aa:bb:cc:00:00:01")
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values[[0, 3]])
    assert survey.frequency[32] == 2437e6 and "127 values: lines 2." in str(survey.notes)


@pytest.mark.parametrize("saved", [{"sep": ";"}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}])
def test_esp32_as_a_spreadsheet_saves_it(tmp_path, make, saved):
    values, times = make.noise(3, 64), [80.25, 80.5, 81]
    (path := tmp_path / "a.csv").write_text("".join(map(make.esp32, values, times)))
    pd.read_csv(path, header=None).to_csv(path, header=False, index=False, **saved)
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)
    np.testing.assert_array_equal(survey.time, times)


def test_a_missing_extra_is_named(tmp_path, make, monkeypatch):
    (tmp_path / "a.csv").write_text(make.esp32(make.noise(64), 0))
    monkeypatch.setitem(sys.modules, "csiread", None)
    with pytest.raises(CsilocError, match=r"pip install '\.\[wifi\]'"):
        read(tmp_path)


def test_real_captures_agree_with_csiread(bench):
    names = ("intel5300_sample_0x1_ap.dat", "atheros_ath_csi_1.dat", "nexmon_example.pcap", "esp32_example_csi.csv")
    paths = [str(bench / "captures" / name) for name in names]
    readers = (
        csiread.Intel(paths[0]),
        csiread.Atheros(paths[1]),
        csiread.Nexmon(paths[2], "4358", 80),
        csiread.ESP32(paths[3]),
    )
    for reader in readers:
        reader.read()
    intel, atheros, nexmon, esp32 = readers
    theirs = (
        np.moveaxis(intel.get_scaled_csi(), 1, -1),
        np.moveaxis(atheros.csi, 1, -1),
        np.fft.fftshift(nexmon.csi, -1),
        esp32.csi,
    )
    for path, values in zip(paths, theirs, strict=True):
        np.testing.assert_allclose(read(path).csi.ravel(), values.ravel(), rtol=1e-6)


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
    page = (Path(__file__).parents[2] / "docs/wifi.md").read_text(encoding="utf-8")
    for command in re.findall(r"(?m)^csiloc (.*)$", page):
        subprocess.run([Path(sys.executable).with_name("csiloc"), *shlex.split(command)], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "positions.csv")
    assert len(found) == 8 and np.hypot(found.x - 0.6, found.y - 2.4).max() < 0.6
