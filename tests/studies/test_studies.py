"""The papers' experiments, on tiny simulated surveys."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from csiloc import CsilocError, Survey
from csiloc.ensemble.mixing import RULES
from csiloc.estimators.base import distance
from csiloc.features.antennas import FirstAntennas, RealImaginary
from csiloc.features.slopes import Slopes
from csiloc.persistence import storage
from csiloc.recipes.local import LocalRunner, limited_threads
from csiloc.recipes.members import MemberSpec
from csiloc.recipes.training import train
from csiloc.reporting.figures import style
from csiloc.selection.dataset import Task
from csiloc.selection.splits import split_survey
from csiloc.settings import Settings
from csiloc.simulation import Simulation, simulate
from csiloc.studies import STUDIES, environments, run_study
from csiloc.studies.antennas import subsets
from csiloc.studies.bench import Bench
from csiloc.studies.learners.classifiers import SVM, DecisionTree
from csiloc.studies.learners.cnn import CNN

HOSTILE = "=$\\frac{$ 実験室"
MEMBERS = [{"layers": 2, "width": 32, "learning_rate": 5e-3, "augmentation": share} for share in (0, 0.5, 1)]
SMALL = {
    "split": {"test": 0.25, "folds": 2},
    "slope_ensemble": {"members": MEMBERS, "epochs": 6, "batch_sizes": [64]},
    "cascade": {"neighbours": [1, 3]},
}


def small(**changes):
    return Settings.parse(SMALL | changes)


def described(spec):
    tree, arrays = storage.contents(spec)
    return tree, *(array.tobytes() for array in arrays.values())


class Remembering(LocalRunner):
    """Trains a spec once for given data, as the flow's runner does."""

    def __init__(self):
        self.known = {}

    def fit(self, specs, data):
        assert len({spec.label for spec in specs}) == len(specs)
        if new := [spec for spec in specs if (described(spec), data.fingerprint) not in self.known]:
            self.known |= {(described(one.spec), data.fingerprint): one for one in super().fit(new, data)}
        return [self.known[described(spec), data.fingerprint] for spec in specs]


@pytest.fixture(scope="module")
def track():
    return simulate(Simulation(preset="tiny"))


@pytest.fixture(scope="module")
def rooms():
    survey = simulate(Simulation(preset="rooms", grid=5, sweeps=2, subcarriers=16, label_noise=0))
    survey = survey.select(np.isin(survey.environment, ["hall", "lab"]))
    return replace(survey, environment=np.where(survey.environment == "lab", HOSTILE, "hall"))


@pytest.fixture
def study(tmp_path):
    def run(name, survey, runner=None, **changes):
        table = run_study(name, survey, small(**changes), runner or Remembering(), tmp_path)
        saved = pd.read_csv(tmp_path / f"{name}.csv")
        assert list(saved) == list(table) and len(saved) == len(table)
        assert (saved["simulated"] == survey.simulated).all()
        assert imread(tmp_path / f"{name}.png").std() > 0
        return table

    return run


def test_stability_tells_a_random_phase_from_a_steady_magnitude(study):
    rng = np.random.default_rng(0)
    spectra = (rng.normal(size=(40, 2, 16)) + 1j * rng.normal(size=(40, 2, 16))).repeat(4, 0)
    spectra[:, 1] = 0
    survey = Survey(spectra * np.exp(2j * np.pi * rng.random((160, 1, 1))), rng.random((40, 2)).repeat(4, 0))
    table = study("stability", survey)
    shares = table.set_index("component")["unstable_share"]
    assert shares[["real", "imaginary", "phase"]].between(0.85, 1.15).all()
    assert (shares[["magnitude", "fitted line", "slopes"]] < 1e-6).all()
    assert (table["positions"][0], table["repeats"][0]) == (40, 4)


def test_slopes_scores_both_features_on_each_fold(study, track):
    runner = Remembering()
    table = study("slopes", track, runner)
    assert table[["features", "fold"]].to_numpy().tolist() == [["NDR", 1], ["NDR", 2], ["slopes", 1], ["slopes", 2]]
    assert table["mean_error_m"].nunique() == 4
    first, second = (fitted.trained_on for fitted in runner.known.values() if fitted.spec.features[0].differences)
    assert not np.intersect1d(first, second).size


