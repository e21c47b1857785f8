"""The report, and CSV output."""

import csv
import io
import re
import shutil
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csiloc.estimators.base import distance
from csiloc.recipes import baselines
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.reporting import write_report
from csiloc.recipes.summary import Summary
from csiloc.recipes.training import train
from csiloc.reporting import figures
from csiloc.reporting.figures import kept_errors
from csiloc.reporting.headline import sentences
from csiloc.reporting.tables import CENTIMETRES, cell, unit_for, write_csv
from csiloc.reporting.terminal import error_table, figure_list
from csiloc.settings import Settings
from csiloc.simulation import Simulation, simulate

HOSTILE = '<script>alert("x")</script> $\\frac{$ {{ 7 * 7 }} 実験室'


class Page(HTMLParser):
    def __init__(self, training, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        write_report(Summary(training), folder / "report.html", HOSTILE, "models:/lab/3")
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f" {data.strip()}" if data.strip() else ""


@pytest.fixture(scope="module")
def rooms():
    survey = simulate(Simulation(preset="rooms", grid=6, sweeps=2, subcarriers=16))
    survey = survey.select(np.isin(survey.environment, ["hall", "lab"]))
    return replace(survey, environment=np.where(survey.environment == "lab", HOSTILE, "hall"))


@pytest.fixture(scope="module")
def tested(rooms):
    return train(rooms, Settings.parse({"recipe": "knn", "split": {"kind": "holdout", "test": 0.3}}), LocalRunner())


@pytest.fixture(scope="module")
def untested(rooms):
    return train(rooms, Settings.parse({"recipe": "knn", "split": "none"}), LocalRunner())


def test_the_page_leads_with_the_verdict_and_keeps_names_as_text(tested, tmp_path):
    page, figures = Page(tested, tmp_path), Summary(tested).figures
    verdict, rest = page.text.split("Against the baselines")
    assert figures["scored_on"] == "test" and figures["mean_error_m"] == tested.test.metrics["mean_error_m"]
    assert f"Mean error {CENTIMETRES.number(figures['mean_error_m'])} cm" in verdict
    assert figures["split"] in verdict and "Simulated data" in verdict and figures["verdict"] in verdict
    assert f"{figures['samples']} test samples at {figures['places']} places" in verdict
    assert f"on {HOSTILE} · models:/lab/3 · {date.today()}" in verdict
    assert all(words in rest for words in ("-NN on slopes", "-NN on signal strength", "Confusion matrix", HOSTILE))
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.links) == 4 and all(link.startswith("data:") for link in page.links)


def test_notes_are_shown_in_their_units(untested, tmp_path, monkeypatch):
    row = {"family": HOSTILE, "error_m": 0.0123, "won_share": 0.25, "accuracy": np.float32(0.5), "kept": np.True_}
    monkeypatch.setitem(untested.model.about, "notes", {"Screening": {"why": "Because.", "rows": [row, {"k": 3}]}})
    page = Page(untested, tmp_path)
    assert f"Screening Because. Family Error (cm) Won share Accuracy Kept k {HOSTILE} 1.23 25.0% 50.0% ✓ 3" in page.text
    assert "No test set was held back" in page.text and "script" not in page.tags


def test_an_ensemble_on_unmarked_data_names_its_rule(tmp_path):
    survey = replace(simulate(Simulation(preset="tiny")), simulated=False)
    ensemble = {"members": [{"layers": 1, "width": 8}] * 2, "epochs": 1, "mixing": "median-weighted"}
    training = train(survey, Settings.parse({"recipe": "slope-ensemble", "slope_ensemble": ensemble}), LocalRunner())
    text = Page(training, tmp_path).text
    assert "median-weighted" in text and "This model does not beat guessing the centre" in text
    assert "Simulated data" not in text and "Confusion" not in text


@pytest.fixture(scope="module")
def floors():
    return simulate(Simulation(preset="floors", grid=5, sweeps=3))


def trained(survey):
    return train(survey, Settings.parse({"recipe": "knn"}), LocalRunner())


