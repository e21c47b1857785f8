"""What a released version stored must go on opening. Run this file to add the present format version's samples."""

from pathlib import Path

import numpy as np
import pytest

import csiloc
from csiloc import Localizer
from csiloc.inference.model import positions
from csiloc.io.store import write_store
from csiloc.persistence import storage
from csiloc.recipes.members import Fitted
from csiloc.simulation import Simulation, simulate

STORED = Path(__file__).parent / "stored"
CASES = sorted(file.parent for file in STORED.glob("*/*/expected.npy"))


def test_the_present_version_has_samples():
    assert any(case.parent.name == f"v{storage.FORMAT_VERSION}" for case in CASES)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_a_stored_model_locates_a_stored_survey_as_it_did(case):
    predicted = csiloc.load(case).predict(csiloc.read(case / "survey"))
    table = np.column_stack([positions(predicted), predicted["radius"]])
    np.testing.assert_allclose(table, np.load(case / "expected.npy"), atol=2e-3, rtol=0.02)


def test_a_stored_member_opens():
    fitted = storage.load(Fitted, STORED / "v1/member", "evidence")
    assert fitted.spec.parameters["learner"] == "MLP"
    assert len(fitted.belief.estimate) == fitted.ordinary.sum() > 0


def write_samples(folder):
    tiny = simulate(Simulation(preset="tiny", samples=170, antennas=2, subcarriers=8))
    rooms = simulate(Simulation(preset="rooms", grid=5, sweeps=1, subcarriers=16))
    rooms = rooms.select(np.isin(rooms.environment, rooms.environments[:2]))
    small = {"epochs": 3, "members": [{"layers": 1, "width": 8}, {"layers": 2, "width": 8}]}
    for name, survey in (("auto", tiny), ("auto-rooms", rooms), ("cascade", rooms), ("slope-ensemble", tiny)):
        model = Localizer(name.removesuffix("-rooms"), "low", split="auto", slope_ensemble=small).fit(survey)
        model.save(folder / name)
        predicted = model.predict(write_store(model.training_.test.survey, folder / name / "survey"))
        np.save(folder / name / "expected.npy", np.column_stack([positions(predicted), predicted["radius"]]))
    storage.save(model.training_.members[0], folder / "member", "evidence")


if __name__ == "__main__":
    write_samples(STORED / f"v{storage.FORMAT_VERSION}")