def test_studies_reuse_the_ensembles_members_and_agree_with_it(study, track):
    runner = Remembering()
    error = train(track, small(recipe="slope-ensemble"), runner).test.metrics["mean_error_m"]
    table = study("mixing", track, runner)
    assert len(runner.known) == len(MEMBERS)
    errors = table.pivot(index="members", columns="rule", values="mean_error_m")
    assert set(errors) >= {*RULES, "best-pick"}
    assert np.ptp(errors.loc[1]) < 1e-9
    assert errors["best-pick"].is_monotonic_decreasing
    assert (errors["best-pick"] <= errors[["median", "random"]].min(axis=1)).all()
    assert table.query("chosen and members == 3")["mean_error_m"].item() == pytest.approx(error, rel=1e-4)

    table = study("augmentation", track, runner)
    assert len(runner.known) == len(MEMBERS) + 2
    assert table["augmented_share"].tolist() == [0, 0.25, 0.5, 0.75, 1]

    table = study("antennas", track, runner).set_index(["antennas", "method"])["mean_error_m"]
    assert set(table.index) == {(count, method) for count in (2, 4) for method in ("ensemble", "NDR", "CNN")}
    assert table[4, "ensemble"] == pytest.approx(error, rel=1e-4)
    assert table[2, "ensemble"] != pytest.approx(error, rel=1e-4)


def test_features_and_neighbours_describe_the_cascades_own_members(study, rooms, tmp_path):
    runner = Remembering()
    kept = train(rooms, small(recipe="cascade"), runner).members
    trained = len(runner.known)
    table, by_k = study("features", rooms, runner), study("neighbours", rooms, runner)
    assert len(runner.known) == trained
    chosen = {(row.environment, f"knn {row.features}") for row in table[table["chosen"]].itertuples()}
    assert chosen == {(each.spec.task.environment, each.spec.name) for each in kept if not each.spec.task.classifies}
    hall = table[table["environment"] == "hall"].set_index("features")
    assert hall["alpha"]["CTF"] == pytest.approx(100 * (1 - hall["rmse_m"]["CTF"] / hall["rmse_m"]["RSS"]))
    assert by_k[by_k["chosen"]]["rmse_m"].to_numpy() == pytest.approx(table["rmse_m"].to_numpy())
    assert by_k[by_k["k"] == 1]["rmse_m"].to_numpy() == pytest.approx(table["nearest_rmse_m"].to_numpy())
    assert set(pd.read_csv(tmp_path / "features.csv")["environment"]) == {"hall", f"'{HOSTILE}"}


def test_test_labels_choose_nothing(study, rooms, tmp_path):
    split = split_survey(rooms, small().split.as_in_papers())
    np.savez(tmp_path / "split.npz", train=split.available, test=split.test)
    moved = rooms.position.copy()
    moved[split.test] = moved[split.test][:, ::-1] + 0.06
    first, second = (
        study("features", survey, split=str(tmp_path / "split.npz"))
        for survey in (rooms, replace(rooms, position=moved))
    )
    choices = ["chosen", "k", "validation_rmse_m"]
    pd.testing.assert_frame_equal(first[choices], second[choices])
    assert (first["rmse_m"] != second["rmse_m"]).all()


def test_classifiers_are_compared_on_the_same_test_samples(rooms, tmp_path):
    bench = Bench("environments", rooms, small(), Remembering())
    table, counts = environments.compare(bench)
    chosen = table[table["chosen"]].set_index("classifier")
    assert len(table) == 21 and list(chosen.index) == ["kNN", "tree", "SVM"]
    assert (chosen["validation_accuracy"] == table.groupby("classifier", sort=False)["validation_accuracy"].max()).all()
    assert counts.sum() == len(bench.data.split.test)
    assert counts.trace() / counts.sum() == pytest.approx(chosen["accuracy"]["kNN"])
    with style():
        environments.draw(bench, figure := Figure(), table, counts, rooms.position, bench.data.environment)
        figure.savefig(tmp_path / "figure.png")
    assert HOSTILE in [text.get_text() for text in figure.axes[1].get_yticklabels()]


