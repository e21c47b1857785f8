"""The speed of tracking, serving and starting, each beside its baseline: python benchmarks/live.py [PART ...].

The parts are pipe, memory, http and start. The data is simulated, except that `pipe` and `memory` take the measured
`onelink` survey where CSILOC_BENCH_DATA holds it.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
import psutil
from common import environment, header, row, run, seconds

import csiloc
from csiloc.io import write
from csiloc.simulation import Simulation, simulate

PIPE_PACKETS, MEMORY_PACKETS = 50_000, 1_000_000
PACKET_SECONDS = 0.025
REQUESTS = 100
ESP32_BINS = 64


def one_link() -> tuple[str, csiloc.Survey, csiloc.Survey]:
    """A survey and a walk, with the magnitudes of one antenna."""
    folder = Path(os.environ.get("CSILOC_BENCH_DATA", ""), "everyday")
    if (folder / "onelink_los_a_train.npz").is_file():
        return "`onelink` los_a", *(csiloc.read(folder / f"onelink_los_a_{part}.npz") for part in ("train", "test"))
    settings = {"preset": "wifi", "arrays": 1, "antennas": 1}
    return "one simulated link", *(simulate(Simulation(**settings, samples=n, track_seed=n)) for n in (12_000, 3000))


def as_esp32(survey: csiloc.Survey, scale: float) -> np.ndarray:
    """(samples, bins) whole magnitudes, ascending, with the survey's subcarriers in bins that the chip uses."""
    magnitudes = np.abs(survey.channels()[:, 0, 0])
    bins = np.zeros((len(survey), ESP32_BINS), int)
    used = np.r_[6:32, 33:59]
    bins[:, used] = (
        (scale * magnitudes[:, np.arange(len(used)) * magnitudes.shape[1] // len(used)]).round().clip(0, 127)
    )
    return bins


@cache
def esp32_model(folder: Path) -> tuple[str, list[str]]:
    """Trains folder/link. Returns the survey's title, and the numbers of each packet of the walk."""
    title, survey, walk = one_link()
    scale = 120 / np.quantile(np.abs(survey.channels()), 0.999)
    csiloc.Localizer().fit(replace(survey, csi=as_esp32(survey, scale), frequency=None)).save(folder / "link")
    return title, [" ".join(f"0 {value}" for value in bins) for bins in np.fft.ifftshift(as_esp32(walk, scale), 1)]


def through_pipe(folder: Path, packets: int) -> tuple[float, list[int]]:
    """The seconds that the whole process takes, and its memory after each tenth of the packets."""
    walk = esp32_model(folder)[1]
    start = time.perf_counter()
    process = psutil.Popen(["csiloc", "track", folder / "link", "-"], env=environment(), stdin=PIPE, stdout=PIPE)

    def send() -> None:
        with process.stdin as pipe:
            for number in range(packets):
                fields = (
                    f"AA:BB:CC:00:00:01,-60,11,0,0,0,0,0,0,0,0,0,-93,0,6,0,5,0,101,0,0,{number * PACKET_SECONDS:.6f}"
                )
                pipe.write(f"CSI_DATA,AP,{fields},128,[{walk[number % len(walk)]} ]\n".encode())
            # The process must outlast the last look at its memory.
            pipe.flush()
            while len(memory) < 9 and process.poll() is None:
                time.sleep(0.01)

    memory: list[int] = []
    Thread(target=send, daemon=True).start()
    rows = -1
    for rows, _ in enumerate(process.stdout):
        if 0 < rows < packets and rows % (packets // 10) == 0:
            memory.append(process.memory_info().rss)
    if process.wait() or rows != packets:
        sys.exit(f"csiloc track gave {rows} rows for {packets} packets.")
    return time.perf_counter() - start, memory


def pipe(folder: Path) -> None:
    title, rate = esp32_model(folder)[0], PIPE_PACKETS / through_pipe(folder, PIPE_PACKETS)[0]
    row(
        f"ESP32 lines through `csiloc track -`, {title}", f"{rate:,.0f} a second", "2,000 wanted", f"{rate / 2000:.1f}x"
    )


def memory(folder: Path) -> None:
    first, *_, last = through_pipe(folder, MEMORY_PACKETS)[1]
    sizes = f"{last / 1e6:.0f} MB after 900,000", f"{first / 1e6:.0f} MB after 100,000"
    row("Its memory over a million packets", *sizes, f"{last / first:.2f}x")


@contextmanager
def connected(folder: Path, *command: str) -> Iterator[HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = environment() | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    server = subprocess.Popen(
        [*command, "--port", str(port)], cwd=folder, env=quiet, start_new_session=True, stdout=DEVNULL, stderr=DEVNULL
    )
    try:
        while server.poll() is None:
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                with suppress(ConnectionRefusedError):
                    connection.connect()
                if connection.sock:
                    yield connection
                    return
            time.sleep(0.2)
        sys.exit(f"{command} did not start.")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def request_seconds(connection: HTTPConnection, path: str, bodies: list[bytes]) -> float:
    """The median. The bodies are encoded beforehand, which favours JSON."""

    def ask(body: bytes) -> None:
        connection.request("POST", path, body, {"Content-Type": "application/json"} if body[:1] == b"{" else {})
        if b'"radius"' not in (answer := connection.getresponse().read()):
            sys.exit(f"The server answered {answer!r}.")

    return median(seconds(lambda body=body: ask(body)) for body in bodies)


def npy(array: np.ndarray) -> bytes:
    np.save(stream := BytesIO(), array)
    return stream.getvalue()


def http(folder: Path) -> None:
    write(simulate(Simulation(preset="table", subcarriers=924)), folder / "wide.npz")
    run("csiloc", "train", "wide.npz", cwd=folder)
    samples = simulate(Simulation(preset="table", subcarriers=924, samples=REQUESTS, track_seed=1)).channels()[:, None]
    as_json = [json.dumps({"inputs": np.stack([each.real, each.imag], -1).tolist()}).encode() for each in samples]
    model = "models:/wide@champion"
    with connected(folder, "mlflow", "models", "serve", "-m", model, "--env-manager", "local") as connection:
        baseline = request_seconds(connection, "/invocations", as_json)
    with connected(folder, "csiloc", "serve", model) as connection:
        for form, bodies in ((".npy", list(map(npy, samples))), ("JSON", as_json)):
            own = request_seconds(connection, "/predict", bodies)
            times = f"{1e3 * own:.1f} ms", f"{1e3 * baseline:.1f} ms with `mlflow models serve`"
            row(
                f"One simulated 16 x 924 sample through `csiloc serve`, as {form}",
                *times,
                f"{baseline / own:.1f}x as fast",
            )


def start(folder: Path) -> None:
    for preset in ("wifi", "floors"):
        csiloc.Localizer().fit(survey := simulate(Simulation(preset=preset))).save(folder / preset)
        write(survey.select(slice(1)), folder / "one.npz")
        own = seconds(lambda preset=preset: run("csiloc", "predict", preset, "one.npz", cwd=folder), 10)
        baseline = seconds(lambda: run(sys.executable, "-c", "import numpy", cwd=folder), 10)
        times = f"{1e3 * own:.0f} ms", f"{1e3 * baseline:.0f} ms to import NumPy"
        row(f"`csiloc predict`, one sample of the simulated `{preset}`", *times, f"{own / baseline:.1f}x the time")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pipe, memory, http, start)}
    header("Work", "csiloc", "Baseline", "Ratio")
    with TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
