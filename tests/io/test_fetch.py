import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from csiloc.errors import CsilocError
from csiloc.io.fetch import DATASETS, Dataset, fetch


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
        monkeypatch.setitem(DATASETS, "local", Dataset("Local", "", url, len(whole), hashlib.md5(whole).hexdigest()))
        yield url
        server.shutdown()


def test_a_download_is_unpacked_once(tmp_path, address):
    assert (fetch("local", tmp_path / "raw") / "set/a.txt").read_text() == "measured"
    assert fetch("local", tmp_path / "raw", address + "/gone") == tmp_path / "raw"


@pytest.mark.parametrize(("path", "message"), [("/cut", "broke off"), ("/other", "MD5"), ("/gone", "404")])
def test_a_failed_download_leaves_nothing(tmp_path, address, path, message):
    with pytest.raises(CsilocError, match=message):
        fetch("local", tmp_path / "raw", address + path)
    assert list(tmp_path.iterdir()) == []
