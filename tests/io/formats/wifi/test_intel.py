import struct

import csiread
import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


def unit(csi):
    """Without each packet's scale."""
    flat = np.asarray(csi).reshape(len(csi), -1)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True)


def lengthened(record, before=b"", after=b""):
    body = record[2:23] + before + record[23:] + after
    return struct.pack(">H", len(body)) + body


def test_good_packets_are_kept_and_the_others_named(tmp_path, make):
    values = make.noise(7, 3, 2, 30)
    packets = [make.intel(packet, 2**32 - 2500 + 1000 * i) for i, packet in enumerate(values)]
    packets[1], packets[3], packets[6] = make.intel(values[1, :, :1], 2**32 - 1500), packets[3][:100], packets[6][:-9]
    (tmp_path / "log.all_csi.6.7.6").write_bytes(b"".join(packets))
    survey = read(tmp_path, center_frequency=5e9)
    np.testing.assert_allclose(unit(survey.csi), unit(values[[0, 2, 4, 5]]), atol=1e-6)
    np.testing.assert_allclose(survey.time - survey.time[0], [0, 0.002, 0.004, 0.005], atol=1e-9)
    np.testing.assert_array_equal(survey.frequency, 5e9 + 312.5e3 * csiread.utils.scidx(20, 2))
    assert "2 packets, cut off: no. 4, 7." in str(survey.notes)
    assert "1 stream, 30 subcarriers, 20 MHz wide at 5000 MHz: no. 2." in str(survey.notes)


@pytest.mark.parametrize(("streams", "order"), [(1, 0b100100), (2, 0b010010), (3, 0b001001)])
def test_scale_antenna_order_and_rssi_agree_with_csiread(tmp_path, make, streams, order):
    packets = [make.intel(packet, 0) for packet in make.noise(3, 3, streams, 30)]
    (path := tmp_path / "a.dat").write_bytes(b"".join(p[:18] + bytes([order]) + p[19:] for p in packets))
    theirs = csiread.Intel(str(path), 3, streams, if_report=False)
    theirs.read()
    survey = read(path)
    np.testing.assert_allclose(survey.csi.ravel(), np.moveaxis(theirs.get_scaled_csi(), 1, -1).ravel(), rtol=1e-6)
    np.testing.assert_allclose(survey.rssi, 10 * np.log10(10**4 + 10**4.1 + 10**4.2) - 44 - 30, rtol=1e-6)


@pytest.mark.parametrize(("before", "after"), [(0, 6), (6, 0), (8, 0), (18, 0), (0, 24), (40, 0)])
def test_a_modified_drivers_channels_are_found_at_either_end(tmp_path, make, before, after):
    values = (make.smooth(4, 3, 1, 30) * 20).round()
    records = [lengthened(make.intel(packet, 0), b"\xaa" * before, b"\xaa" * after) for packet in values]
    (path := tmp_path / "a.dat").write_bytes(b"".join(records))
    np.testing.assert_allclose(unit(read(path).csi), unit(values), atol=1e-6)


def test_the_wsr_header_gives_time_and_sender(tmp_path, make):
    values = make.noise(4, 3, 1, 30)
    headers = [struct.pack("<II6sI", 1_600_000_000 + i, 250_000, bytes([i % 2] * 6), i) for i in range(4)]
    (path := tmp_path / "a.dat").write_bytes(b"".join(map(lengthened, [make.intel(v, 0) for v in values], headers)))
    survey = read(path, transmitter="01:01:01:01:01:01")
    np.testing.assert_allclose(unit(survey.csi), unit(values[1::2]), atol=1e-6)
    assert survey.time.tolist() == [1_600_000_001.25, 1_600_000_003.25]


def test_a_record_lengthened_at_both_ends_is_refused_by_name(tmp_path, make):
    record = make.intel((make.smooth(3, 1, 30) * 20).round(), 0)
    (path := tmp_path / "a.dat").write_bytes(lengthened(record, bytes(11), bytes(13)))
    with pytest.raises(CsilocError, match="modified Intel 5300 driver"):
        read(path)


def test_host_times_beside_the_log(tmp_path, make):
    (path := tmp_path / "a.dat").write_bytes(b"".join(make.intel(v, 0) for v in make.noise(4, 3, 1, 30)))
    np.array([[100 + i, 500_000] for i in range(4)], "<u4").tofile(tmp_path / "a.datstp")
    assert read(tmp_path).time.tolist() == [100.5, 101.5, 102.5, 103.5]
    (tmp_path / "a.datstp").write_bytes(bytes(8))
    with pytest.raises(CsilocError, match=r"4 packets, but .* 1 times"):
        read(path)
