import gzip

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv.gz", gzip.compress(b"re_0,im_0", mtime=0), "compressed.*Unpack"),
        ("a.mat", b"version https://git-lfs.github.com/spec/v1\n" * 5, "Git LFS"),
        ("a.npz", b"<!DOCTYPE html><p>Sign in", "web page"),
        ("a.bin", b"\x93NUMPY\x01\x00", r"\.npy file under another name"),
        ("a.bin", bytes(range(1, 99)), "binary data that begins with the bytes 01 02"),
        ("a.csv", b"1.5,2,3\n4,5,6", "without a header"),
        ("a.csv", b"file,x,y\na.npy,1,2", "labels, without measurements"),
        ("a.csv", b"x,y,v0,v1\n1,2,3,4", "columns x, y, v0, v1, but without.*csi_variable"),
        ("a.csv", b"Sub 0 RXTX 0/0,Sub 1 RXTX 0/0\n1,2", "CSIKit"),
        ("a.txt", b"Survey of Monday", "no table.*Survey of Monday"),
        ("a.xls", b"\xd0\xcf\x11\xe0", r"Save it as \.xlsx"),
    ],
)
def test_a_message_says_what_the_file_seems_to_be(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(CsilocError, match=f"seems to be.*{words}"):
            read(path)


def test_the_advice_for_unknown_columns_works(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,v0,v1\n1,2,3,4")
    trained = read(tmp_path, csi_variable="v")
    assert trained.csi.ravel().tolist() == read(tmp_path, like=trained).csi.ravel().tolist() == [3, 4]


def test_a_summary_beside_the_recordings_is_not_taken_for_them(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 4)))
    (tmp_path / "summary.csv").write_text("name,rssi\na,-50")
    (tmp_path / "notes.xlsx").write_text("damaged")
    with pytest.raises(CsilocError, match="several formats"):
        read(tmp_path)
    np.save(tmp_path / "b.npy", np.ones((1, 4)))
    assert "not read: notes.xlsx, summary.csv" in str(read(tmp_path).notes)