@pytest.mark.slow
def test_environments_with_umap(study, rooms):
    assert study("environments", rooms)["accuracy"].max() > 0.6


@pytest.mark.parametrize(
    ("name", "change", "settings", "cause"),
    [
        ("stability", lambda csi: np.abs(csi), {}, "complex channels"),
        ("antennas", lambda csi: np.abs(csi), {}, "complex channels"),
        ("antennas", lambda csi: csi[:, :, :1], {}, "two or more antennas"),
        ("features", lambda csi: csi[..., :1], {}, "frequency axis"),
        ("stability", lambda csi: csi, {}, "within 1 mm"),
        ("environments", lambda csi: csi, {}, "two or more environments"),
        ("augmentation", lambda csi: csi, {"split": "none"}, "a test set"),
        ("mixing", lambda csi: csi, {"slope_ensemble": {"members": [{}]}}, "two or more members"),
        ("nothing", lambda csi: csi, {}, ", ".join(STUDIES)),
    ],
)
def test_an_unsuitable_survey_is_refused_and_leaves_nothing(track, tmp_path, name, change, settings, cause):
    survey = Survey(change(track.channels()), np.mgrid[:20, :20].reshape(2, -1).T)
    with pytest.raises(CsilocError, match=cause):
        run_study(name, survey, small(**settings), LocalRunner(), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("shape", "counts"), [((1, 16), [2, 4, 8, 16]), ((3, 3), [3, 6, 9]), ((6, 1), [2, 4, 6]), ((1, 2), [1, 2])]
)
def test_antenna_counts(shape, counts):
    assert [arrays * antennas for arrays, antennas in subsets(*shape)] == counts


def test_first_antennas_ignores_the_others_and_passes_augmentation_on(track):
    channels, grid = track.channels(), np.linspace(-0.5, 0.5, 32)
    for augmented in (None, 0):
        part = FirstAntennas(Slopes(grid), 1, 2, augmented).transform(channels)
        np.testing.assert_array_equal(part, Slopes(grid, augmented=augmented).transform(channels[:, :, :2]))


@pytest.mark.parametrize("classes", [2, 4])
def test_stored_classifiers_agree_with_scikit_learn(tmp_path, classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=500)
    values = (rng.normal(size=(500, 5)) + np.eye(5)[labels]).astype(np.float32)
    for estimator, reference in (
        (DecisionTree(), DecisionTreeClassifier(random_state=0)),
        (SVM(), SVC(C=10, gamma=0.2)),
    ):
        storage.save(estimator.fit([values[:300]], np.eye(classes)[labels[:300]]), tmp_path, "estimator")
        loaded = storage.load(type(estimator), tmp_path, "estimator")
        scaled = loaded.projection_.transform([values])
        expected = reference.fit(scaled[:300], labels[:300]).predict(scaled[300:])
        np.testing.assert_array_equal(loaded.predict([values[300:]]).estimate.argmax(1), expected)


@pytest.mark.parametrize("subcarriers", [1, 21])
def test_a_stored_cnn_predicts_in_numpy_what_it_learned_in_torch(tmp_path, subcarriers):
    position = np.random.default_rng(0).random((300, 2))
    channels = np.exp(1j * position[:, None, :, None] * np.linspace(1, 3, subcarriers))
    blocks = [RealImaginary().transform(channels)]
    spec = MemberSpec("cnn", Task(), (), CNN(1, 32, 5e-3, 20, (64,), antennas=2))
    with limited_threads(1, [spec]):
        storage.save(spec.estimator.fit(blocks, position), tmp_path, "estimator")
    loaded = storage.load(CNN, tmp_path, "estimator")
    error = distance(loaded.predict(blocks).estimate, position).mean()
    assert error < 0.05
    assert error == pytest.approx(spec.estimator.curves["train_error_m"][-1], abs=0.01)
