"""How does the error change with the number of neighbours?"""

from copy import copy

import pandas as pd
from matplotlib.figure import Figure

from csiloc.selection.dataset import locating
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import site_panels
from csiloc.studies.features import candidates, rmse

MOST_NEIGHBOURS = 60


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    rows = []
    for (site, name), member in candidates(bench)[0].items():
        estimator, true = member.member.estimator, bench.truth(locating(site))
        blocks = bench.data.blocks(member.spec.features, bench.test_rows(locating(site)))
        vars(wide := copy(estimator))["k"] = MOST_NEIGHBOURS
        prediction = wide.predict(blocks)
        rows += [
            {
                "environment": site,
                "features": name,
                "k": k,
                "chosen": k == estimator.get_params()["k"],
                "rmse_m": rmse(prediction.top(k).estimate, true),
                "unweighted_rmse_m": rmse(prediction.points[:, :k].mean(1), true),
            }
            for k in range(1, prediction.points.shape[1] + 1)
        ]
    table = pd.DataFrame(rows)
    bench.remarks.append(
        "Neighbours are weighted by inverse squared distance. A dot marks the k that validation chose."
    )

    for site, axes in site_panels(figure, bench.sites, bench.remarks).items():
        for combination, own in table[table["environment"] == site].groupby("features", sort=False):
            axes.plot(own["k"], 100 * own["rmse_m"], "o-", markevery=own["chosen"].tolist(), label=combination)
        axes.set(xlabel="k", ylabel="Test RMSE (cm)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.set_figwidth(figure.get_figwidth() + 1.3)
    return table
