import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from csiloc.errors import CsilocError
from csiloc.io import public, read
from csiloc.io.fetch import fetch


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
        survey = public.PublicSurvey("Local", "", url, f"md5:{hashlib.md5(whole).hexdigest()}", len(whole))
        monkeypatch.setitem(public.PUBLIC_SURVEYS, "local", survey)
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


def test_the_polyu_logs_are_checked_labelled_and_split_by_day(tmp_path, make, monkeypatch):
    raw = tmp_path / f"CSI_IPS_2020-21-{public.POLYU_COMMIT}/01_rawdata"
    for name in ("d19/d19_p01_l02.dat", "d20/d20_p01_l05.dat", "d98/d98_background01.dat"):
        (raw / name).parent.mkdir(parents=True)
        (raw / name).write_bytes(b"".join(map(make.intel, make.noise(30, 3, 2, 30), range(30))))
    prepare = public.PUBLIC_SURVEYS["polyu-csi"].prepare
    with pytest.raises(CsilocError, match="checksum"):
        prepare(tmp_path)
    monkeypatch.setattr(public, "POLYU_SHA256", public.logs_digest(list(raw.glob("*/*_l*"))))
    prepare(tmp_path)
    train, test = read(tmp_path / "train.npz"), read(tmp_path / "test.npz")
    assert train.position.tolist() == [[0, 0.2]] * 20 and test.position.tolist() == [[0.25, 1.4]] * 20
