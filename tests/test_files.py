"""csiloc removes or replaces only what csiloc wrote."""

import shutil

import numpy as np
import pytest

import csiloc
from csiloc import files, io
from csiloc.errors import CsilocError
from csiloc.io.store import write_store
from csiloc.reporting.survey_plot import plot_survey
from csiloc.simulation import simulate, write_raw
from csiloc.simulation.settings import Simulation
from csiloc.studies import check_folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_model(folder, weights="weights"):
    with files.replacing(folder, "model.json") as draft:
        (draft / "model.json").write_text('{"format_version": 1, "model": {}}')
        (draft / "model.safetensors").write_text(weights)


@pytest.fixture(scope="module")
def survey():
    return simulate(Simulation(preset="tiny", samples=20))


def test_files_beside_a_model_survive_its_replacement(tmp_path):
    write_model(folder := tmp_path / "model")
    (folder / "data").mkdir()
    (folder / "data/day1.csv").write_text("measured")
    (folder / "notes.txt").write_text("mine")
    for weights in ("second", "third"):
        write_model(folder, weights)
        assert (folder / "model.safetensors").read_text() == weights
    assert [(folder / name).read_text() for name in ("data/day1.csv", "notes.txt")] == ["measured", "mine"]
    assert list(tmp_path.iterdir()) == [folder]


def test_nothing_of_the_earlier_output_stays(tmp_path):
    write_model(tmp_path)
    (tmp_path / "report.html").write_text("<!doctype html><title>csiloc auto: 1 cm</title>")
    write_model(tmp_path)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("name", ["model.json", "report.html"])
def test_a_users_file_under_one_of_a_models_names_is_refused(tmp_path, name):
    write_model(tmp_path)
    (tmp_path / name).write_text('{"modelTopology": {}}')
    before = contents(tmp_path)
    with pytest.raises(CsilocError, match="left alone"):
        write_model(tmp_path, "second")
    assert contents(tmp_path) == before


def test_another_programs_model_is_not_ours(tmp_path):
    (tmp_path / "model.json").write_text('{"modelTopology": {}}')
    with pytest.raises(CsilocError, match="left alone"):
        write_model(tmp_path)


def test_a_failure_keeps_the_earlier_output(tmp_path):
    write_model(tmp_path / "model")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "model", "model.json") as draft:
        (draft / "model.json").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("kind", ["store", "simulation"])
def test_a_survey_is_replaced_unless_it_holds_a_users_file(tmp_path, survey, kind, has_manifest):
    def write():
        write_store(survey, tmp_path) if kind == "store" else write_raw(Simulation(preset="tiny", samples=20), tmp_path)
        if not has_manifest:
            (tmp_path / files.MANIFEST).unlink(missing_ok=True)

    write()
    write()
    assert len(csiloc.read(tmp_path)) == 20
    (tmp_path / "mine.npz").write_text("measured")
    with pytest.raises(CsilocError, match=r"mine\.npz"):
        write()


def test_measurements_under_a_simulated_files_name_are_kept(tmp_path):
    for seed in (0, 1):
        write_raw(Simulation(preset="tiny", samples=20, seed=seed), tmp_path / str(seed))
    shutil.copy(tmp_path / "1/survey.npz", tmp_path / "0")
    with pytest.raises(CsilocError, match=r"survey\.npz"):
        write_raw(Simulation(preset="tiny", samples=20), tmp_path / "0")


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("x,y,radius,reliable", files.PREDICTIONS),
        ("x,y,z,radius,reliable,environment,file,time", files.PREDICTIONS),
        ("x,y,radius,reliable,true_x,true_y,error_m", files.ERRORS),
        ("k,rmse_m,simulated", files.STUDY_TABLE),
        ("x,y,re_0,im_0", None),
        ("file,x,y", None),
    ],
)
def test_a_table_is_replaced_by_its_own_kind_alone(tmp_path, header, kind):
    (file := tmp_path / "table.csv").write_text(f"{header}\n1,2,true_\n")
    for each in (files.PREDICTIONS, files.ERRORS, files.STUDY_TABLE):
        with pytest.raises(CsilocError, match="part of the data"):
            files.check_output(file, each, [None, tmp_path / "." / "table.csv"])
        if each is kind:
            files.check_output(file, each)
        else:
            with pytest.raises(CsilocError, match="left alone"):
                files.check_output(file, each)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_a_plot_replaces_only_a_plot(tmp_path, survey, suffix):
    plot_survey(survey, file := tmp_path / f"floor.{suffix}")
    assert files.PLOT.matches(file)
    file.write_text("a floor plan")
    with pytest.raises(CsilocError, match="left alone"):
        plot_survey(survey, file)


@pytest.mark.parametrize("suffix", ["csv", "png"])
def test_a_study_leaves_a_users_file_of_its_name(tmp_path, suffix):
    (tmp_path / f"antennas.{suffix}").write_text("x,y\n")
    with pytest.raises(CsilocError, match="left alone"):
        check_folder("antennas", tmp_path)


def test_a_survey_is_saved_over_a_saved_survey_alone(tmp_path, survey):
    for name in ("a.npz", "a.npz", "a.h5", "a.h5"):
        io.write(survey, tmp_path / name)
    np.savez(tmp_path / "raw.npz", csi=np.ones(3), notebook="what csiloc would not keep")
    with pytest.raises(CsilocError, match="left alone"):
        io.write(survey, tmp_path / "raw.npz")
