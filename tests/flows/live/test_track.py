import io
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import csiloc

ANSWER = ["x", "y", "radius", "reliable", "zone"]


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"group": str})


def assert_tracks(found, model, walks, **settings):
    expected = csiloc.load(model).track(walks, **settings)
    pd.testing.assert_frame_equal(found[ANSWER], expected[ANSWER], atol=1e-3, check_dtype=False)
    assert found["group"].tolist() == walks.group.tolist()
    np.testing.assert_allclose(found["time"], walks.time)


@pytest.mark.parametrize(
    ("flags", "settings"), [([], {}), (["--smooth"], {"smooth": True}), (["--max-speed", 0.3], {"max_speed": 0.3})]
)
def test_a_recording_and_a_pipe_give_the_rows_of_the_api(
    cli, scans, walks, lines, tmp_path, monkeypatch, flags, settings
):
    (file := tmp_path / "walks.jsonl").write_text("".join(lines))
    assert_tracks(table(cli("track", scans, file, *flags)[0]), scans, walks, **settings)
    with file.open() as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert_tracks(table(cli("track", scans, "-", *flags)[0]), scans, walks, **settings)


def test_each_row_comes_before_the_next_packet_and_noise_does_not_end_it(site, scans, walks, lines):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["csiloc", "track", scans, "-"], env=site.env, text=True, **pipes) as process:
        rows = []
        for number, line in enumerate(lines[:12]):
            process.stdin.write(f"boot message\n{line[:30]}\n" * (number == 5) + line)
            process.stdin.flush()
            rows += [process.stdout.readline() for _ in range(1 + (number == 0))]
        rest, notices = process.communicate()
    assert (process.returncode, rest) == (0, "")
    assert "cut off" in notices
    assert_tracks(table("".join(rows)), scans, walks.select(slice(12)))


def test_a_growing_file_is_followed_into_a_file_that_outlasts_the_command(site, scans, walks, lines, tmp_path):
    log, out = tmp_path / "walks.jsonl", tmp_path / "track.csv"
    log.write_text("".join(lines[:5]))
    process = site.start("csiloc", "track", scans, log, "--follow", "--out", out)
    site.wait_for(lambda: out.exists() and out.read_text().count("\n") == 6, process)
    with log.open("a") as file:
        file.writelines(lines[5:])
    site.wait_for(lambda: out.read_text().count("\n") == 1 + len(lines), process)
    process.kill()
    process.wait()
    assert_tracks(table(out.read_text()), scans, walks)


def test_datagrams_are_tracked(site, scans, lines):
    port = site.free_port()
    process = site.start("csiloc", "track", scans, f"udp:{port}")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        site.wait_for(
            lambda: sender.sendto(lines[0].encode(), ("127.0.0.1", port)) and ",0\n" in process.output(), process
        )
    process.terminate()
    process.wait()
    assert process.output().startswith("x,y,radius,reliable,zone,zone_probability,time,group\n")


def test_two_receivers_are_joined_as_their_survey_was(cli, tmp_path):
    rng, time = np.random.default_rng(0), np.arange(150) / 10
    for number, name in enumerate(("door", "window")):
        phases = np.outer(time / 3, rng.uniform(1, 2, 64)) + rng.uniform(0, 6, 64)
        (tmp_path / f"{name}.csv").write_text(
            "".join(
                f"CSI_DATA,AP,AA:BB:CC:00:00:01,-70,11,0,0,0,0,0,0,0,0,0,-93,0,6,0,5,0,101,0,0,{at + number / 500:.4f},"
                f"128,[{' '.join(f'0 {value:.0f}' for value in row)} ]\n"
                for at, row in zip(1000 + time, 60 + 30 * np.sin(phases), strict=True)
            )
        )
    parts = [csiloc.read(tmp_path / f"{name}.csv") for name in ("door", "window")]
    position = np.column_stack([time / 5, np.sin(time / 5)])
    survey = csiloc.Survey(
        np.concatenate([part.channels() for part in parts], 1), position, array_names=["door", "window"]
    )
    csiloc.Localizer("knn").fit(survey).save(tmp_path / "model")
    sources = [f"{name}={tmp_path / name}.csv" for name in ("window", "door")]
    for flags in ([], ["--smooth"]):
        found = table(cli("track", tmp_path / "model", *sources, *flags)[0])
        assert np.median(np.linalg.norm(found[["x", "y"]] - position, axis=1)) < 0.05


def test_the_output_replaces_an_earlier_one_and_nothing_else(cli, scans, lines, tmp_path):
    (file := tmp_path / "walks.jsonl").write_text("".join(lines))
    for _ in range(2):
        cli("track", scans, file, "--out", tmp_path / "track.csv")
    assert "part of the data" in cli("track", scans, f"phone={file}", "--out", file, ok=False)[1]
    cli("track", scans, tmp_path / "missing", "--out", tmp_path / "track.csv", ok=False)
    assert (tmp_path / "track.csv").read_text().count("\n") == 1 + len(lines)


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--smooth", "--follow"], "never ends"), (["--max-speed", "0"], "positive")]
)
def test_what_cannot_work_is_refused_at_once(cli, scans, flags, cause):
    assert cause in cli("track", scans, "-", *flags, ok=False)[1]


def test_predict_imports_no_heavy_library(site, scans, walks, tmp_path):
    csiloc.io.write(walks.select(slice(1)), tmp_path / "one.npz")
    script = "import sys; from csiloc_flows.cli import main; assert not main(); print(*sys.modules)"
    modules = site.run(sys.executable, "-c", script, "predict", scans, tmp_path / "one.npz").stdout.split()
    assert not {
        "pandas",
        "scipy",
        "sklearn",
        "torch",
        "tqdm",
        "mlflow",
        "h5py",
        "prefect",
        "dvc",
        "matplotlib",
    }.intersection(modules)
