"""Generated files. Every value differs, so that swapped axes fail."""

import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest

from csiloc.survey import Survey


class Make:
    """Writers that follow each tool's layout, independently of the readers."""

    @staticmethod
    def noise(*shape, seed=0, top=100):
        return np.random.default_rng(seed).integers(-top, top, (*shape, 2)).astype("f4").view("c8")[..., 0]

    @staticmethod
    def smooth(*shape, seed=0):
        rng = np.random.default_rng(seed)
        paths = np.exp(-2j * np.pi * rng.uniform(0, 3, (*shape[:-1], 5, 1)) * np.linspace(0, 1, shape[-1]))
        clean = (paths * np.exp(6.3j * rng.random((*shape[:-1], 5, 1)))).sum(-2)
        return (clean + Make.noise(*shape, seed=seed) / 500).astype("c8")

    @staticmethod
    def intel(values, tick):
        """values: (receivers, streams, 30)."""
        receivers, streams, _ = values.shape
        bits = at = 0
        for tone in values.transpose(2, 0, 1):
            at += 3
            for part in np.ascontiguousarray(tone, "c8").view("f4").ravel():
                bits, at = bits | (int(part) & 255) << at, at + 8
        size = 60 * receivers * streams + 12
        head = struct.pack(
            "<I4xBB3BbBBHH", tick % 2**32, receivers, streams, 40, 41, 42, -90, 30, 0b100100, size, 0x101
        )
        return struct.pack(">HB", size + 21, 0xBB) + head + bits.to_bytes(size, "little")

    @staticmethod
    def atheros(values, tick, order="<"):
        receivers, streams, tones = values.shape
        parts = [int(part) & 1023 for value in values.transpose(2, 0, 1).ravel() for part in (value.imag, value.real)]
        size = len(parts) * 10 // 8
        data = sum(part << 10 * i for i, part in enumerate(parts)).to_bytes(size, "little")
        fields = (25 + size + 3, tick, size, 2437, tones, receivers, streams, 50, 3)
        return struct.pack(order + "HQHH4xBBBB3xH", *fields) + data + b"abc"

    @staticmethod
    def nexmon(frames, version=0x65):
        """frames: (frames, cores, 64), ascending, on channel 36."""
        data = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 2**16, 1)
        for number, frame in enumerate(frames):
            for core, values in enumerate(frame):
                head = struct.pack("<2sbx6sHHHH", b"\x11\x11", -50, b"abcdef", number, core, 0xD024, version)
                packet = bytes(42) + head + np.fft.ifftshift(values).view("f4").astype("<i2").tobytes()
                data += struct.pack("<4I", 1000 + number, core, len(packet), len(packet)) + packet
        return data

    @staticmethod
    def esp32(values, time, sender="AA:BB:CC:00:00:01"):
        numbers = " ".join(f"{value.imag:.0f} {value.real:.0f}" for value in np.fft.ifftshift(values))
        return f"CSI_DATA,AP,{sender},-70,11,0,0,0,0,0,0,0,0,0,-93,0,6,0,5,0,101,0,0,{time:.4f},128,[{numbers} ]\n"

    @staticmethod
    def espcsi(values, time, sender="1a:00:00:00:00:00", rssi=-55):
        numbers = ",".join(f"{value.imag:.0f},{value.real:.0f}" for value in np.fft.ifftshift(values))
        ticks = (round(time * 1e6) + 2**31) % 2**32 - 2**31
        return f'CSI_DATA,7,{sender},{rssi},11,0,0,0,0,0,0,0,0,0,-93,0,6,0,{ticks},0,67,0,128,1,"[{numbers}]"\n'

    @staticmethod
    def mat73(path, arrays):
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, values in arrays.items():
                values = np.atleast_2d(values)
                if values.dtype.kind == "U":
                    cells = [np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None] for text in values.ravel()]
                    links = [file.create_dataset(f"#refs#/{name}{i}", data=cell).ref for i, cell in enumerate(cells)]
                    file.create_dataset(name, data=[links], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = b"cell"
                    continue
                if values.dtype.kind == "c":
                    values = values.astype("c16").view([("real", "f8"), ("imag", "f8")])
                file.create_dataset(name, data=values.T, compression="gzip" if name == "csi" else None)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file")


@pytest.fixture
def make():
    return Make


@pytest.fixture
def arrays():
    valid = np.arange(14).reshape(7, 2) != 3
    return {
        "csi": np.where(valid[..., None, None], Make.noise(7, 2, 3, 5), 0),
        "position": np.arange(21).reshape(7, 3) / 8,
        "frequency": 2.4e9 + 1e6 * np.array([0, 1, 2, 4, 8]),
        "environment": np.array(["lab", "büro 2"] * 3 + ["lab"]),
        "group": np.arange(7) // 2,
        "time": np.arange(7) / 4,
        "valid": valid,
    }


@pytest.fixture
def assert_plain(arrays):
    def check(survey: Survey):
        for name, values in arrays.items():
            np.testing.assert_array_equal(getattr(survey, name), values, err_msg=name, strict=name != "environment")

    return check


@pytest.fixture
def bench():
    if not (folder := os.environ.get("CSILOC_BENCH_DATA")):
        pytest.skip("CSILOC_BENCH_DATA is not set")
    return Path(folder)
