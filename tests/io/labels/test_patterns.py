import shutil

import numpy as np
import pytest

from csiloc.errors import CsilocError
from csiloc.io import read
from csiloc.io.store import write_store
from csiloc.layout import Layout


@pytest.fixture
def save(tmp_path, make):
    def write(*names, samples=2):
        values = [make.noise(samples, 8, seed=list(name.encode())) for name in names]
        for name, csi in zip(names, values, strict=True):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / name, csi)
        return values

    return write


@pytest.mark.parametrize(
    ("name", "pattern", "position"),
    [
        ("3,4.npy", "{x},{y}.npy", [3, 4]),
        ("3.5,-4.npy", "{x},{y}", [3.5, -4]),
        ("1,5_2,25.npy", "{x}_{y}", [1.5, 2.25]),
        ("3.4.npy", "{x}.{y}.npy", [3, 4]),
        ("3--4.npy", "{x}-{y}", [3, -4]),
        ("csi_log_12_34.NPY.npy", "{}_{x}_{y}.npy.npy", [12, 34]),
        ("room1/X1.5_Y2/run3.npy", "x{x}_y{y}/*", [1.5, 2]),
        ("Loc_0113/a.npy", "Loc_{y:2}{x:2}/{}", [13, 1]),
        ("p (1) [2] 3.npy", "p ({x}) [{y}] {z}", [1, 2, 3]),
    ],
)
def test_the_position_comes_from_the_name(tmp_path, save, name, pattern, position):
    save(name)
    for path in (tmp_path, tmp_path / name):
        assert read(path, pattern=pattern).position.tolist() == [position] * 2
    np.testing.assert_allclose(read(tmp_path, pattern=pattern, pitch=0.6).position[0], np.multiply(position, 0.6))
    np.testing.assert_allclose(read(tmp_path, pattern=pattern, position_unit="cm").position[0] * 100, position)


@pytest.mark.parametrize("table", ["places.csv", "labels.csv"])
def test_places_find_their_positions_and_each_file_is_a_burst(tmp_path, save, table):
    save("d01_p01_l05.npy", "d02_p01_l05.npy", "d02_p02_l10.npy")
    with pytest.raises(CsilocError, match=r"looked for places\.csv"):
        read(tmp_path, pattern="{group}_p{}_l{place}.npy")
    (tmp_path / table).write_text("place,x,y,zone\n5,1,2,hall\n10,3,4,lab\n11,0,0,unused")
    survey = read(tmp_path, pattern="{group}_p{}_l{place}.npy").select(slice(None, None, 2))
    assert survey.position.tolist() == [[1, 2], [1, 2], [3, 4]] and survey.zone.tolist() == ["hall", "hall", "lab"]
    assert survey.group.tolist() == ["d01", "d02", "d02"] and survey.burst.tolist() == [0, 1, 2]
    assert survey.file[2] == "d02_p02_l10.npy"


def test_one_file_for_each_antenna_makes_one_array(tmp_path, save):
    first = save("antenna_10_3_4.npy", "antenna_2_3_4.npy")
    (short,), (long,) = save("antenna_2_5_6.npy"), save("antenna_10_5_6.npy", samples=3)
    survey = read(tmp_path, pattern="antenna_{antenna}_{x}_{y}.npy")
    np.testing.assert_array_equal(survey.csi[:, 0], [*np.stack(first[::-1], 1), *np.stack([short, long[:2]], 1)])
    assert survey.position.tolist() == [[3, 4]] * 2 + [[5, 6]] * 2 and "1 packets were left out" in str(survey.notes)
    save("antenna_2_7_8.npy")
    with pytest.raises(CsilocError, match=r"Antenna 10 lacks a file to go with antenna_2_7_8\.npy"):
        read(tmp_path, pattern="antenna_{antenna}_{x}_{y}.npy")


def test_one_file_for_each_array_with_one_missing(tmp_path, save):
    desk, door, alone = save("1_2/desk.npy", "1_2/door.npy", "3_4/door.npy")
    survey = read(tmp_path, pattern="{x}_{y}/{array}")
    assert survey.array_names.tolist() == ["desk", "door"] and survey.valid[:, 0].tolist() == [1, 1, 0, 0]
    np.testing.assert_array_equal(survey.csi[:, :, 0].swapaxes(0, 1), [[*desk, *0 * desk], [*door, *alone]])
    assert read(tmp_path / "3_4", like=survey).array_names.tolist() == ["door"]


def test_standing_receivers_are_joined_although_their_clocks_differ(tmp_path, make):
    for name, start in {"desk_1_2": 5, "door_1_2": 70, "desk_3_4": 5, "door_3_4": 20}.items():
        values = make.noise(3, 64, seed=list(name.encode()))
        (tmp_path / f"{name}.csv").write_text("".join(map(make.esp32, values, start + np.arange(3.0))))
    survey = read(tmp_path, pattern="{array}_{x}_{y}.csv")
    assert survey.shape == (6, 2, 1, 64) and survey.valid.all() and survey.position[:, 0].tolist() == [1] * 3 + [3] * 3


