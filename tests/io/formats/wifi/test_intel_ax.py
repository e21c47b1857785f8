"""FeitCSI and PicoScenes."""

import struct

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.layout import NULL_SUBCARRIERS


def shorts(values):
    return np.ascontiguousarray(values).view("f4").astype("<i2").tobytes()


def feitcsi(values, ticks, mode, width):
    data = shorts(values)
    fields = (len(data), *values.shape, 50, 50, b"abcdef", ticks, mode << 8 | width << 11)
    return struct.pack("<I42xBB4xI4xII6s14xII176x", *fields) + data


def picoscenes(device, shape, data, version=7, order=0):
    """The latest layout of RXS-Parsing-Core."""

    def segment(name, version, content):
        body = struct.pack("B", len(name) + 1) + name + b"\0" + struct.pack("<H", version) + content
        return struct.pack("<I", len(body)) + body

    receivers, streams, tones = shape
    status = struct.pack(
        "<HQQhhhHBHH6B10f",
        device,
        7,
        1_700_000_000_500_000_000,
        5180,
        0,
        5180,
        20,
        1,
        20,
        800,
        *[0] * 6,
        -92,
        *[-48] * 9,
    )
    fields = (device, 89, 1, 20, 5_180_000_000, 0, 0, 20_000_000, 312_500, tones, streams, receivers, 0, 1, order, 0)
    channel = struct.pack("<HBbHQQBQIHBBBHBhI", *fields, len(data)) + data
    frame = bytes(10) + b"abcdef" + bytes(8)
    body = (
        struct.pack("<IHBH", 0x20150315, 2, 2, 1) + segment(b"RxSBasic", 6, status) + segment(b"CSI", version, channel)
    )
    body += struct.pack("<I", len(frame)) + frame
    return struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    ("mode", "width", "tones", "edge", "pilots"),
    [(1, 0, 52, 8.125, 4), (2, 1, 114, 18.125, 6), (3, 2, 242, 38.125, 8), (4, 0, 242, 9.53125, 8)],
)
def test_feitcsi(tmp_path, make, mode, width, tones, edge, pilots):
    values = make.noise(3, 2, 2, tones, top=2000)
    records = [feitcsi(packet, (2**32 - 1000 + 1000 * i) % 2**32, mode, width) for i, packet in enumerate(values)]
    (tmp_path / "a.dat").write_bytes(b"".join(records) + records[0][:300])
    survey = read(tmp_path, center_frequency=5.5e9)
    np.testing.assert_array_equal(survey.csi, values.reshape(3, 1, 4, tones))
    np.testing.assert_allclose(np.diff(survey.time), 0.001)
    np.testing.assert_allclose(survey.rssi, -47, atol=0.02)
    assert survey.frequency[-1] == 5.5e9 + edge * 1e6 and len(survey.constants[NULL_SUBCARRIERS]) == pilots
    assert "1 packet, cut off: no. 4" in str(survey.notes)


def test_the_padding_within_160_mhz_is_dropped(tmp_path, make):
    values = make.noise(2, 1, 498)
    (tmp_path / "a.dat").write_bytes(feitcsi(values, 0, 3, 3))
    np.testing.assert_array_equal(read(tmp_path).csi[0, 0], np.delete(values[:, 0], range(242, 256), -1))


def test_picoscenes_with_each_card(tmp_path, make):
    ax, intel, atheros = make.noise(2, 2, 56), make.noise(3, 2, 30), make.noise(3, 2, 56)
    for device, values, data, expected in [
        (0x2100, ax, shorts(ax), ax),
        (0x5300, intel, make.intel(intel, 0)[23:], intel[[1, 0, 2]]),
        (0x9300, atheros, make.atheros(atheros.swapaxes(0, 1), 0)[27:-3], atheros),
    ]:
        (tmp_path / "a.csi").write_bytes(2 * picoscenes(device, values.shape, data, order=0b100001))
        survey = read(tmp_path, transmitter="61:62:63:64:65:66")
        np.testing.assert_array_equal(survey.csi[1, 0], expected.reshape(-1, values.shape[2]))
        assert (survey.time[1], survey.rssi[1, 0], survey.frequency[-1]) == (1_700_000_000.5, -48, 5188.75e6)


@pytest.mark.parametrize(("device", "version", "message"), [(0x1234, 7, "software radio"), (0x2000, 8, "newer")])
def test_what_is_not_supported_is_named(tmp_path, make, device, version, message):
    (tmp_path / "a.csi").write_bytes(picoscenes(device, (2, 1, 56), shorts(make.noise(2, 56)), version))
    with pytest.raises(CsilocError, match=message):
        read(tmp_path)