def test_floors_that_overlap_get_a_map_each_with_every_place(floors, tmp_path, monkeypatch):
    drawn, draw = [], figures.error_map
    monkeypatch.setattr(figures, "error_map", lambda *given: drawn.append(given[1:3]) or draw(*given))
    training = trained(floors)
    text = Page(training, tmp_path).text
    assert "cross-validated over 225 samples at 25 places" in text and "test samples" not in text
    assert "Confusion matrix of the zones" in text and "signal strength of 24 access points" in text
    assert "-NN on relative strength" in text
    assert f"Mean error {training.test.metrics['mean_error_m']:.2f} m" in text and not re.search(r"\bcm\b", text)
    assert [len(places) for places, _ in drawn] == [25] * 3
    assert np.mean([errors for _, errors in drawn]) == pytest.approx(training.test.metrics["mean_error_m"])


def test_rooms_side_by_side_share_one_map(floors, tmp_path):
    survey = floors.select(floors.zone == "floor 0")
    survey = replace(survey, zone=np.where(survey.position[:, 0] < 12, "west", "east"))
    Page(trained(survey), tmp_path)
    assert (tmp_path / "report.html").read_text("utf-8").count('alt="Errors over the floor"') == 1


@pytest.mark.parametrize("zones", [3, 15])
def test_zones_alone_are_reported_by_their_accuracy(floors, zones, tmp_path):
    aisle = np.unique(floors.position[:, 0], return_inverse=True)[1].astype(str)
    training = trained(
        replace(floors, position=None, zone=floors.zone if zones == 3 else np.char.add(floors.zone, aisle))
    )
    text = Page(training, tmp_path).text
    assert f"Zone accuracy {training.test.metrics['zone_accuracy']:.1%}" in text and f"in {zones} zones" in text
    assert "Commonest zone" in text and " cm" not in text
    assert ("The commonest mistakes" in text) == (zones == 15)


