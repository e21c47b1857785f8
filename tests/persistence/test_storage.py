"""What a released version stored must go on opening.

`stored/v1` was written by the release of format 1, with its own answers in `expected.csv`. `schema.json` pins the
present format: run this file to write it again, which is right only for a version that is not yet released.
"""

import json
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import csiloc
from csiloc import CsilocError, Localizer
from csiloc.persistence import migrations, storage
from csiloc.persistence.catalogue import PARTS
from csiloc.persistence.schema import schema
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.members import Fitted
from csiloc.recipes.training import assemble
from csiloc.registry.members import read_member
from csiloc.settings import Settings

STORED = Path(__file__).parent / "stored"
SCHEMA = Path(__file__).parent / "schema.json"
CASES = sorted(file.parent for file in STORED.glob("*/*/expected.csv"))


def present_schema():
    return {tag: " ".join(sorted(schema(tag)[1])) for tag in sorted(PARTS)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_a_stored_model_gives_its_old_answers_and_does_so_when_saved_again(case, tmp_path):
    expected, survey = (
        pd.read_csv(case / "expected.csv", keep_default_na=False, na_values=""),
        csiloc.read(case / "survey"),
    )
    if "environment" in expected:
        expected["environment"] = expected["environment"].fillna("")
    csiloc.load(case).save(tmp_path / "again")
    for folder in (case, tmp_path / "again"):
        pd.testing.assert_frame_equal(
            csiloc.load(folder).predict(survey), expected, check_dtype=False, atol=2e-4, rtol=5e-3
        )


def test_the_fixtures_hold_every_class_of_format_1():
    text = "".join(file.read_text() for file in STORED.glob("v1/*/*.json"))
    assert [name for name in migrations._TAGS_OF_CLASSES if f'"class": "{name}"' not in text] == []


def test_the_migration_leaves_its_input_alone():
    document = json.loads((STORED / "v1/mixup/model.json").read_text())
    arrays = storage.load_file(STORED / "v1/mixup/model.safetensors")
    tree = storage._with_arrays(document["model"], "array", arrays)
    before = deepcopy(tree)
    migrations.MIGRATIONS[1](tree)
    np.testing.assert_equal(tree, before)


def test_a_released_member_opens_and_is_assembled_on_its_own_split():
    evidence = storage.load(Fitted, STORED / "v1/member", "evidence")
    assert evidence.spec.parameters["learner"] == "MLP"
    assert len(evidence.prediction.estimate) == evidence.ordinary.sum() > 0

    folder = STORED / "v1/registered-member"
    member, survey = read_member(folder), csiloc.read(folder / "survey")
    training = assemble(survey, Settings(), [member], LocalRunner())
    assert set(survey.ids[training.data.split.test]) == set(survey.ids) - set(member.trained_on)
    located = Localizer.of(training.model).predict(survey)[["x", "y"]]
    np.testing.assert_allclose(located, pd.read_csv(folder / "expected.csv")[["x", "y"]], atol=2e-4)


def test_the_format_is_the_pinned_one():
    assert present_schema() == json.loads(SCHEMA.read_text())


def site(model):
    return model["fields"]["sites"][""]["fields"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: site(model).pop("novelty"), r"sites\[''\] \('site'\) lacks the field 'novelty'"),
        (lambda model: site(model).update(guard=None), r"\('site'\) has the unknown field 'guard'"),
        (lambda model: site(model)["members"][0]["fields"]["estimator"]["fields"].pop("vectors"), "field 'vectors'"),
        (lambda model: site(model).update(lead="first"), r"\.lead must be int, not str"),
        (lambda model: site(model).update(extent=[0, 1]), r"\.extent must be ndarray"),
        (lambda model: site(model)["combiner"].update(part="os.system"), "unknown part 'os.system'"),
        (lambda model: site(model).update(combiner=site(model)["scale"]), "must be Combiner, not the part"),
    ],
)
def test_a_missing_unknown_or_mistyped_field_is_refused_by_name(damage, message, tmp_path):
    csiloc.load(STORED / "v1/mixup").save(tmp_path)
    document = json.loads((tmp_path / "model.json").read_text())
    damage(document["model"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(CsilocError, match=message):
        csiloc.load(tmp_path)


def test_a_field_that_format_1_lacks_is_refused_too(tmp_path):
    shutil.copytree(STORED / "v1/mixup", tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.json").write_text((tmp_path / "model.json").read_text().replace('"guard":', '"watch":'))
    with pytest.raises(CsilocError, match="lacks 'guard'"):
        csiloc.load(tmp_path)


def test_recorded_settings_are_not_needed_to_locate(tmp_path):
    model, survey = csiloc.load(STORED / "v1/mixup"), csiloc.read(STORED / "v1/mixup/survey")
    model.about["settings"] = {"renamed since": {"array": "0", "part": "model"}}
    model.save(tmp_path)
    assert csiloc.load(tmp_path).about == model.about
    assert csiloc.load(tmp_path).predict(survey).equals(model.predict(survey))


if __name__ == "__main__":
    SCHEMA.write_text(json.dumps(present_schema(), indent=1) + "\n")
