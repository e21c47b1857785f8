import shutil

import numpy as np

from csiloc.io import read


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
    assert survey.burst.tolist() == [0, 0, 1, 1] and survey.file[3].endswith("Loc_0103/Lab_139_12Ch1.csv")
    file.write_bytes(file.read_bytes().replace(b".", b","))
    (other := folder / "Lab_139_11Ch1.csv").write_bytes(other.read_bytes()[:-45])
    survey = read(tmp_path / "uci")
    np.testing.assert_array_equal(survey.csi[:, 0, 0], csi[[0, 1, 3]])
    assert "Lab_139_11Ch1.csv" in survey.notes[0]
