import json
import os
import socket
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event, Timer

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read, write
from csiloc.io.options import ReadOptions
from csiloc.io.streams import inbox
from csiloc.io.streams.following import follow
from csiloc.io.streams.sources import StreamSource
from csiloc.survey import Survey

BOOT = b"ets Jun  8 2016\r\n\xff\xfe\x00garbage\r\nI (310) cpu_start\r\n"


def joined(surveys, field):
    return np.concatenate([getattr(survey, field) for survey in surveys])


class Live:
    """Follows in the test's own thread, and gives up after a while instead of hanging."""

    def __init__(self, sources, **settings):
        self.reports, stop = [], Event()
        self.surveys = follow(sources, report=self.reports.append, stop=stop, **settings)
        self._timer = Timer(30, stop.set)
        self._timer.start()

    def first(self, send):
        """Nothing listens before the first survey is asked for, so this sends until one comes."""
        with ThreadPoolExecutor(1) as pool:
            survey = pool.submit(next, self.surveys)
            while not survey.done():
                send()
                time.sleep(0.05)
            return survey.result()

    def until(self, is_done):
        surveys = []
        for survey in self.surveys:
            if is_done(surveys := [*surveys, survey]):
                return surveys
        pytest.fail("the packets did not come")

    def close(self):
        self._timer.cancel()
        self.surveys.close()


def has_time(moment):
    return lambda surveys: moment in surveys[-1].time


