import struct

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.layout import NULL_SUBCARRIERS

TONES = np.arange(-128, 128)


def payload(words, number=0, version=0x65, start=b"\x11\x11\xce\x88"):
    """words: (256,) of 32 bits, ascending, on channel 42."""
    return start + struct.pack("<6sHHHH", b"abcdef", number, 0, 0xE02A, version) + np.fft.ifftshift(words).tobytes()


def integers(values):
    return np.ascontiguousarray(values, "c8").view("f4").round().astype("<i2").view("<u4")


def pcap(payloads):
    records = [
        struct.pack("<4I", 1000 + i, 0, len(p) + 42, len(p) + 42) + bytes(42) + p for i, p in enumerate(payloads)
    ]
    return struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 2**16, 1) + b"".join(records)


def used(survey):
    return set(np.delete(TONES, survey.constants[NULL_SUBCARRIERS]).tolist())


def test_cores_are_grouped_and_an_unknown_chip_is_refused(tmp_path, make):
    values = make.noise(4, 2, 64)
    (path := tmp_path / "a.pcap").write_bytes(make.nexmon(values)[:-50])
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0], values[:3])
    assert survey.frequency[32] == 5180e6 and {0, 32, 63} < set(survey.constants[NULL_SUBCARRIERS])
    assert survey.rssi.tolist() == [[-50]] * 3
    with pytest.raises(CsilocError, match="chip '4375'"):
        read(path, chip=4375)
    path.write_bytes(make.nexmon(values, version=0x77))
    with pytest.raises(CsilocError, match="unknown Nexmon chip"):
        read(path)


@pytest.mark.parametrize(("version", "mantissa", "exponent"), [(0x6A, 12, 6), (0x03, 9, 5)])
def test_floats_are_alike_under_both_headers_whatever_the_status_holds(tmp_path, make, version, mantissa, exponent):
    values, shifts = make.noise(256, top=255), np.random.default_rng(0).integers(-9, -6, 256)
    real, imaginary = (np.abs(part).astype(int) | (part < 0) << mantissa - 1 for part in (values.real, values.imag))
    words = (real << mantissa + exponent | imaginary << exponent | shifts % 2**exponent).astype("<u4")
    (old := tmp_path / "old.pcap").write_bytes(pcap([payload(words, 0, version, b"\x11" * 4)]))
    words[128:131] = 0xFFFFFF00 | 2 ** (exponent - 1) - 1
    (new := tmp_path / "new.pcap").write_bytes(pcap([payload(words, 0, version)]))
    for path in (old, new):
        survey = read(path)
        assert not used(survey) & {0, 1, 2} and {-2, 3} < used(survey) and np.abs(survey.csi).max() < 2**16
        truth = values * 2.0 ** (shifts + 10)
        np.testing.assert_array_equal(np.delete(survey.csi.ravel(), [128, 129, 130]), np.delete(truth, [128, 129, 130]))
    assert read(old).rssi is None and read(new).rssi.tolist() == [[-50]]


@pytest.mark.parametrize("noise", [2, 60])
def test_narrow_frames_keep_neither_noise_bins_nor_the_company_of_wide_ones(tmp_path, make, noise):
    wide = 400 * np.exp(0.05j * TONES) * np.linspace(0.25, 1, 256)
    in_20 = abs(TONES - 32) <= 26
    in_40 = abs(TONES + 64) <= 58
    copies = (abs(TONES + 96) <= 26) | (abs(TONES + 32) <= 26)
    frames = [400 * np.exp(0.05j * TONES) * band for band in (in_20, in_20, in_20, in_40, in_40)]
    frames += [wide, 4000 * np.exp(0.05j * TONES) * copies]
    words = [integers(frame + make.noise(256, seed=i, top=noise)) for i, frame in enumerate(frames)]
    (path := tmp_path / "a.pcap").write_bytes(pcap([payload(own, i) for i, own in enumerate(words)]))
    survey = read(path)
    assert survey.time.tolist() == [1000, 1001, 1002] and "narrower frames of 20 MHz" in str(survey.notes)
    assert used(survey) == set(range(6, 59)) - {32, 11, 25, 39, 53}
    assert "Left out 1 packet, with legacy frames" in str(survey.notes)
    survey = read(path, bandwidth=40)
    assert survey.time.tolist() == [1003, 1004] and (min(used(survey)), max(used(survey))) == (-122, -6)
    assert read(path, like=read(path, bandwidth=80)).time.tolist() == [1005]
    assert read(path).reading["bandwidth"] == 20


@pytest.mark.parametrize(("order", "resolution"), [("<", 9), (">", None)])
def test_pcapng(tmp_path, make, order, resolution):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)

    values = make.noise(3, 256)
    options = struct.pack(order + "HH5s3xHHB3x4x", 2, 5, b"wlan0", 9, 1, resolution) if resolution else b""
    data = block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack(order + "HHI", 113, 0, 0) + options)
    for number, frame in enumerate(values):
        packet, ticks = (
            bytes(44) + payload(integers(frame), number),
            (3_400_000_001 + number) * 10 ** (resolution or 6) // 2,
        )
        data += block(6, struct.pack(order + "5I", 0, *divmod(ticks, 2**32), len(packet), len(packet)) + packet)
    (path := tmp_path / "a.pcapng").write_bytes(data + block(5, bytes(12)))
    survey = read(path)
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values)
    assert survey.time.tolist() == [1_700_000_000.5, 1_700_000_001, 1_700_000_001.5]
    assert "Left out" not in str(survey.notes)


def test_the_text_that_tcpdump_prints_is_named(tmp_path):
    (tmp_path / "a.pcap").write_text("10:00:00.0 IP 10.10.10.10.5500 > 255.255.255.255.5500: UDP, length 274\n")
    with pytest.raises(CsilocError, match=r"is text, not a pcap.*-w"):
        read(tmp_path)
