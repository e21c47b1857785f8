import json
import subprocess
import sys
from argparse import ArgumentParser
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import savemat

from csiloc.errors import CsilocError
from csiloc.io import read, write
from csiloc.io.store import write_store
from csiloc_flows.cli.reading import add_data, read_data

OPTIONS = {
    "csi_variable": "H",
    "position_variable": "where",
    "axes": "subcarriers,samples",
    "subcarrier_order": "fft",
    "decibels": True,
    "position_unit": "mm",
}
MAGNITUDES = np.arange(1, 13).reshape(3, 4) / 4
STORED = 20 * np.log10(np.fft.ifftshift(MAGNITUDES, 1).T)
POSITION = np.arange(6).reshape(3, 2)


@pytest.fixture
def trained(tmp_path):
    np.savez(tmp_path / "train.npz", H=STORED, where=1000 * POSITION)
    return read(tmp_path / "train.npz", exclude="other", encoding="cp1252", **OPTIONS)


def assert_right(survey):
    np.testing.assert_allclose(survey.channels()[:, 0, 0], MAGNITUDES, rtol=1e-5)
    if survey.position is not None:
        np.testing.assert_allclose(survey.position, POSITION)


def test_later_data_is_read_like_the_training_data_unless_a_flag_overrides(tmp_path, trained):
    reading = json.loads(json.dumps(write_store(trained, tmp_path / "store").reading))
    assert reading == {"format": "numpy", **OPTIONS}
    np.savez(tmp_path / "unlabelled.npz", H=STORED)
    for name in ("train.npz", "unlabelled.npz", "store"):
        assert_right(read(tmp_path / name, like=reading))
    overridden = read(tmp_path / "train.npz", like=reading, position_unit="cm", subcarrier_order="auto")
    np.testing.assert_allclose(overridden.position, 10 * POSITION)
    np.testing.assert_allclose(overridden.csi[:, 0, 0], np.fft.ifftshift(MAGNITUDES, 1), rtol=1e-5)


def test_data_that_was_written_otherwise_is_not_read_like_it(tmp_path, trained):
    write(trained, tmp_path / "converted.npz")
    np.savez(tmp_path / "plain.npz", csi=MAGNITUDES, position=POSITION)
    savemat(tmp_path / "plain.mat", {"csi": MAGNITUDES, "position": POSITION})
    for name in ("converted.npz", "plain.npz", "plain.mat"):
        assert_right(survey := read(tmp_path / name, like=trained))
    assert "format numpy and this is matlab, so its options were not applied" in survey.notes[-1]
    assert_right(read(tmp_path / "converted.npz", like={**trained.reading, "csi_variable": "csi"}))


def test_a_unit_in_a_header_beats_a_remembered_one(tmp_path):
    (tmp_path / "a.csv").write_text("x (cm),y (cm),amp_0\n100,200,1")
    assert read(tmp_path / "a.csv", like={"format": "table", "position_unit": "mm"}).position.tolist() == [[1, 2]]
    with pytest.raises(CsilocError, match="position_unit is 'mm'"):
        read(tmp_path / "a.csv", position_unit="mm")


def test_what_was_decided_from_the_data_is_remembered(tmp_path, make):
    csi = make.smooth(5, 16, 924)
    np.savez(tmp_path / "train.npz", csi=csi.T, position=np.arange(10).reshape(2, 5))
    np.savez(tmp_path / "test.npz", csi=csi[:2].T)
    np.testing.assert_array_equal(read(tmp_path / "test.npz", like=read(tmp_path / "train.npz")).csi[:, 0], csi[:2])
    np.save(tmp_path / "h_Estimated_CTW_Test.npy", np.fft.ifftshift(csi, -1))
    assert read(tmp_path / "h_Estimated_CTW_Test.npy").reading == {"format": "ctw", "subcarrier_order": "fft"}


@pytest.mark.parametrize("option", [{"labels": "missing.csv"}, {"position_unit": "cm"}, {"pattern": "{x}_{y}"}])
def test_a_store_refuses_options_that_it_cannot_honour(tmp_path, trained, option):
    write_store(trained, tmp_path / "store")
    assert_right(read(tmp_path / "store", **OPTIONS))
    with pytest.raises(CsilocError, match=f"takes no {next(iter(option))}"):
        read(tmp_path / "store", **option)


def test_a_command_reads_for_its_model_and_says_what_it_left_out(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("amp_0,amp_1\n-20,0\n5")
    add_data(parser := ArgumentParser())
    localizer = SimpleNamespace(about={"reading": {"format": "table", "decibels": True}})
    survey = read_data(parser.parse_args([str(tmp_path), "--exclude", "b*", "--exclude", "c*"]), localizer)
    np.testing.assert_allclose(survey.csi.ravel(), [0.1, 1])
    assert "Left out 1 rows" in (printed := capsys.readouterr()).err and not printed.out
    with pytest.raises(CsilocError, match="negative"):
        read_data(parser.parse_args([str(tmp_path), "--no-decibels"]), localizer)


def test_reading_an_npz_imports_no_other_formats_library(tmp_path, trained):
    write(trained, tmp_path / "a.npz")
    heavy = {"pandas", "h5py", "zarr", "scipy", "pyarrow", "openpyxl", "dateutil", "pooch"}
    code = f"import sys, csiloc.io; csiloc.io.read({str(tmp_path / 'a.npz')!r}); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
