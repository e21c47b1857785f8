import json
import os
import pickle
import struct
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from csiloc.errors import CsilocError
from csiloc.io import read, write
from csiloc.io.files import limits
from csiloc.io.formats import catalogue as registry
from csiloc.io.store import open_store, write_store
from csiloc.parallel import map_threads
from csiloc.survey import Survey, content_ids


def as_table(arrays):
    columns = dict(zip("xyz", arrays["position"].T, strict=True)) | {
        k: arrays[k] for k in ("environment", "group", "time")
    }
    for index in np.ndindex(2, 3, 5):
        values, tail = arrays["csi"][:, *index], "_".join(map(str, index))
        columns |= {f"re_{tail}": values.real, f"im_{tail}": values.imag}
    columns |= {f"frequency_{i}": value for i, value in enumerate(arrays["frequency"])}
    return pd.DataFrame(columns | {f"valid_{i}": values for i, values in enumerate(arrays["valid"].T)})


def parts(csi):
    return np.stack([csi.real, csi.imag], -1)


WRITERS = {
    "plain.npz": lambda path, a, make: np.savez(path, **a),
    "compressed.npz": lambda path, a, make: np.savez_compressed(path, **a),
    "fortran.npz": lambda path, a, make: np.savez(path, **a | {"csi": np.asfortranarray(parts(a["csi"]))}),
    "parts.npz": lambda path, a, make: np.savez(path, **a | {"csi": parts(a["csi"]).astype(">i2")}),
    "reversed.npz": lambda path, a, make: np.savez(
        path, **{k: v.T.copy() for k, v in (a | {"csi": parts(a["csi"])}).items()}
    ),
    "compound.npz": lambda path, a, make: np.savez(
        path, **a | {"csi": np.rec.fromarrays([a["csi"].imag, a["csi"].real], names="imag,real")}
    ),
    "v5.mat": lambda path, a, make: savemat(path, a),
    "v73.mat": lambda path, a, make: make.mat73(path, a),
    "ours.h5": lambda path, a, make: write(Survey(**a), path),
    "table.csv": lambda path, a, make: as_table(a).to_csv(path, index=False),
    "german.csv": lambda path, a, make: as_table(a).to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "table.parquet": lambda path, a, make: as_table(a).to_parquet(path),
    "npy": lambda path, a, make: path.mkdir() or [np.save(path / name, values) for name, values in a.items()],
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_generic_form_gives_the_same_survey(name, tmp_path, arrays, make, assert_plain):
    WRITERS[name](tmp_path / name, arrays, make)
    assert_plain(read(tmp_path / name))


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and "csv" not in name])
def test_a_cut_off_file_is_named(name, tmp_path, arrays, make):
    WRITERS[name](path := tmp_path / name, arrays, make)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(CsilocError, match=name):
        read(path)