def test_walks_are_tracked_and_one_is_drawn(tmp_path):
    training = trained(simulate(Simulation(preset="walks", samples=360)))
    text, tracked = Page(training, tmp_path).text, Summary(training).figures["tracked_mean_error_m"]
    assert tracked == pytest.approx(training.tracked.live.metrics["mean_error_m"])
    assert f"Tracked live {training.length_unit.number(tracked)}" in text and "True path" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_on_a_phone_no_number_is_cut_and_bars_have_length(floors, tmp_path):
    from playwright.sync_api import sync_playwright

    Page(train(floors, Settings(), LocalRunner()), tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto((tmp_path / "report.html").as_uri())
        assert page.eval_on_selector_all("td", "all => all.every(e => e.getBoundingClientRect().right <= 390)")
        own, *_, guess = page.eval_on_selector_all(".method .bar", "all => all.map(e => e.offsetWidth)")
    assert 10 < own < guess / 1.5 and guess > 120


def test_without_a_test_set_held_out_calibration_rows_are_scored(untested):
    (rows, evaluation), figures = untested.scored, Summary(untested).figures
    assert figures["scored_on"] == "calibration"
    assert rows.tolist() == untested.data.split.available.tolist()
    # The finished kNN holds these rows, and would find each of them again.
    assert figures["median_error_m"] > 0.03
    assert 0.8 <= figures["radius_coverage"] < 1
    assert 0.5 < figures["environment_accuracy"] == evaluation.right_environment.mean()


@pytest.mark.parametrize("run", ["tested", "untested"])
def test_baselines_match_a_plain_search_of_the_other_folds(run, request, monkeypatch):
    training = request.getfixturevalue(run)
    monkeypatch.setattr(baselines, "ROWS_AT_ONCE", 16)
    monkeypatch.setattr(baselines, "QUERIES_AT_ONCE", 7)
    monkeypatch.setattr(baselines, "NEIGHBOURS", (1,))
    data, rows = training.data, training.scored[0]
    chosen, errors = baselines.baseline_losses(baselines.with_baseline_features(training.survey, data), rows)
    for number, row in enumerate(rows[chosen]):
        known = np.flatnonzero((data.split.fold >= 0) & (data.split.fold != data.split.fold[row]))
        estimates = {"Survey's centre": data.position[known].mean(0)}
        for name, feature in baselines.baseline_features(data.layout).items():
            values = feature.transform(training.survey.channels())
            estimates[f"1-NN on {name}"] = data.position[known[distance(values[known], values[row]).argmin()]]
        for name, estimate in estimates.items():
            assert errors[name][number] == pytest.approx(distance(estimate, data.position[row]))


def test_rejection_drops_the_largest_radii_first():
    left = kept_errors(np.array([1.0, 9, 2, 4]), np.array([1, 3, 2, 4]), np.array([0, 0.25, 0.5, 1]))
    assert left.tolist() == [4, 4, 1.5, 1]


@pytest.mark.parametrize(
    ("column", "value", "mean_error", "shown"),
    [
        ("a_m", 1.234, 0.99, "123"),
        ("a_m", 1.234, 1, "1.23"),
        ("a_m", 131.6, 6.2, "132"),
        ("a_m", np.nan, 1, ""),
        ("n", 12345, None, "12,345"),
    ],
)
def test_cells(column, value, mean_error, shown):
    assert cell(column, value, unit_for(mean_error)) == shown


@pytest.mark.parametrize(("error", "symbol", "shown"), [(0.5, "cm", 50), (5, "m", 5)])
def test_charts_are_drawn_in_the_unit_that_they_name(error, symbol, shown):
    errors, unit, places = np.full(3, error), unit_for(error), np.eye(3)
    cdf, rest = figures.error_cdf({"": errors}, unit).axes[0], figures.rejection(errors, errors, unit).axes[0]
    dots = figures.error_map(places, places, errors, figures.error_range(errors, unit), unit).axes[0].collections[0]
    assert {*cdf.lines[0].get_xdata(), *rest.lines[0].get_ydata(), *dots.get_array()} == {shown}
    labels = (cdf.get_xlabel(), rest.get_ylabel(), dots.colorbar.ax.get_ylabel())
    assert all(label.endswith(f"({symbol})") for label in labels)


def test_the_terminal_shows_each_survey_in_its_own_unit():
    def run(error):
        shared = {"recipe": "knn", "scored_on": "test", "samples": 9, "split": "by position", "simulated": False}
        return {**shared, "mean_error_m": error, "intervals_95": {"mean_error_m": [error / 2, 2 * error]}}

    assert " ".join(error_table({"mall": run(6.2), "desk": run(0.02), "hall": run(1.5)}).split()).startswith(
        "Survey Recipe Mean (m) mall knn 6.20 hall knn 1.50 Survey Recipe Mean (cm) desk knn 2.00 "
        "mall: 9 test samples; 95% interval of the mean 3.10 to 12.4 m."
    )
    assert "Mean error (m) 6.20 3.10 to 12.4" in " ".join(figure_list(run(6.2)).split())
    assert sentences(run(6.2))[0].startswith("Mean error 6.20 m on")


def test_csv_keeps_numbers_and_disarms_formulas(tmp_path):
    columns = {"x": [-1.5, np.nan], "@on": [True, False], "name": np.array(["=1+1", "hall"]), "mixed": [-2, " -2+3"]}
    for table in (columns, pd.DataFrame(columns).astype({"name": "category"})):
        write_csv(table, tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_text() == "x,'@on,name,mixed\n-1.5,True,'=1+1,-2\n,False,hall,' -2+3\n"


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text('=+-@\t\r\n ,"aé', min_size=1))
def test_any_name_stays_one_cell_and_no_formula(name):
    write_csv({"x": [-1], "name": [name]}, stream := io.StringIO())
    _, (number, written) = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    assert number == "-1" and not written.lstrip().startswith(tuple("=+-@"))
    assert written.removeprefix("'") == re.sub("\r\n?", "\n", name)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(UnicodeError):
        write_csv({"name": np.array(["fine", b"\xff".decode(errors="surrogateescape")], object)}, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
