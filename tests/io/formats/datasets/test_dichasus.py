import json
import struct

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def tensor(values):
    shape = b"".join(field(2, b"\x08" + varint(size)) for size in values.shape)
    return field(1, field(1, bytes([8, values.itemsize // 4]) + field(2, shape) + field(4, values.tobytes())))


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def records(csi):
    for number, sample in enumerate(np.fft.ifftshift(csi, -1)):
        features = {
            b"time": field(2, field(1, struct.pack("<f", number / 2))),
            b"csi": tensor(sample[..., None].view("f4")),
            b"pos-tachy": tensor(np.array([number, 2.0, 3.0])),
        }
        record = field(1, b"".join(field(1, field(1, key) + field(2, value)) for key, value in features.items()))
        length = struct.pack("<Q", len(record))
        yield bytearray(length + checksum(length) + record + checksum(record))


def test_the_spec_and_the_offsets_are_followed(tmp_path, make):
    csi = make.noise(3, 4, 16)
    (tmp_path / "dichasus-cf02.tfrecords").write_bytes(b"".join(records(csi)))
    spec = {"antennas": [{"assignments": [[3, 0]]}, {"assignments": [[1], [2]]}]}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    survey = read(tmp_path)
    np.testing.assert_array_equal(survey.csi, csi[:, [[3, 0], [1, 2]]])
    assert (survey.position[2].tolist(), survey.time[2]) == ([2, 2, 3], 1) and "offsets remain" in str(survey.notes)
    offsets = tmp_path / "reftx-offsets-dichasus-cf02.json"
    offsets.write_text(json.dumps({"cpo": [np.pi / 2, 0, 0, 0], "sto": [0, 0, 0, 4]}))
    calibrated = read(tmp_path).csi
    np.testing.assert_allclose(calibrated[:, 0, 1], 1j * csi[:, 0], atol=1e-4)
    np.testing.assert_allclose(calibrated[:, 0, 0], 1j ** np.arange(16) * csi[:, 3], atol=1e-4)
    offsets.write_text(json.dumps({"cpo": [0], "sto": [0]}))
    with pytest.raises(CsilocError, match="each of the 4 channels"):
        read(tmp_path)


def test_damage_costs_only_its_records(tmp_path, make):
    csi = make.noise(8, 2, 16)
    data = list(records(csi))
    data[1][100] ^= 1
    data[3][1] ^= 1
    data[5], data[7] = data[5][:150], data[7][:-9]
    (tmp_path / "a.tfrecords").write_bytes(b"".join(data))
    survey = read(tmp_path)
    np.testing.assert_array_equal(survey.csi[:, 0], csi[::2])
    assert "3 whose checksum is wrong: records 2, 4, 6" in str(survey.notes)
    assert "1 cut off: records 8" in str(survey.notes)
