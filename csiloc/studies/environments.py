"""Which classifier of the environment does best, and how quickly?"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from time import thread_time
from timeit import Timer

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from csiloc.errors import require
from csiloc.estimators.projection import Projection
from csiloc.features.base import Feature
from csiloc.inference.member import Member
from csiloc.recipes.papers import CLASSIFIER_COMPONENTS
from csiloc.reporting.figures import COLOURS, INK, MOST_POINTS, confusion
from csiloc.selection.dataset import ENVIRONMENT
from csiloc.selection.folds import CrossValidation
from csiloc.selection.subsampling import subsample
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import MOST_PANELS, label, panels
from csiloc.studies.learners.classifiers import SVM, DecisionTree
from csiloc.survey import block_rows

TIMED_SAMPLES, TIMED_ALONE = 1000, 20
OTHERS = {"tree": DecisionTree(CLASSIFIER_COMPONENTS), "SVM": SVM(CLASSIFIER_COMPONENTS)}


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    bench.need(len(bench.survey.environments) > 1, "two or more environments")
    bench.need(bench.survey.csi is not None, "channels, and the survey has signal strengths only")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportWarning)
        umap = require("umap", "umap")
    table, counts = compare(bench)
    rows, hybrid = _hybrid(bench, bench.matchers(ENVIRONMENT)["RSS+CTF+FCF"].features)
    mapper = umap.UMAP(
        min(15, len(rows) - 1), init="random", random_state=bench.settings.seed, n_jobs=1, compatibility_layout=True
    )
    draw(bench, figure, table, counts, mapper.fit_transform(hybrid), bench.data.environment[rows])
    return table


def compare(bench: Bench) -> tuple[pd.DataFrame, np.ndarray]:
    """Each classifier on each combination, and the confusion matrix of the kNN that validation chose."""
    routers = bench.matchers(ENVIRONMENT)
    specs = {"kNN": list(routers.values())} | {
        kind: [
            replace(
                spec,
                name=f"{kind.lower()} {name}",
                estimator=estimator,
                validation=CrossValidation(folds=1),
                neighbours=(),
            )
            for name, spec in routers.items()
        ]
        for kind, estimator in OTHERS.items()
    }
    test = bench.test_rows(ENVIRONMENT)
    timed = test[subsample(len(test), min(TIMED_SAMPLES, block_rows(bench.survey.shape)))]
    channels = bench.data.layout.measurements(bench.survey.select(timed), slice(None)).channels
    true, rows = bench.data.environment[test], []
    for kind, members in bench.fit(specs).items():
        best = min(members, key=lambda fitted: fitted.score)
        for name, fitted in zip(routers, members, strict=True):
            named = bench.predict(fitted).estimate.argmax(1)
            rows.append(
                {
                    "classifier": kind,
                    "features": name,
                    "chosen": fitted is best,
                    "validation_accuracy": fitted.metrics["environment_accuracy"],
                    "accuracy": (named == true).mean(),
                    **microseconds(fitted.member, channels),
                }
            )
            if fitted is best and kind == "kNN":
                counts = confusion(true, named, range(len(bench.data.sites)))
    return pd.DataFrame(rows), counts


def microseconds(member: Member, channels: np.ndarray) -> dict[str, float]:
    """One core's time for a sample, with the channels in memory.

    classifier_us: in a batch, from features to the name. It includes scaling and projection.
    batch_us: in a batch, from raw channels.
    single_us: one raw sample at a time.
    """

    def features(block: np.ndarray) -> list[np.ndarray]:
        return [feature.transform(block) for feature in member.features]

    def best_time(work: Callable[[], object], samples: int) -> float:
        # This thread's own clock ignores other programs, and the best of three ignores the warm-up.
        return 1e6 * min(Timer(work, timer=thread_time).repeat(3, 1)) / samples

    predict, ready, few = member.estimator.predict, features(channels), channels[:TIMED_ALONE]
    with threadpool_limits(1):
        return {
            "classifier_us": best_time(lambda: predict(ready), len(channels)),
            "batch_us": best_time(lambda: predict(features(channels)), len(channels)),
            "single_us": best_time(lambda: [predict(features(sample[None])) for sample in few], len(few)),
        }


def _hybrid(bench: Bench, features: tuple[Feature, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Training rows, one for each position so that repeats do not form islands, and their scaled features."""
    data = bench.data
    rows = data.split.available
    places = np.column_stack([data.environment[rows], data.position[rows].round(3)])
    rows = np.sort(rows[np.unique(places, axis=0, return_index=True)[1]])
    rows = rows[subsample(len(rows), MOST_POINTS)]
    blocks = data.blocks(features, rows)
    return rows, Projection(CLASSIFIER_COMPONENTS).fit(blocks).transform(blocks)


def draw(
    bench: Bench, figure: Figure, table: pd.DataFrame, counts: np.ndarray, points: np.ndarray, environment: np.ndarray
) -> None:
    accuracy, matrix, times, embedding = panels(figure, 4, size=(4.9, 3.3))
    chosen, names = table[table["chosen"]], [label(name) for name in bench.data.sites]
    for number, (kind, own) in enumerate(table.groupby("classifier", sort=False)):
        accuracy.plot(100 * own["accuracy"], own["features"], "os^"[number], markersize=6, label=kind)
    accuracy.set(title="Environment named rightly", xlabel="% of test samples")
    accuracy.invert_yaxis()
    accuracy.legend(loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0)

    kinds = chosen["classifier"] + "\n" + chosen["features"]
    times.barh(kinds, chosen["batch_us"], color="#c5cad3", label="from raw channels")
    times.barh(kinds, chosen["classifier_us"], 0.45, label="classifier alone")
    times.set(title="Time in a batch, on one core", xlabel="Microseconds per sample")
    times.invert_yaxis()
    times.margins(y=0.3)
    times.legend(ncols=2, loc="lower center", fontsize=8)

    _draw_matrix(matrix, counts, names)
    matrix.set_title(f"kNN on {chosen['features'].iloc[0]} (% of each row)")
    for number in range(len(names)):
        embedding.plot(*points[environment == number].T, "os^v"[number // len(COLOURS) % 4], markersize=2.5)
    embedding.set(title="UMAP of RSS+CTF+FCF", xticks=[], yticks=[])
    if len(names) <= MOST_PANELS:
        embedding.legend(embedding.lines, names, fontsize=8, markerscale=2, loc="center left", bbox_to_anchor=(1, 0.5))
    bench.remarks.append("Times and the matrix are for the features that each classifier's validation chose.")


def _draw_matrix(axes: Axes, counts: np.ndarray, names: list[str]) -> None:
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    axes.set(xlabel="Named", ylabel="True")
    axes.grid(False)
    if len(names) <= MOST_PANELS:
        axes.set_xticks(range(len(names)), names, rotation=20, ha="right", fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        for (row, column), share in np.ndenumerate(shares):
            axes.text(column, row, f"{share:.1f}", ha="center", va="center", color="white" if share > 60 else INK)
