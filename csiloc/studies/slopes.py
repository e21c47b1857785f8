"""Do the slopes of the fitted line locate better than its points?"""

import pandas as pd
from matplotlib.figure import Figure

from csiloc.reporting.metrics import summarize
from csiloc.settings import SplitSettings
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import panels


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    bench.need(bench.survey.shape[3] > 1, "a frequency axis, and the survey has one subcarrier")
    split, rows = bench.settings.split, []
    for number in range(split.folds):
        held = SplitSettings(kind="kfold", folds=split.folds, fold=number, seed=split.seed)
        fold = Bench(bench.study, bench.survey, bench.settings.model_copy(update={"split": held}), bench.runner)
        networks = {"NDR": fold.first_network(differences=False), "slopes": fold.first_network(differences=True)}
        for name, members in fold.fit(networks).items():
            rows.append({"features": name, "fold": number + 1, **summarize(fold.errors(members))})
    bench.remarks += [remark.replace(f"fold {split.folds} of", "each of") for remark in fold.remarks]
    table = pd.DataFrame(rows).sort_values(["features", "fold"], ignore_index=True)

    (axes,) = panels(figure, 1)
    for shift, (name, own) in zip((-0.2, 0.2), table.groupby("features"), strict=True):
        errors = 100 * own["mean_error_m"]
        axes.bar(own["fold"] + shift, errors, 0.4, label=f"{name}: {errors.mean():.3g} cm on average")
    axes.set(xlabel="Fold", ylabel="Mean error (cm)")
    axes.locator_params("x", integer=True)
    axes.margins(y=0.2)
    axes.legend(ncols=2, loc="upper center")
    return table