def test_a_row_one_value_short_is_named_and_the_rest_kept(tmp_path, arrays):
    lines = as_table(arrays).to_csv(index=False).splitlines()
    lines[3] = lines[3].rpartition(",")[0]
    (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
    survey = read(tmp_path / "t.csv")
    np.testing.assert_array_equal(survey.csi, np.delete(arrays["csi"], 2, 0))
    assert "lines 4." in survey.notes[0]


def test_stated_names_axes_order_and_unit(tmp_path, arrays):
    stored = np.fft.ifftshift(arrays["csi"], -1).transpose(3, 0, 2, 1)
    savemat(path := tmp_path / "s.mat", {"run": {"H": stored, "where": arrays["position"] * 1000}})
    with pytest.raises(CsilocError, match=r"run\.H.*csi_variable"):
        read(path)
    axes = "subcarriers,samples,antennas,arrays"
    survey = read(
        path, csi_variable="run.H", position_variable="run.where", axes=axes, subcarrier_order="fft", position_unit="mm"
    )
    np.testing.assert_array_equal(survey.csi, arrays["csi"])
    np.testing.assert_allclose(survey.position, arrays["position"])


def test_a_folder_is_joined_in_natural_order_and_left_untouched(tmp_path, arrays, assert_plain):
    for name, rows in (("run10.npz", slice(4, 7)), ("run2.npz", slice(4)), (".hidden.npz", slice(1))):
        write(Survey(**arrays).select(rows), tmp_path / name)
    (tmp_path / "run2.npz.dvc").write_text("outs: []")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert_plain(read(tmp_path))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("most_mapped", [0, 2**32])
def test_lazy_reads_with_samples_last_agree_in_any_order(tmp_path, make, monkeypatch, most_mapped):
    for name, value in {
        "io.formats.arrays.on_disk.MAX_MAPPED_BYTES": most_mapped,
        "survey.BLOCK_VALUES": 240,
        "io.formats.arrays.on_disk.STRIP_BYTES": 9000,
        "io.channels.rows.IN_MEMORY_BYTES": 0,
    }.items():
        monkeypatch.setattr(f"csiloc.{name}", value)
    csi, rng = make.noise(301, 1, 3, 8), np.random.default_rng(0)
    for chunks in (None, (1, 2, 3, 1, 301)):
        with h5py.File(tmp_path / "s.h5", "w") as file:
            file.create_dataset("csi", data=parts(csi).T, chunks=chunks)
        survey = read(tmp_path / "s.h5", axes="parts,subcarriers,antennas,arrays,samples")
        assert not isinstance(survey.csi, np.ndarray)
        np.testing.assert_array_equal(np.concatenate(map_threads(survey.channels, survey.blocks())), csi)
        for rows in (np.flatnonzero(rng.random(301) < 0.8), rng.permutation(301)):
            np.testing.assert_array_equal(survey.select(rows).ids, content_ids(csi[rows]))


def test_the_store_keeps_everything_and_never_reads_zeros(tmp_path, arrays, assert_plain, monkeypatch):
    monkeypatch.setattr("csiloc.survey.BLOCK_VALUES", 90)
    given = Survey(
        **arrays, extra={"a/b": np.arange(7)}, constants={"c": np.array(["x"])}, simulated=True, notes=("n",)
    )
    write_store(given, tmp_path / "s")
    assert_plain(stored := read(tmp_path / "s"))
    assert (stored.simulated, stored.notes, stored.extra["a/b"][6], stored.constants["c"][0]) == (True, ("n",), 6, "x")
    np.testing.assert_array_equal(vars(stored)["ids"], given.ids)
    for chunk in ("csi/c/1/0/0/0", "position/c/0/0"):
        write_store(given, tmp_path / "s")
        (tmp_path / "s/survey.zarr" / chunk).unlink()
        with pytest.raises(CsilocError, match="missing"):
            open_store(tmp_path / "s")
    (tmp_path / "s/survey.json").write_text('{"format_version": 3}')
    with pytest.raises(CsilocError, match="Upgrade"):
        open_store(tmp_path / "s")


def test_a_store_of_version_1_opens_whole(tmp_path, arrays, assert_plain):
    write_store(Survey(**arrays, extra={"rssi": np.ones((7, 3))}, constants={"gain": np.array(2)}), tmp_path / "s")
    manifest = json.loads((path := tmp_path / "s/survey.json").read_bytes())
    del manifest["reading"], manifest["channels"]
    # That version also took a single value for an extra.
    (tmp_path / "s/survey.zarr/constants_0").rename(tmp_path / "s/survey.zarr/extra_1")
    names = [name.replace("constants_0", "extra_1") for name in manifest["arrays"]]
    path.write_text(
        json.dumps(manifest | {"format_version": 1, "arrays": names, "extra": ["rssi", "gain"], "constants": []})
    )
    assert_plain(survey := read(tmp_path / "s").select(slice(None)))
    assert survey.extra["rssi"].shape == (7, 3) and survey.constants["gain"] == 2 and survey.reading == {}


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "s.npz", csi=np.array([{}], object))
    (tmp_path / "s.pkl").write_bytes(pickle.dumps([]))
    for name in ("s.npz", "s.pkl"):
        with pytest.raises(CsilocError, match="pickle"):
            read(tmp_path / name)


def test_declared_sizes_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "s.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": (10**9, 10**4)})
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file.create_dataset("csi", (10**9, 10**4), "c8", chunks=(1, 10**4))
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        archive.writestr("a.npy", b"x")
        archive.infolist()[0].file_size = 2 * limits.MAX_ARCHIVE_BYTES
    for name in ("s.npy", "s.h5", "s.zip"):
        with pytest.raises(CsilocError, match="the limit is 500 GB"):
            read(tmp_path / name)


def test_a_member_that_points_outside_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        archive.writestr("../csiloc-test.npy", b"x")
    with pytest.raises(CsilocError, match="outside its folder"):
        read(tmp_path / "s.zip")


def test_a_plugin_adds_a_format(tmp_path, monkeypatch, request):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[csiloc.formats]\nmine = my_format\n")
    (tmp_path / "my_format.py").write_text(
        "import csiloc, numpy\nclaims = lambda path: path.suffix == '.mine'\n"
        "read = lambda path, options: csiloc.Survey(numpy.fromfile(path, '<f4')[None])\n"
    )
    (tmp_path / "a.mine").write_bytes(struct.pack("<2f", 3, 4))
    monkeypatch.syspath_prepend(tmp_path)
    registry.plugins.cache_clear()
    request.addfinalizer(registry.plugins.cache_clear)
    assert read(tmp_path / "a.mine").csi.tolist() == [[[[3, 4]]]]