@pytest.fixture
def udp():
    """A free port on loopback, and a function that sends to it."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:

        def port():
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 0))
                address = probe.getsockname()
            return f"udp:{address[1]}", lambda data: sender.sendto(data, address)

        yield port


@pytest.fixture
def lines(make):
    def build(times, seed=0, **settings):
        values = make.noise(len(times), 64, seed=seed)
        return values, [make.espcsi(v, time, **settings).encode() for v, time in zip(values, times, strict=True)]

    return build


@pytest.mark.parametrize("name", ["intel", "nexmon", "esp32"])
def test_a_pipe_gives_what_the_file_gives_without_heavy_imports(tmp_path, make, lines, name):
    data = {
        "intel": b"".join(make.intel(v, i) for i, v in enumerate(make.noise(5, 3, 1, 30))),
        "nexmon": make.nexmon(make.noise(5, 2, 64)),
        "esp32": BOOT + b"".join(lines(range(5))[1]),
    }[name]
    (tmp_path / "a.dat").write_bytes(data)
    program = (
        "import sys, numpy; from csiloc.io.streams.following import follow\n"
        "numpy.save(sys.argv[1], numpy.concatenate([survey.csi for survey in follow(['-'])]))\n"
        "assert not {'pandas', 'sklearn', 'h5py', 'zarr', 'scipy', 'pyarrow', 'csiread'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "out.npy"], input=data, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), read(tmp_path / "a.dat").csi)


def test_a_growing_file_with_a_half_written_line_and_a_fresh_start(tmp_path, lines):
    values, log = lines(range(5))
    (path := tmp_path / "a.csv").write_bytes(log[0] + log[1] + log[2][:50])
    with closing(Live([str(path)], wait=True)) as live:
        surveys = live.until(has_time(1))
        with path.open("ab") as file:
            file.write(log[2][50:] + log[3][:50])
        surveys += live.until(has_time(2))
        path.write_bytes(log[4])
        surveys += live.until(has_time(4))
    np.testing.assert_array_equal(joined(surveys, "csi")[:, 0, 0], values[[0, 1, 2, 4]])
    assert set(joined(surveys, "group")) == {"1a:00:00:00:00:00"} and (joined(surveys, "rssi") == -55).all()
    assert "replaced" in str(live.reports) and "1 line, cut off" in str(live.reports)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_serial_port_that_is_unplugged_and_comes_back(tmp_path, lines):
    def plug_in():
        device, port = os.openpty()
        link.symlink_to(os.ttyname(port))
        return device, port

    def unplug(*ends):
        link.unlink()
        for end in ends:
            os.close(end)

    (values, log), link = lines([0, 1]), tmp_path / "ttyUSB0"
    ends = plug_in()
    with closing(Live([f"serial:{link}:115200"])) as live:
        np.testing.assert_array_equal(live.first(lambda: os.write(ends[0], BOOT + log[0])).csi[0, 0, 0], values[0])
        unplug(*ends)
        ends = plug_in()
        while 1 not in (survey := live.first(lambda: os.write(ends[0], BOOT + log[1]))).time:
            pass
    unplug(*ends)
    np.testing.assert_array_equal(survey.csi[-1, 0, 0], values[1])
    assert "is gone" in str(live.reports) and "is back" in str(live.reports)


def test_nexmons_datagrams_make_frames_without_waiting_for_the_next(udp, make):
    (source, send), values = udp(), make.noise(2, 2, 64)
    packets = [bytes(row[58:]) for row in np.frombuffer(make.nexmon(values)[24:], "u1").reshape(4, -1)]
    with closing(Live([source], shape=(1, 2, 64))) as live:
        live.first(lambda: list(map(send, [b"hello", *packets[:2]])))
        for packet in packets[2:]:
            send(packet)
        survey = live.until(lambda surveys: np.array_equal(surveys[-1].csi[-1, 0], values[1]))[-1]
    assert abs(survey.time[-1] - time.time()) < 30 and survey.group[-1] == "61:62:63:64:65:66"


def test_a_consumer_that_falls_behind_loses_the_oldest_and_is_told(udp, lines, monkeypatch):
    (source, send), (_, log) = udp(), lines(range(60))
    monkeypatch.setattr(inbox, "MAX_BACKLOG_BYTES", 10 * len(log[0]))
    with closing(Live([source])) as live:
        live.first(lambda: send(log[0]))
        for line in log[1:]:
            send(line)
        time.sleep(0.5)
        times = joined(live.until(has_time(59)), "time")
    skipped = sum(int(report.split()[-2]) for report in live.reports if "skipped the oldest" in report)
    assert 1 not in times and len(times) < 59 <= skipped + len(times)


def test_scans_get_the_models_access_points(tmp_path):
    scans = [{"device": "phone", "rssi": {"new": -40, "b": -60}}, {"device": "tag", "rssi": {"new": -50}}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, scans)))
    surveys = list(follow([str(path)], array_names=["b", "a"]))
    np.testing.assert_array_equal(joined(surveys, "rssi"), [[-60, np.nan], [np.nan, np.nan]])
    assert joined(surveys, "group").tolist() == ["phone", "tag"] and joined(surveys, "time").tolist() == [0, 0.1]


def test_packets_of_another_shape_are_left_out_even_if_they_are_most(tmp_path, make):
    records = [make.intel(v[:, : 1 + (i != 2)], i) for i, v in enumerate(make.noise(4, 3, 2, 30))]
    (path := tmp_path / "a.dat").write_bytes(b"".join(records))
    reports = []
    assert [survey.shape for survey in follow([str(path)], shape=(1, 3, 30), report=reports.append)] == [(1, 1, 3, 30)]
    assert "Left out 3" in reports[0]
    with pytest.raises(CsilocError, match="not 9 antennas and 30 subcarriers"):
        list(follow([str(path)], shape=(1, 9, 30)))


def test_sources_join_as_their_files_do(tmp_path, lines, monkeypatch):
    monkeypatch.setattr("csiloc.io.streams.sources.CHUNK_BYTES", 5000)
    monkeypatch.setattr(inbox, "CHUNK_BYTES", 5000)
    rng = np.random.default_rng(0)
    for seed, name in enumerate(["desk", "door"]):
        times = np.sort(rng.choice(400, 300, replace=False)) * 0.04 + rng.uniform(0, 0.01, 300)
        (tmp_path / f"{name}.csv").write_bytes(b"".join(lines(times, seed, rssi=-50 - seed)[1]))
    (tmp_path / "labels.csv").write_text("file,array,x,y\ndesk.csv,desk,0,0\ndoor.csv,door,0,0")
    whole = read(tmp_path)
    assert whole.array_names.tolist() == ["desk", "door"] and len(set(whole.burst)) == len(set(whole.file)) == 1
    np.testing.assert_array_equal(whole.rssi, np.where(whole.valid, [-50, -51], np.nan))
    sources = [f"{name}={tmp_path / name}.csv" for name in ("desk", "door")]
    surveys = list(follow(sources, array_names=["door", "window", "desk"]))
    assert len(surveys) > 1 and not joined(surveys, "valid")[:, 1].any()
    for field in ("csi", "valid", "rssi"):
        np.testing.assert_array_equal(joined(surveys, field)[:, [2, 0]], getattr(whole, field))


def test_each_transmitter_is_joined_with_itself(tmp_path, lines):
    for seed, name in enumerate("ab"):
        logs = [lines([0.01 * abs(i - seed), 1], sender=f"00:00:00:00:00:0{i}", rssi=-50 - i)[1] for i in (0, 1)]
        (tmp_path / f"{name}.csv").write_bytes(b"".join(line for pair in zip(*logs, strict=True) for line in pair))
    surveys = list(follow([str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]))
    levels = [[-50 - int(group[-1])] * 2 for group in joined(surveys, "group")]
    assert len(levels) == 4 and joined(surveys, "rssi").tolist() == levels


def test_live_devices_join_by_arrival_and_a_silent_one_is_not_awaited(udp, lines):
    (door, to_door), (desk, to_desk), start = udp(), udp(), time.monotonic()

    def send():
        to_door(lines([time.monotonic() - start])[1][0])
        to_desk(lines([time.monotonic() - start + 777])[1][0])

    with closing(Live([f"door={door}", f"desk={desk}"], options=ReadOptions(join_window=0.2))) as live:
        while not live.first(send).valid.all(1).any():
            pass
        time.sleep(0.5)
        to_door(lines([time.monotonic() - start], rssi=-33)[1][0])
        survey = live.until(lambda surveys: -33 in surveys[-1].rssi)[-1]
    assert survey.array_names.tolist() == ["desk", "door"] and survey.valid[-1].tolist() == [False, True]


def test_any_recording_replays_no_faster_than_it_was_made(tmp_path, make):
    write(Survey(csi := make.noise(5, 1, 2, 8), time=[7, np.nan, 7.2, 3, 3.2]), tmp_path / "a.npz")
    start = time.monotonic()
    surveys = list(follow([str(tmp_path / "a.npz")], replay=True))
    assert time.monotonic() - start > 0.38
    np.testing.assert_array_equal(joined(surveys, "csi"), csi)
    np.testing.assert_allclose(joined(surveys, "time"), [7, 7.1, 7.2, 3, 3.2])


def test_memory_does_not_grow_with_the_packets(tmp_path, make):
    def peak(count):
        (path := tmp_path / "a.dat").write_bytes((record + record[:90] + record) * (count // 2))
        tracemalloc.start()
        assert sum(map(len, follow([str(path)]))) == count
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    record = make.intel(make.noise(3, 3, 30), 0)
    assert peak(12_000) < 1.3 * peak(3_000)


@pytest.mark.parametrize(
    ("sources", "names", "message"),
    [
        (["udp:port"], None, "no port"),
        (["serial:{folder}/none"], None, "cannot be opened"),
        (["{folder}/none.csv"], None, "does not exist"),
        (["{folder}/a.csv"], ["door", "desk"], "NAME=SOURCE"),
        (["hall={folder}/a.csv"], ["door", "desk"], "no array hall"),
        (["a={folder}/a.csv", "a={folder}/b.txt"], None, "twice"),
        (["a={folder}/a.csv", "b={folder}/b.txt"], None, "none of the formats"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, sources, names, message):
    (tmp_path / "a.csv").write_bytes(lines([0])[1][0])
    (tmp_path / "b.txt").write_text("notes")
    with pytest.raises(CsilocError, match=message):
        list(follow([source.format(folder=tmp_path) for source in sources], array_names=names))


def test_what_is_live(tmp_path):
    sources = ["-", "udp:5500", "door=serial:COM3", str(tmp_path)]
    assert [StreamSource.parse(text).is_live for text in sources] == [True, True, True, False]
