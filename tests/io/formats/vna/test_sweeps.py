import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.csv",
            "# V1\nfreq[Hz];re:Trc1_S11;im:Trc1_S11;re:Trc2_S21;im:Trc2_S21;\n"
            "2.4E+009;9;9;0;0.1;\n2.45E+009;9;9;-1;0;\n",
        ),
        ("a.csv", "\ufeff   Frequency (MHz);S21 (dB);S21 Phase (°)\r\n2400;-20,0;90\r\n2450;0;180"),
        ("a.csv", "!CSV A.01\nBEGIN CH1_DATA\nFreq(GHz),S21(MAG),S21(DEG)\n2.45,1,180\n2.4,0.1,90\nEND\n"),
        ("a.s2p", "\ufeff! sweep\n # GHz S DB R 50\n2,4 1 1 -20 90 2 2 3 3\n2,45 1 1 0 180 2 2 3 3"),
    ],
)
def test_a_sweep_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    survey = read(tmp_path / name)
    np.testing.assert_allclose(survey.csi, [[[[0.1j, -1]]]], atol=1e-7)
    np.testing.assert_allclose(survey.frequency, [2.4e9, 2.45e9])


def test_a_sweep_cut_inside_its_last_number_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("freq[Hz];re:S21;im:S21;\n1E9;1.0E-3;2.0E-3;\n2E9;1.0E-3;2.0")
    with pytest.raises(CsilocError, match="cut off in line 3"):
        read(tmp_path / "a.csv")


PNA = "!Keysight,N5247B,1,A\n\nBEGIN CH1_DATA\nFreq(Hz),S11(DB)\n1,0\nEND\n\nBEGIN CH2_DATA\n{}END\n"
FIELDFOX = "! FILETYPE CSV\n! DATA Freq,S11,S21\n! FREQ UNIT MHz\n! DATA UNIT dB\nBEGIN\n2400,0,-20\n2450,0,0\n"
ENA = '"# Channel 1"\n"# Trace 1"\nFrequency, Formatted Data, Formatted Data\n+2.4E+09, {}\n+2.45E+09, {}\n'
TOUCHSTONE = (
    "[Version] 2.0\n# GHz S RI R 50\n[Number of Ports] 2\n[Number of Frequencies] {}\n{}[Network Data]\n{}[End]"
)


@pytest.mark.parametrize(
    ("name", "text", "settings", "expected"),
    [
        ("a.csv", PNA.format("Freq(GHz),S21(REAL),S21(IMAG)\n2.4,0,0.1\n2.45,-1,0\n"), {}, [[0.1j, -1]]),
        (
            "a.csv",
            "Freq(GHz),S21 Log Mag(dB),S21 Phase(°)\n2.4,-20,0\n2.45,0,1\n",
            {},
            [[0.1, np.exp(1j * np.pi / 180)]],
        ),
        ("a.csv", FIELDFOX + "END\n", {}, [[0.1, 1]]),
        ("a.csv", ENA.format("-20, 90", "0, 180"), {"decibels": True}, [[0.1j, -1]]),
        ("a.csv", ENA.format("0, 0.1", "-1, 0"), {"decibels": False}, [[0.1j, -1]]),
        ("a.csv", "Freq (GHz),S21\n2.4,-20\n2.45,0\n", {"decibels": True}, [[0.1, 1]]),
        (
            "a.csv",
            "f/MHz,re(H1),re(H2),im(H1),im(H2)\n2400,1,2,3,4\n2450,5,6,7,8\n",
            {},
            [[1 + 3j, 5 + 7j], [2 + 4j, 6 + 8j]],
        ),
        ("a.s1p", "! 23 °C\n# RI\n2.4 0 0.1\n2.45 -1 0\n", {}, [[0.1j, -1]]),
        ("a.s1p", "#R 75 DB MHz\n2400 -20 90\n2450 0 180\n", {}, [[0.1j, -1]]),
        ("a.s1p", "#\n2.4, 0.1, 90\n2.45, 1, 180\n", {}, [[0.1j, -1]]),
        ("a.s2p", "# GHz S RI R 50\n2.45 1 1 -1 0 2 2 3 3\n2.4 1 1 0 0.1 2 2 3 3\n", {}, [[0.1j, -1]]),
        ("a.s2p", "# GHz S RI R 50\n2.4 1 1 0 0.1 2 2 3 3\n2.45 1 1 -1 0 2 2 3 3\n2 1 1 1 1\n", {}, [[0.1j, -1]]),
        (
            "a.ts",
            TOUCHSTONE.format(2, "[Matrix Format] Upper\n", "2.4 1 1 0 0.1 3 3\n2.45 1 1 -1 0 3 3\n"),
            {},
            [[0.1j, -1]],
        ),
    ],
)
def test_each_analysers_way(tmp_path, name, text, settings, expected):
    (tmp_path / name).write_text(text, encoding="cp1252")
    survey = read(tmp_path, **settings)
    np.testing.assert_allclose(survey.csi, [[expected]], atol=1e-7)
    np.testing.assert_allclose(survey.frequency, [2.4e9, 2.45e9])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", FIELDFOX, "BEGIN but no END"),
        ("a.csv", ENA.format("-20, 90", "0, 180"), "Formatted Data"),
        ("a.csv", "Freq (GHz),S21\n2.4,-20\n", "does not say what its traces S21 hold"),
        ("a.ts", TOUCHSTONE.format(3, "", "2.4 1 1 0 0.1 2 2 3 3\n"), "declares 3 frequencies, but has 1"),
        ("a.s1p", "# THz S RI\n1 0 0\n", "'thz' in its option line"),
    ],
)
def test_a_doubtful_sweep_names_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(CsilocError, match=message):
        read(tmp_path)


def test_ten_ports(tmp_path):
    rows = [" ".join(f"{row} {column}" for column in range(1, 11)) for row in range(1, 11)]
    (tmp_path / "a.s10p").write_text("# Hz S RI R 50\n1e9 " + "\n".join(rows))
    assert read(tmp_path).csi.item() == 2 + 1j
    assert read(tmp_path, s_parameter="S3_1, s34, S10_2").csi.ravel().tolist() == [3 + 1j, 3 + 4j, 10 + 2j]


def test_samples_with_a_carrier_frequency_are_no_sweep(tmp_path):
    (tmp_path / "a.csv").write_text("frequency,re_0,im_0,re_1,im_1\n2437,1,2,3,4\n2437,5,6,7,8\n2437,0,1,0,1\n")
    assert read(tmp_path).shape == (3, 1, 1, 2)
