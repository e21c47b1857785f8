from dataclasses import replace

import numpy as np
import pytest

from csiloc import Localizer
from csiloc.recipes.comparison import compare

HELD_BACK = {"kind": "random", "promotion": 0.2}


def knn(survey, k=2, split="auto"):
    return Localizer("knn", knn={"neighbours": [k]}, split=split).fit(survey)


def test_the_promotion_rows_decide_where_there_are_some(tiny):
    good, poor = (knn(tiny, k, HELD_BACK) for k in (2, 60))
    result, held = compare(good.training_, poor.model), tiny.select(good.training_.data.split.promotion)
    errors = [each.evaluate(held).metrics["mean_error_m"] for each in (good, poor)]
    assert result.won and [result.figures[f"{side}_error_m"] for side in ("challenger", "champion")] == pytest.approx(
        errors
    )
    assert not compare(poor.training_, good.model).won


@pytest.mark.parametrize("split", ["auto", "none", "random"])
@pytest.mark.parametrize("keeps_record", [True, False])
def test_two_runs_on_one_survey_are_compared_though_nothing_was_held_back(tiny, split, keeps_record):
    good, poor = (knn(tiny, k, split) for k in (2, 60))
    good_model, poor_model = (
        each.model if keeps_record else replace(each.model, held_out=None) for each in (good, poor)
    )
    better, worse = compare(good.training_, poor_model), compare(poor.training_, good_model)
    assert better.won and not worse.won
    # The champion's error is one on samples that it had not learned from, where its own would be 0.
    assert worse.figures["champion_error_m"] == pytest.approx(good.training_.validation.metrics["mean_error_m"])


def test_test_rows_decide_nothing(tiny):
    champion, challenger = knn(tiny, 60, "random"), knn(tiny, 2, "random")
    position = tiny.position.copy()
    position[challenger.training_.data.split.test] += 5
    assert compare(knn(replace(tiny, position=position), 2, "random").training_, champion.model) == compare(
        challenger.training_, champion.model
    )


CORRECTIONS = {
    "unit": lambda survey: replace(survey, position=100 * survey.position),
    "rooms": lambda survey: replace(survey, environment=np.full(len(survey), "old name")),
    "axes": lambda survey: replace(survey, position=np.column_stack([survey.position, np.ones(len(survey))])),
    "antennas": lambda survey: replace(survey, csi=survey.channels()[:, :, :2]),
}


@pytest.mark.parametrize("name", CORRECTIONS)
@pytest.mark.parametrize("keeps_record", [True, False])
def test_a_champion_that_no_longer_describes_the_survey_gives_way(tiny, name, keeps_record):
    champion = knn(CORRECTIONS[name](tiny)).model
    assert compare(knn(tiny, 60).training_, champion if keeps_record else replace(champion, held_out=None)).won


def test_a_grown_survey_is_compared_on_its_new_samples_too(tiny):
    result = compare(knn(tiny).training_, knn(tiny.select(slice(150))).model)
    assert result.won and result.figures["samples"] > 300


@pytest.mark.parametrize(("scale", "per_metre", "symbol"), [(1, 100, "cm"), (100, 1, "m")])
def test_the_reason_is_in_the_unit_that_suits_the_survey(tiny, scale, per_metre, symbol):
    good, poor = (knn(replace(tiny, position=scale * tiny.position), k, HELD_BACK) for k in (2, 60))
    result = compare(good.training_, poor.model)
    ours, theirs = (per_metre * result.figures[f"{side}_error_m"] for side in ("challenger", "champion"))
    assert f"mean error {ours:.2f} {symbol} to its {theirs:.2f} {symbol}," in result.reason
