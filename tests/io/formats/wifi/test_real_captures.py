"""Real captures against csiread, or against the firmware's own description where csiread has no reader."""

import struct

import csiread
import numpy as np
import pytest

from csiloc.io import read
from csiloc.layout import NULL_SUBCARRIERS


@pytest.fixture
def captures(bench):
    if not (bench / "captures").is_dir():
        pytest.skip("CSILOC_BENCH_DATA has no folder `captures`")
    return bench / "captures"


def parsed(reader, path, *arguments):
    theirs = reader(str(path), *arguments, if_report=False)
    theirs.read()
    return theirs


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("intel5300_sample_0x1_ap.dat", lambda p: np.moveaxis(parsed(csiread.Intel, p).get_scaled_csi(), 1, -1)),
        ("atheros_ath_csi_1.dat", lambda p: np.moveaxis(parsed(csiread.Atheros, p).csi, 1, -1)),
        ("nexmon_example.pcap", lambda p: np.fft.fftshift(parsed(csiread.Nexmon, p, "4358", 80).csi, -1)),
        ("nexmon_43455c0.pcap", lambda p: np.fft.fftshift(parsed(csiread.Nexmon, p, "43455c0", 80).csi, -1)),
        ("nexmon_4366c0_old_header.pcap", lambda p: np.fft.fftshift(parsed(csiread.Nexmon, p, "4366c0", 80).csi, -1)),
        ("nexmon_4366c0_new_header.pcap", lambda p: read(p.with_name("nexmon_4366c0_old_header.pcap")).csi),
        ("esp32_example_csi.csv", lambda p: parsed(csiread.ESP32, p).csi),
    ],
)
def test_channels_agree(captures, name, reference):
    np.testing.assert_allclose(read(captures / name).csi.ravel(), reference(captures / name).ravel(), rtol=1e-6)


@pytest.mark.parametrize("name", ["nexmon_43455c0.pcap", "nexmon_4366c0_new_header.pcap", "espcsi_c6.csv"])
def test_the_bins_in_use_are_those_with_a_signal(captures, name):
    survey = read(captures / name)
    level = np.delete(np.median(np.abs(survey.csi), (0, 1, 2)), survey.constants[NULL_SUBCARRIERS])
    assert len(level) >= 48 and level.min() / np.median(level) > 0.03 and level.max() / np.median(level) < 3


def test_unpadded_times_follow_the_radios_counter(captures):
    path = captures / "esp32_unpadded_time.csv"
    counter = np.array([int(line.split(",")[18]) for line in path.read_text().splitlines()[1:]]) / 1e6
    assert np.ptp(read(path).time - counter) < 0.01


@pytest.mark.parametrize("name", ["feitcsi_ht20.csi", "feitcsi_he40.csi"])
def test_feitcsi_has_zeros_at_the_pilots_alone(captures, name):
    survey, data = read(captures / name), (captures / name).read_bytes()
    assert len(survey) * (272 + struct.unpack_from("<I", data)[0]) == len(data)
    assert survey.csi[0, 0, 0, 0] == complex(*struct.unpack_from("<hh", data, 272))
    np.testing.assert_array_equal(np.flatnonzero(~survey.csi.any((0, 1, 2))), survey.constants[NULL_SUBCARRIERS])


def test_picoscenes_ax200(captures):
    survey = read(path := captures / "picoscenes_ax200.csi", transmitter="any")
    frames = parsed(csiread.Picoscenes, path, {"CSI": (56, 2, 1)}).raw
    frames = frames[frames["CSI"]["Info"]["NumTones"] == 56]
    # csiread drops values from the first pilot on, and others than PicoScenes itself does.
    np.testing.assert_array_equal(survey.csi[:, 0, :, :5], frames["CSI"]["CSI"][:, :5, :, 0].swapaxes(1, 2))
    np.testing.assert_array_equal(survey.rssi[:, 0], frames["RxSBasic"]["RSSI"])


def test_picoscenes_intel_5300(captures):
    survey = read(path := captures / "picoscenes_iwl5300.csi")
    frames = parsed(csiread.Picoscenes, path, {"CSI": (30, 2, 2)}).raw
    about = frames["CSI"]["Info"]
    frames = frames[(about["ANTSEL"] == 18) & (about["NumTx"] == 1) & (about["NumRx"] == 2)]
    # csiread keeps the order of the chains. These are switched to antennas 2 and 0.
    np.testing.assert_array_equal(survey.csi[:, 0, ::-1], frames["CSI"]["CSI"][..., 0].swapaxes(1, 2))
    np.testing.assert_allclose(survey.time, frames["RxSBasic"]["Timestamp"] / 1e6, rtol=1e-12)
