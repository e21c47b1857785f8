import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read


@pytest.fixture
def record(tmp_path, make):
    def write(name, times):
        values = make.noise(len(times), 64, seed=list(name.encode()))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(map(make.esp32, values, times)))
        return values

    return write


@pytest.mark.parametrize(
    "text",
    [
        "file,x,y,environment\nd/a.csv,1.5,0,Büro\nd/b.csv,-2,0.25,Büro\n",
        "\ufeffsep=;\r\nMy survey;;\r\n\r\n  File ; X ; Y ;Environment;\r\n"
        "d\\b.csv;-2;0,25;Büro;\r\n;;;\r\nA.CSV;1,5;0;Büro;",
        'y (mm),x (mm),filename,environment\n0,"1,500.0",C:\\data\\d\\a.csv,Büro\n250,\u22122000,b,Büro',
        "file,x,y,environment\n,cm,cm,\na.csv,150,0,Bu\u0308ro\nb.csv,-200,25,Büro\n",
        "# file\tx_cm\ty_cm\tz\tenvironment\ra.csv\t150\t0\t\tBüro\rb.csv\t-200\t25\t\tBüro\r",
    ],
)
def test_a_label_table_however_it_was_saved(tmp_path, record, text):
    record("d/a.csv", [0, 1]), record("d/b.csv", [0])
    (tmp_path / "labels.csv").write_bytes(text.encode())
    survey = read(tmp_path)
    np.testing.assert_allclose(survey.position, [[1.5, 0], [1.5, 0], [-2, 0.25]])
    assert survey.environments == ["Büro"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('file,x,y\na.csv,"1,500",2', "'1,500' may have"),
        ("file,x,y\na.csv,1,5,2", "line 2, has 4 values"),
        ("file,x,y\na.csv,1,2\nb.csv,1,2", r"missing.*b\.csv"),
        ("file,x,y\na.csv,1,2\na.csv,1,3", "lines 2 and 3"),
        ("file,x (ft),y\na.csv,1,2", "unit 'ft'"),
        ("x,y\n1,2\n3,4\n5,6", r"2 samples.*3 rows"),
        ("time,x,y\n50,0,0\n51,1,1", "clocks differ"),
    ],
)
def test_a_doubtful_table_names_its_cause(tmp_path, record, text, message):
    record("a.csv", [0, 1])
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(CsilocError, match=message):
        read(tmp_path)
    with pytest.raises(CsilocError, match=r"looked for nowhere\.csv"):
        read(tmp_path, labels="nowhere.csv")


def test_a_track_is_interpolated_but_not_across_gaps(tmp_path, record):
    values = record("a.csv", [9, 10.5, 12, 15, 20.25, 30])
    (tmp_path / "labels.csv").write_text("time,x,y\n10,0,0\n11,2,0\n12,2,1\n15,,\n20,4,4\n21,8,4")
    survey = read(tmp_path)
    assert survey.position.tolist() == [[1, 0], [2, 1], [5, 4]]
    np.testing.assert_array_equal(survey.csi[:, 0, 0], values[[1, 2, 4]])
    assert "2 samples outside the track" in str(survey.notes) and "1 samples in the track's gaps" in str(survey.notes)


def test_arrays_are_joined_by_time(tmp_path, record):
    door, desk = record("door.csv", [5, 5.1, 5.2]), record("desk.csv", [70.0, 70.21, 70.3])
    (tmp_path / "labels.csv").write_text("file,array,x,y\ndoor.csv,a,1,2\ndesk.csv,b,1,2")
    with pytest.raises(CsilocError, match="column `start`"):
        read(tmp_path)
    (tmp_path / "labels.csv").write_text("file,array,start\ndoor.csv,a,0\ndesk.csv,b,0")
    (tmp_path / "track.csv").write_text("time,x,y\n0,0,0\n1,10,0")
    survey = read(tmp_path)
    assert survey.valid.tolist() == [[1, 1], [1, 0], [1, 1], [0, 1]]
    np.testing.assert_array_equal(survey.csi[:3, 0, 0], door)
    np.testing.assert_array_equal(survey.csi[[0, 2, 3], 1, 0], desk)
    np.testing.assert_allclose(survey.position[:, 0], [0, 1, 2, 3])
