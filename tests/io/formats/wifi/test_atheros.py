import struct

import csiread
import numpy as np
import pytest

from csiloc.io import read


@pytest.mark.parametrize(("order", "start", "tones"), [("<", b"", 56), (">", b"\xff", 114)])
def test_either_byte_order(tmp_path, make, order, start, tones):
    values = make.noise(3, 2, 2, tones, top=512)
    (tmp_path / "a.dat").write_bytes(start + b"".join(make.atheros(v, i, order) for i, v in enumerate(values))[:-20])
    survey = read(tmp_path / "a.dat", center_frequency=2447e6)
    np.testing.assert_array_equal(survey.csi, values[:2].reshape(2, 1, 4, tones))
    center = 2437e6 if tones == 56 else 2447e6
    np.testing.assert_array_equal(survey.frequency, center + 312.5e3 * csiread.utils.scidx(20 * (tones // 56), 1))
    assert survey.rssi.tolist() == [[-45], [-45]]


@pytest.mark.parametrize(
    ("primary", "center"),
    [(2412, 2422), (2462, 2452), (5180, 5190), (5320, 5310), (5745, 5755), (5805, 5795), (2437, 0)],
)
def test_a_40_mhz_channel_lies_beside_the_logged_one(tmp_path, make, primary, center):
    record = make.atheros(make.noise(1, 1, 114), 0)
    (tmp_path / "a.dat").write_bytes(record[:12] + struct.pack("<H", primary) + record[14:])
    survey = read(tmp_path / "a.dat")
    assert survey.frequency.mean() == center * 1e6
    assert ("10 MHz above or below the logged 2437" in str(survey.notes)) == (center == 0)
