import hashlib
import io
import subprocess
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.io.public.catalogue import PUBLIC_SURVEYS, ZippedSurvey
from csiloc.io.public.fetch import fetch


@pytest.fixture
def address(monkeypatch):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("set/a.txt", "measured")
    whole = buffer.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write({"/cut": whole[:20], "/other": whole[::-1]}.get(self.path, whole))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        survey = ZippedSurvey("Local", "", url, f"md5:{hashlib.md5(whole).hexdigest()}", len(whole))
        monkeypatch.setitem(PUBLIC_SURVEYS, "local", survey)
        yield url
        server.shutdown()


def test_a_download_is_unpacked_once(tmp_path, address):
    assert (fetch("local", tmp_path / "raw") / "set/a.txt").read_text() == "measured"
    assert fetch("local", tmp_path / "raw", address + "/gone") == tmp_path / "raw"


@pytest.mark.parametrize(("path", "message"), [("/cut", "IncompleteRead"), ("/other", "MD5"), ("/gone", "404")])
def test_a_failed_download_leaves_nothing(tmp_path, address, path, message):
    with pytest.raises(CsilocError, match=message):
        fetch("local", tmp_path / "raw", address + path)
    assert list(tmp_path.iterdir()) == []


def test_a_download_replaces_nothing(tmp_path, address):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(CsilocError, match="left alone"):
        fetch("local", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["mine.csv"]


def git(folder, *arguments):
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    return subprocess.check_output(["git", "-C", folder, *settings, *arguments], text=True).strip()


def published(folder, survey, files):
    """The survey, pinned to a new repository of these files. A later commit removes them again."""
    for name, content in (files | {"unwanted.bin": b"large"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for command in (
        "init -q",
        "config uploadpack.allowFilter true",
        "add .",
        "commit -qm a",
        "rm -qr .",
        "commit -qm b",
    ):
        git(folder, *command.split())
    sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    checksum = f"sha256:{hashlib.sha256(sums.encode()).hexdigest()}"
    return replace(survey, url=folder.as_uri(), commit=git(folder, "rev-parse", "HEAD~"), checksum=checksum)


def lose(folder, path):
    blob = git(folder, "rev-parse", f"HEAD~:{path}")
    (folder / ".git/objects" / blob[:2] / blob[2:]).unlink()


@pytest.fixture
def uji(tmp_path):
    database = {
        "trainingMacs": [[-50, 100], [-60, -65]],
        "trainingLabels": [[1, 2, 3.7, 1, 0], [4, 5, 7.4, 2, 1]],
        "testMacs": [[100, -70], [-80, 100]],
        "testLabels": [[6, 7, 0, 0, 2], [8, 9, 0, 0, 2]],
    }
    savemat(buffer := io.BytesIO(), {"database": database})
    files = {"original_datasets/UJI1.mat": buffer.getvalue(), "original_datasets/README.md": b"a\r\n", "license": b""}
    return published(tmp_path / "copies/SURIMI", PUBLIC_SURVEYS["ujiindoorloc"], files)


def test_only_the_needed_files_of_the_pinned_commit_are_downloaded(tmp_path, uji, monkeypatch):
    lose(tmp_path / "copies/SURIMI", "unwanted.bin")
    monkeypatch.setitem(PUBLIC_SURVEYS, "local", uji)
    train = read(fetch("local", tmp_path / "raw") / "train.npz")
    np.testing.assert_array_equal(train.rssi, [[-50, np.nan], [-60, -65]])
    assert train.position.tolist() == [[1, 2, 3.7], [4, 5, 7.4]] and train.zone.tolist() == ["b0f1", "b1f2"]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_repository_that_is_not_as_pinned_is_refused(tmp_path, uji, monkeypatch, scheme):
    def refused(message, **changes):
        monkeypatch.setitem(PUBLIC_SURVEYS, "local", replace(uji, **changes))
        with pytest.raises(CsilocError, match=message):
            fetch("local", tmp_path / "raw", f"{scheme}{tmp_path}/copies/SURIMI")
        assert [entry.name for entry in tmp_path.iterdir()] == ["copies"]

    refused("checksum", checksum="sha256:0")
    refused("ommit 1111", commit="1" * 40)
    refused(r"has no absent\.csv", files=("license", "absent.csv"))
    lose(tmp_path / "copies/SURIMI", "original_datasets/UJI1.mat")
    refused(r"lacks original_datasets/UJI1\.mat")


def test_the_benchmarks_build_a_survey_from_a_copy_and_skip_an_absent_one(tmp_path, uji, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    surveys, out = import_module("surveys"), tmp_path / "out"
    monkeypatch.setitem(surveys.BENCHMARKS, "uji1", surveys.BENCHMARKS["uji1"]._replace(source=uji))
    monkeypatch.setattr("sys.argv", ["surveys.py", str(out), "uji1", "--copies", str(tmp_path / "copies")])
    surveys.main()
    assert "CC BY 4.0" in capsys.readouterr().out
    np.testing.assert_array_equal(read(out / "scans/uji1_test.npz").rssi, [[np.nan, -70], [-80, np.nan]])
    monkeypatch.setenv("CSILOC_BENCH_DATA", str(out))
    assert surveys.is_present("scans/uji1_train.npz") and not surveys.is_present("everyday/days_train.npz")
    assert "days` builds it" in capsys.readouterr().err


def test_the_polyu_logs_are_thinned_labelled_and_split_by_date(tmp_path, make, monkeypatch):
    channels = make.noise(39, 3, 2, 30)
    log = b"".join(map(make.intel, channels, range(39)))
    files = {f"01_rawdata/{name[:3]}/{name}.dat": log for name in ("d19_p01_l02", "d20_p01_l05", "d25_p02_l08")}
    dates = b"Date,Day,Day\n2021/1/5,Tue,d19\n2021/1/12,Tue,d20\n2021/3/15,Mon,d25\n,,\n"
    files |= {"Others/datasetSummary.csv": dates, "LICENSE": b"MIT"}
    monkeypatch.setitem(PUBLIC_SURVEYS, "local", published(tmp_path / "git", PUBLIC_SURVEYS["polyu-csi"], files))
    folder = fetch("local", tmp_path / "raw")
    for part, position, date in (
        ("train", [0, 0.2], "2021-01-05"),
        ("january", [0.25, 1.4], "2021-01-12"),
        ("spring", [0.25, 1.6], "2021-03-15"),
    ):
        survey = read(folder / f"{part}.npz")
        assert survey.position.tolist() == [position] * 20 and set(survey.group) == {date}
        np.testing.assert_allclose(np.sign(survey.channels().real), np.sign(channels[::2].real).reshape(20, 1, 6, 30))
