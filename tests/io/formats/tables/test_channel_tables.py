import numpy as np
import pandas as pd
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


@pytest.fixture
def table(tmp_path):
    def parse(columns, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
        return read(tmp_path / "a.csv", **options)

    return parse


def numbered(stem, values):
    return {f"{stem}_{i}": column for i, column in enumerate(values.T)}


@pytest.mark.parametrize("spell", [np.ndarray.tolist, str, repr, lambda row: list(map(list, row))])
def test_lists_in_cells_however_they_were_printed(table, make, spell):
    csi = make.noise(3, 2, 20).astype(complex) / 4
    for columns in ({"re": csi.real, "im": csi.imag}, {"csi": csi}):
        cells = {name: [str(spell(row)) for row in values] for name, values in columns.items()}
        survey = table({"position": ["[1, 2]"] * 3, "tags": ["[]", "[1]", "[1, 2]"], **cells})
        np.testing.assert_array_equal(survey.csi[:, 0], csi)
        assert survey.position.tolist() == [[1, 2]] * 3


def test_a_list_of_another_length_is_left_out_and_a_shortened_one_refused(table):
    survey = table({"x": [0, 1, 2], "y": 0, "amplitude": ["[1, 2, 3]", "[4, 5]", "[6, 7, 8]"]})
    assert survey.position[:, 0].tolist() == [0, 2] and "lines 3." in survey.notes[0]
    with pytest.raises(CsilocError, match="shortened"):
        table({"x": 0, "y": 0, "csi": [str(np.ones(2000))]})


@pytest.mark.parametrize(
    ("spell", "unit"),
    [(np.angle, "rad"), (lambda csi: np.angle(csi) % (2 * np.pi), "rad"), (lambda csi: np.angle(csi, True), "deg")],
)
def test_the_unit_of_phase_is_read_from_its_values(table, make, spell, unit):
    csi = make.smooth(4, 30)
    survey = table(numbered("amplitude", abs(csi)) | numbered("phase", spell(csi)))
    np.testing.assert_allclose(survey.csi[:, 0, 0], csi, atol=1e-5)
    assert survey.reading == {"format": "table", "phase_unit": unit}


def test_unwrapped_phase_needs_its_unit(table):
    columns = numbered("amplitude", np.ones((1, 30))) | numbered("phase", np.arange(30.0)[None])
    with pytest.raises(CsilocError, match="phase_unit"):
        table(columns)
    np.testing.assert_allclose(table(columns, phase_unit="rad").csi.ravel(), np.exp(1j * np.arange(30)), atol=1e-6)


@pytest.mark.parametrize("stem", ["amp", "csi"])
def test_decibels_are_refused_until_they_are_stated(table, stem):
    columns = numbered(stem, np.array([[-20.0, 0, 40]]))
    with pytest.raises(CsilocError, match="set decibels"):
        table(columns)
    np.testing.assert_allclose(table(columns, decibels=True).csi.ravel(), [0.1, 1, 100], rtol=1e-6)


def test_a_sweep_is_no_table_of_samples_but_a_carrier_frequency_may_be_a_column(table):
    columns = {"re_1": [1, 2, 3], "im_1": [4, 5, 6]}
    with pytest.raises(CsilocError, match="sweep"):
        table({"Freq [MHz]": [2400, 2410, 2420], **columns}, format="table")
    assert len(table({"frequency": [2437] * 3, **columns}, format="table")) == 3


def test_a_row_of_units_and_a_total_are_no_samples(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y,amp_0,phase_0\ntext,cm,cm,a.u.,deg\na,150,0,2,90\nTotal,150,0,2,90")
    survey = read(tmp_path / "a.csv")
    np.testing.assert_allclose(survey.csi.ravel(), [2j], atol=1e-6)
    assert survey.position.tolist() == [[1.5, 0]]
