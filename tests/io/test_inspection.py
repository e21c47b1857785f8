import json

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.layout import Layout
from csiloc.reporting.inspection import inspect
from csiloc.reporting.survey_plot import plot_survey
from csiloc.survey import Survey


def test_a_sound_survey_has_no_problems(make):
    found = inspect(Survey(make.smooth(9, 3, 64), np.arange(18).reshape(9, 2))).to_dict()
    assert found["problems"] == [] and found["phase_usable"] and found["extent"] == {"x": [0, 16], "y": [1, 17]}


def test_each_fault_is_named(make, tmp_path):
    csi, position = make.smooth(9, 3, 64), np.arange(18.0).reshape(9, 2) * 250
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
    assert np.abs(Layout.of(survey).channels(survey, slice(2))).max() < 10
    with pytest.raises(CsilocError, match="samples 7"):
        survey.labels()
    plot_survey(survey, tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_phase_that_is_absent_or_noise_is_not_usable(make):
    assert not inspect(Survey(np.abs(make.smooth(4, 64)))).phase_usable
    assert not inspect(Survey(make.noise(4, 64))).phase_usable


def test_a_deep_fade_is_not_a_null_subcarrier():
    sweep = 1 + 0.995 * np.exp(-2j * np.pi * np.arange(601) / 40)
    assert Layout.of(Survey(np.tile(sweep, (10, 1)))).usable.all()
