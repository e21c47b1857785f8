"""params.yaml and the flags."""

import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from csiloc.errors import CsilocError
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.training import train
from csiloc.registry.project import Project
from csiloc.settings import Settings
from csiloc.simulation import Simulation, simulate
from csiloc_flows.cli import COMMANDS, parser_for
from csiloc_flows.cli.arguments import job_from
from csiloc_flows.orchestration.session import open_session
from csiloc_flows.params import RECIPE_SECTIONS, Compute, Job, Params
from csiloc_flows.stages import pipeline

CHECKOUT = Path(__file__).parents[2]


def job(*words):
    return job_from(parser_for("train").parse_args(["train", *map(str, words)]))[0]


def load(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text, "utf-8")
    return Params.load(tmp_path / "params.yaml")


def test_the_template_holds_the_defaults_but_for_promotion():
    params = Params.load(CHECKOUT / "params.yaml")
    assert set(params.shared) == set(Job.model_fields) - {"name", "data", "recipe"}
    for name, kind in (("table", "random"), ("rooms", "auto")):
        assert params.job(name).settings == Settings(split={"kind": kind, "promotion": 0.05})


def test_the_docs_name_every_command_and_setting():
    def names(model):
        for name, field in model.model_fields.items():
            yield name
            for kind in (field.annotation, *getattr(field.annotation, "__args__", ())):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    yield from names(kind)

    words = set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", (CHECKOUT / "docs/pipeline.md").read_text()))))
    assert not {*names(Settings), *names(Compute), *COMMANDS} - words


def test_flags_override_the_file_and_keep_what_they_do_not_name(tmp_path):
    load(tmp_path, "seed: 3\nsplit: {file: a.npz, kind: file, promotion: 0.1}\nsurveys: {lab: {data: x, recipe: knn}}")
    words = ["--split", "time", "--effort", "low", "--position-unit", "cm", "--set", "slopes.degree=[2, 5]"]
    made = job("other/lab.npz", "--params", tmp_path / "params.yaml", *words, "--set", "slope_ensemble.power=1e1")
    assert (made.name, made.data, made.recipe, made.seed) == ("lab", "other/lab.npz", "knn", 3)
    assert (made.split.kind, made.split.promotion, made.auto.effort) == ("time", 0.1, "low")
    assert (made.read.position_unit, made.slopes.degree, made.slope_ensemble.power) == ("cm", (2, 5), 10)


def test_a_preset_gives_way_to_what_is_said_beside_it():
    made = job("uci", "--preset", "uci-2.4ghz", "--split", "position")
    assert (made.recipe, made.split.kind, made.split.test) == ("cascade", "position", 0.25)
    assert job("x", "--split", "s.npz:sparse").split.file == "s.npz:sparse"


@pytest.mark.parametrize(
    ("data", "name"), [("a/los_a.npz", "los_a"), ("my lab: it's/", "my-lab-it-s"), ("???.h5", "survey")]
)
def test_any_path_gives_a_name_that_the_registry_takes(data, name):
    assert job(data).name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed: 1", "Unknown setting 'sed'"),
        ("surveys: {lab: {data: x, knn: {k: 3}}}", "surveys.lab: Unknown setting 'knn.k'"),
        ("surveys: {lab: {recipe: knn}}", "needs `data`"),
        ("surveys: {lab: {data: x, preset: ctw}}", "no preset 'ctw'"),
        ("surveys: {a;b: {data: x}}", "A name is"),
        ("surveys: {a.b: {data: x}}", "dot"),
        ("simulations: {a: {preset: tiny, sample: 3}}", "Unknown setting 'simulations.a.sample'"),
        ("compute: {clster: x}", "Unknown setting 'compute.clster'"),
        ("studies: {mxing: lab}", "no study mxing"),
        ("seed: 1\nseed: 2", "not valid YAML"),
        ("- 1", "must map"),
    ],
)
def test_a_mistake_in_params_is_named(tmp_path, text, message):
    with pytest.raises(CsilocError, match=message):
        load(tmp_path, text)


def test_params_as_windows_saves_it_read_the_same(tmp_path):
    assert load(tmp_path, "\ufeffseed: 4\r\nsurveys:\r\n  lab:\r\n    data: x\r\n").job("lab").seed == 4


@pytest.mark.parametrize("recipe", RECIPE_SECTIONS)
def test_a_plan_has_every_section_that_its_recipe_reads(recipe):
    read = set()

    class Watched(Settings):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    quick = {"auto": {"effort": "low"}, "slope_ensemble": {"epochs": 1, "members": [{"layers": 1, "width": 4}]}}
    survey = simulate(Simulation(preset="rooms", grid=4, sweeps=1, subcarriers=8))
    train(survey.select(survey.environment < "l"), Watched(recipe=recipe, **quick), LocalRunner())
    # With one member to a site, the rule for mixing members changes nothing.
    harmless = {"slope_ensemble"} if recipe in ("knn", "cascade") else set()
    assert read & set().union(*RECIPE_SECTIONS.values()) <= RECIPE_SECTIONS[recipe] | harmless


@pytest.mark.parametrize("file", ["labels.csv", "split.npz", "planned_candidate.py"])
def test_a_plan_changes_with_the_files_that_the_settings_name(make_site, file):
    site = make_site()
    for name in ("labels.csv", "split.npz", "planned_candidate.py"):
        (site.root / name).write_text("a = 1")
    (site.root / "params.yaml").write_text(
        "surveys: {lab: {data: x, split: 'split.npz:a', read: {labels: labels.csv}}}\n"
        "auto: {candidates: [{path: planned_candidate.Mine}]}"
    )
    plans = []
    for text in ("a = 1", "a = 2"):
        (site.root / file).write_text(text)
        site.run("csiloc", "stage", "plan")
        plans.append((site.root / pipeline.PLANS / "lab.json").read_text())
    assert plans[0] != plans[1]


def test_the_feature_cache_keeps_the_newest_and_is_left_alone_while_another_run_uses_it(tmp_path):
    project = Project(tmp_path)
    with open_session(project, Compute(cache_gb=250e-9)) as session:
        session.features.mkdir()
        (session.features / "mine.npy").write_bytes(bytes(1000))
        (session.scratch.parent / "mine").mkdir()
        for age in range(4):
            (file := session.features / f"{age:032}.npy").write_bytes(bytes(100))
            os.utime(file, (0, 1000 - age))
        with open_session(project, Compute(cache_gb=0)):
            pass
        assert len(list(session.features.iterdir())) == 5
    assert sorted(file.name for file in session.features.iterdir()) == [f"{0:032}.npy", f"{1:032}.npy", "mine.npy"]
    assert (session.scratch.parent / "mine").is_dir()
