import json
import shutil
import struct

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


def test_uci_keeps_resaved_sweeps_and_names_a_cut_one(tmp_path, make):
    csi = make.noise(4, 6)
    for number, (place, sweep) in enumerate(zip(["0000", "0000", "0103", "0103"], csi, strict=True)):
        rows = [f"{2.4e9 + i * 1e6:.6E};1.0;2.0;{value.real};{value.imag};" for i, value in enumerate(sweep)]
        header = "# Version 1.00\r\n#\r\nfreq[Hz];re:Trc1_S11;im:Trc1_S11;re:Trc2_S21;im:Trc2_S21;"
        (folder := tmp_path / f"uci/Up/Hall_7.1/Loc_{place}").mkdir(parents=True, exist_ok=True)
        (file := folder / f"Lab_139_{number + 9}Ch1.csv").write_bytes("\r\n".join([header, *rows]).encode())
    survey = read(shutil.make_archive(tmp_path / "uci", "zip", tmp_path / "uci"))
    np.testing.assert_array_equal(survey.csi[:, 0, 0], csi)
    assert survey.position[3].tolist() == [0.125, 0.375] and survey.environments == ["Hall_7.1"]
    file.write_bytes(file.read_bytes().replace(b".", b","))
    (other := folder / "Lab_139_11Ch1.csv").write_bytes(other.read_bytes()[:-45])
    survey = read(tmp_path / "uci")
    np.testing.assert_array_equal(survey.csi[:, 0, 0], csi[[0, 1, 3]])
    assert "Lab_139_11Ch1.csv" in survey.notes[0]


def test_mamimo_positions_are_millimetres(tmp_path, make):
    (tmp_path / "samples").mkdir()
    for number, sample in enumerate(csi := make.noise(3, 64, 100)):
        np.save(tmp_path / f"samples/channel_measurement_{number:06}", sample.astype(complex))
    with pytest.raises(CsilocError, match=r"looked for user_positions\.npy"):
        read(tmp_path)
    np.save(tmp_path / "labels", np.arange(9).reshape(3, 3) * 500)
    survey = read(tmp_path)
    np.testing.assert_array_equal(survey.csi[:, 0], csi)
    assert survey.position[1].tolist() == [1.5, 2, 2.5]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def tensor(values):
    shape = b"".join(field(2, b"\x08" + varint(size)) for size in values.shape)
    return field(1, field(1, bytes([8, values.itemsize // 4]) + field(2, shape) + field(4, values.tobytes())))


def test_dichasus_follows_its_spec_and_survives_a_cut(tmp_path, make):
    csi, data = make.smooth(9, 4, 256), b""
    for number, sample in enumerate(np.fft.ifftshift(csi, -1)):
        features = {
            b"time": field(2, field(1, struct.pack("<f", number / 2))),
            b"csi": tensor(sample[..., None].view("f4")),
            b"pos-tachy": tensor(np.array([number, 2.0, 3.0])),
        }
        record = field(1, b"".join(field(1, field(1, key) + field(2, value)) for key, value in features.items()))
        data += struct.pack("<Q4x", len(record)) + record + bytes(4)
    (tmp_path / "a.tfrecords").write_bytes(data[:-100])
    (tmp_path / "spec.json").write_text(
        json.dumps({"antennas": [{"assignments": [[3, 0]]}, {"assignments": [[1], [2]]}]})
    )
    survey = read(tmp_path)
    np.testing.assert_array_equal(survey.csi, csi[:8, [[3, 0], [1, 2]]])
    assert (survey.position[7].tolist(), survey.time[7]) == ([7, 2, 3], 3.5)
    assert "1 cut off: records 9" in str(survey.notes)
