import shutil

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from csiloc.errors import CsilocError
from csiloc.io import read


def save_ctw(folder, make, edition, csi, position=None, part="Train"):
    folder.mkdir(exist_ok=True)
    for name, values in {"h_Estimated": csi, "r_Position": position}.items():
        path = folder / f"{name}_CTW_{part}"
        if values is None:
            continue
        if edition == "h5":
            with h5py.File(f"{path}.h5", "w") as file:
                file[name] = (np.stack([values.real, values.imag], -1) if values is csi else values).T.astype("f8")
        elif edition == "npy":
            np.save(path, values)
        else:
            (savemat if edition == "v5" else make.mat73)(path.with_suffix(".mat"), {name: values})


@pytest.mark.parametrize("edition", ["h5", "npy", "v5", "v73"])
@pytest.mark.parametrize("order", ["ascending", "fft"])
def test_ctw_editions_and_orders_agree_down_to_one_sample(tmp_path, make, edition, order):
    csi, position = make.smooth(3, 16, 924), np.array([[1, 2, -0.53], [3, 4, -0.4], [5, 6, -0.52]])
    stored = np.fft.ifftshift(csi, -1) if order == "fft" else csi
    save_ctw(folder := tmp_path / "ctw", make, edition, stored, position)
    save_ctw(folder, make, edition, stored[:1], part="Test")
    survey = read(shutil.make_archive(tmp_path / "ctw", "zip", tmp_path, "ctw") if edition == "npy" else folder)
    np.testing.assert_array_equal(survey.csi[:, 0], csi)
    np.testing.assert_array_equal(survey.position, position)
    assert f"file: {order}" in str(survey.notes) and "1 samples, taken while the robot" in str(survey.notes)
    assert len(read(folder, drop_lifted=True)) == 2
    test = read(next(folder.glob("*Test*")))
    assert test.position is None and np.array_equal(test.csi[:, 0], csi[:1])


def test_a_sample_that_cannot_show_its_order_is_refused(tmp_path, make):
    periodic = np.exp(2j * np.pi * np.arange(924) / 924) + make.noise(1, 16, 924) / 1000
    save_ctw(tmp_path, make, "npy", periodic, part="Test")
    with pytest.raises(CsilocError, match="subcarrier_order"):
        read(tmp_path)
    assert len(read(tmp_path, subcarrier_order="fft")) == 1


def test_ctw_labels_missing_or_of_another_length_and_the_pickle_edition(tmp_path, make):
    (tmp_path / "h_Estimated_CTW_Train.pickel").write_bytes(b"x")
    with pytest.raises(CsilocError, match=r"\.h5, \.mat or \.npy"):
        read(tmp_path)
    save_ctw(tmp_path, make, "h5", make.smooth(5, 2, 16))
    with pytest.raises(CsilocError, match="looked for r_Position_CTW_Train"):
        read(tmp_path)
    save_ctw(tmp_path, make, "h5", None, np.ones((4, 3)))
    with pytest.raises(CsilocError, match=r"5 samples.* 4\."):
        read(tmp_path)


def test_mamimo_positions_are_millimetres(tmp_path, make):
    (tmp_path / "samples").mkdir()
    for number, sample in enumerate(csi := make.noise(3, 64, 100)):
        np.save(tmp_path / f"samples/channel_measurement_{number:06}", sample.astype(complex))
    with pytest.raises(CsilocError, match=r"looked for user_positions\.npy"):
        read(tmp_path)
    np.save(tmp_path / "labels", np.arange(9).reshape(3, 3) * 500)
    survey = read(tmp_path)
    np.testing.assert_array_equal(survey.csi[:, 0], csi)
    assert survey.position[1].tolist() == [1.5, 2, 2.5] and survey.file[1] == "samples/channel_measurement_000001.npy"