def test_files_are_left_out_by_a_glob_even_where_a_table_lists_them(tmp_path, save):
    save("data/1_2.npy", "data/3_4_bad.npy", "data/old/5_6.npy")
    with pytest.raises(CsilocError, match=r"does not match 3_4_bad\.npy"):
        read(tmp_path / "data", pattern="{x}_{y}.npy")
    for path in (tmp_path / "data", shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")):
        assert read(path, pattern="{x}_{y}.npy", exclude=["*_bad*", "old"]).file.tolist() == ["1_2.npy"] * 2
    (tmp_path / "data/labels.csv").write_text("file,zone\n1_2,a\n3_4_bad,b\n5_6,c")
    survey = read(tmp_path / "data", exclude="*bad.npy")
    assert survey.zone.tolist() == ["a", "a", "c", "c"] and survey.position is None and survey.burst is None


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{zone}_{group}", "zone 'a', group 'b_1_2'; or zone 'a_b_1', group '2'"),
        ("{room}_{x}_{y}", "field {room}"),
        ("{}_{x}", "needs both"),
        ("{x}_{y", "pairs of braces"),
    ],
)
def test_a_doubtful_pattern_names_its_cause(tmp_path, save, pattern, message):
    save("a_b_1_2.npy")
    with pytest.raises(CsilocError, match=message):
        read(tmp_path, pattern=pattern)


def test_a_pattern_is_used_again_only_for_files_named_alike(tmp_path, save):
    save("train/1_2.npy", "test/3_4.npy", "live/now.npy")
    trained = read(tmp_path / "train", pattern="{x}_{y}.npy", pitch=0.5)
    assert read(tmp_path / "test", like=trained).position[0].tolist() == [1.5, 2]
    assert read(tmp_path / "test", like=trained, pattern="{y}_{x}.npy").position[0].tolist() == [4, 3]
    assert read(tmp_path / "live", like=trained).position is None
    (tmp_path / "test/labels.csv").write_text("file,x,y\n3_4.npy,7,8")
    assert read(tmp_path / "test", like=trained).position[0].tolist() == [7, 8]
    (tmp_path / "live/labels.csv").write_text("file,zone\nnow.npy,hall")
    assert read(tmp_path / "live", like={"pattern": "{zone}.npy"}).zone.tolist() == ["hall"] * 2


def survey_by(pattern, tmp_path, save, devices=("1", "10")):
    save(*(f"train/{pattern.format(array=each, antenna=each, x=x, y=4)}" for each in devices for x in (2, 3)))
    return write_store(read(tmp_path / "train", pattern=pattern, pitch=0.5), tmp_path / "store")


@pytest.mark.parametrize(
    ("pattern", "new"),
    [
        ("{array}/x{x}_y{y}.npy", "{}/a.npy"),
        ("{array}/{x}_{y}/run.npy", "{}/a.npy"),
        ("{array}/{x}_{y}/run.npy", "{}/today/a.npy"),
        ("{x}_{y}/{array}.npy", "{}.npy"),
        ("{array}_x{x}_y{y}.npy", "{}_a.npy"),
        ("{x}_{y}_{array}.npy", "a_b_{}.npy"),
        ("antenna_{antenna}_{x}_{y}.npy", "antenna_{}.npy"),
        ("antenna_{antenna}_{x}_{y}.npy", "antenna_{}_second_try.npy"),
        ("x{x}_y{y}_ant{antenna}.npy", "ant{}.npy"),
        ("x{x}_y{y}_ant{antenna}.npy", "now_ant{}.npy"),
    ],
)
def test_new_files_without_positions_are_joined_as_the_training_files_were(tmp_path, save, pattern, new):
    trained = survey_by(pattern, tmp_path, save)
    values = save(*(f"new/{new.format(each)}" for each in (1, 10)))
    survey = read(tmp_path / "new", like=trained)
    assert survey.shape[1:] == trained.shape[1:] and survey.position is None
    np.testing.assert_array_equal(survey.csi.reshape(2, 2, 8), np.stack(values, 1))


def test_new_files_of_several_arrays_with_several_antennas_are_joined(tmp_path, save):
    names = [f"{array}/ant{antenna}" for array in ("desk", "door") for antenna in (1, 2)]
    save(*(f"train/{name}_3_4.npy" for name in names))
    values = save(*(f"new/{name}.npy" for name in names))
    survey = read(tmp_path / "new", like=read(tmp_path / "train", pattern="{array}/ant{antenna}_{x}_{y}"))
    np.testing.assert_array_equal(survey.csi, np.stack(values, 1).reshape(2, 2, 2, 8))


def test_new_files_are_paired_by_name_or_by_their_labels(tmp_path, save):
    trained = survey_by("{array}/{x}_{y}.npy", tmp_path, save, ("desk", "door"))
    save("new/desk/a.npy", "new/desk/b.npy", "new/door/b.npy")
    assert read(tmp_path / "new", like=trained).valid[:, 1].tolist() == [0, 0, 1, 1]
    (tmp_path / "new/labels.csv").write_text("file,x,y\ndesk/a.npy,1,1\ndesk/b.npy,2,2\ndoor/b.npy,1,1")
    survey = read(tmp_path / "new", like=trained)
    assert survey.valid[:, 1].tolist() == [1, 1, 0, 0] and survey.position[:, 0].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("field", ["array", "antenna"])
def test_new_files_that_name_no_known_device_are_refused_with_the_cause(tmp_path, save, field):
    trained = survey_by(f"{{{field}}}/{{x}}_{{y}}.npy", tmp_path, save)
    save("new/12/a.npy", "new/103/a.npy")
    survey = read(tmp_path / "new", like=trained)
    assert len(survey) == 4 and f"one of its {field}s (1, 10)" in str(survey.notes)
    with pytest.raises(CsilocError, match=f"set pattern, with {{{field}}}"):
        Layout.of(trained).check(survey)
