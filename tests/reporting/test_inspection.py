import json
from dataclasses import replace

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.layout import NULL_SUBCARRIERS, Layout
from csiloc.reporting.inspection import inspect
from csiloc.reporting.survey_plot import plot_survey
from csiloc.simulation import Simulation, simulate
from csiloc.survey import Survey


def smooth(*shape):
    """Spectra of five paths each."""
    rng = np.random.default_rng(0)
    delay, phase = rng.uniform(0, 3, (2, *shape[:-1], 5, 1))
    return np.exp(2j * np.pi * (phase - delay * np.linspace(0, 1, shape[-1]))).sum(-2).astype("c8")


def test_a_sound_survey_has_no_problems():
    found = inspect(Survey(smooth(9, 3, 64), np.arange(18).reshape(9, 2))).to_dict()
    assert found["problems"] == [] and found["phase_usable"] and found["extent"] == {"x": [0, 16], "y": [1, 17]}


def test_each_fault_is_named(tmp_path):
    csi, position = smooth(9, 3, 64), np.arange(18.0).reshape(9, 2) * 250
    csi[..., [0, 1, 63]], csi[..., 32] = 0, 1e6
    csi[:, 1], csi[2, 0, 9], position[7] = 0, np.nan, np.inf
    csi[5] = csi[4]
    survey = Survey(csi, position, environment=np.array(["$a^"] * 9))
    found = inspect(survey)
    expected = (
        "channel values: 2 ",
        "dead antennas: 1 ",
        ": 0, 1, 32, 63 ",
        "another position: 5 repeats 4",
        "position: 7 ",
        "position_unit",
    )
    assert [text for text in expected if text not in found.to_text()] == []
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["subcarriers"] == 64
    assert np.flatnonzero(~Layout.of(survey).usable).tolist() == [0, 1, 32, 63]
    with pytest.raises(CsilocError, match="samples 7"):
        survey.labels()
    plot_survey(survey, tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_phase_that_is_absent_or_noise_is_not_usable():
    assert not inspect(Survey(np.abs(smooth(4, 64)))).phase_usable
    assert not inspect(Survey(np.exp(6.3j * np.random.default_rng(0).random((4, 64))))).phase_usable


def test_a_deep_fade_is_not_a_null_subcarrier():
    sweep = 1 + 0.995 * np.exp(-2j * np.pi * np.arange(601) / 40)
    assert Layout.of(Survey(np.tile(sweep, (10, 1)))).usable.all()


@pytest.mark.parametrize("guarded", [True, False])
def test_fft_order_is_remarked(guarded):
    csi = smooth(200, 3, 64)
    csi[..., [*range(6), 32, *range(59, 64)] if guarded else []] = 0
    assert "FFT order" not in str(inspect(Survey(csi)).problems)
    assert "subcarrier_order" in str(inspect(Survey(np.fft.ifftshift(csi, -1))).problems)


def test_scans_and_zones_are_inspected_and_drawn(tmp_path):
    sound = simulate(Simulation(preset="floors", grid=3))
    found = inspect(sound)
    assert found.problems == [] and "floor 2" in found.to_text() and "phase" not in found.to_text()
    rssi = sound.rssi.copy()
    rssi[3], rssi[100], rssi[7, 0] = np.nan, rssi[0], 99
    found = inspect(survey := replace(sound, rssi=rssi, position=None))
    expected = ("heard no access point: 3 ", "reach 99", "another position: 100 repeats 0")
    assert [text for text in expected if text not in str(found.problems)] == [] and len(found.problems) == 3
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["bursts"] == 27
    for shown, title in ((sound, "Positions"), (survey, "Zones")):
        plot_survey(shown, tmp_path / "p.svg")
        assert all(word in (tmp_path / "p.svg").read_text() for word in (title, "floor 1", "24 access points"))


def test_many_files_take_a_few_lines(tmp_path):
    for number in range(60):
        (tmp_path / f"{number}_0.csv").write_text(f"amp_0,amp_1\n{number},1\n" + "\n" * number + "5")
    text = inspect(read(tmp_path, pattern="{x}_{y}")).to_text()
    assert len(text.splitlines()) < 20 and "59 more files have such a note" in text


def test_degrees_are_named_as_training_would():
    position = [48.1374, 11.5755] + np.random.default_rng(0).random((9, 2)) * 4e-4
    [problem] = inspect(Survey(smooth(9, 3, 64), position)).problems
    assert "latitude and longitude" in problem


def test_subcarriers_that_the_standard_leaves_empty_are_no_problem():
    csi = smooth(9, 3, 64)
    csi[..., [0, 1, 20, 32]] = 0
    [problem] = inspect(Survey(csi, constants={NULL_SUBCARRIERS: np.array([0, 1, 32])})).problems
    assert problem.startswith("1 subcarriers") and ": 20 " in problem


def test_a_loss_that_every_file_has_is_not_given_as_the_total(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}_0.csv").write_text(f"amp_0,amp_1\n{number},1\n5")
    assert "In each of 3 files: Left out 1 " in inspect(read(tmp_path, pattern="{x}_{y}")).to_text()
