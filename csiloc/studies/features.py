"""Which of the seven combinations of RSS, CTF and FCF locates best in each environment?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from csiloc.estimators.base import distance
from csiloc.recipes.members import Fitted
from csiloc.reporting.figures import COLOURS, INK
from csiloc.reporting.metrics import summarize
from csiloc.selection.dataset import locating
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import site_panels


def candidates(bench: Bench) -> tuple[dict[tuple[str, str], Fitted], list[Fitted]]:
    """The cascade's second stage, by environment and combination, and those of them that the cascade keeps."""
    specs = {(site, name): [spec] for site in bench.sites for name, spec in bench.matchers(locating(site)).items()}
    fitted = {key: members[0] for key, members in bench.fit(specs).items()}
    by_site = ([member for member in fitted.values() if member.spec.task == locating(site)] for site in bench.sites)
    return fitted, [min(members, key=lambda member: member.score) for members in by_site]


def rmse(estimate: np.ndarray, true: np.ndarray) -> float:
    return summarize(distance(estimate, true))["rmse_m"]


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    fitted, kept = candidates(bench)
    rows = []
    for (site, name), member in fitted.items():
        prediction, true = bench.predict(member), bench.truth(locating(site))
        rows.append(
            {
                "environment": site,
                "features": name,
                "chosen": member in kept,
                "k": member.member.estimator.get_params()["k"],
                "validation_rmse_m": member.metrics["rmse_m"],
                "rmse_m": rmse(prediction.estimate, true),
                "nearest_rmse_m": rmse(prediction.top(1).estimate, true),
            }
        )
    table = pd.DataFrame(rows)
    baseline = table[table["features"] == "RSS"].set_index("environment").loc[table["environment"]]
    for prefix in ("", "nearest_"):
        rss = baseline[f"{prefix}rmse_m"].replace(0, np.nan).to_numpy()
        table[f"{prefix}alpha"] = 100 * (rss - table[f"{prefix}rmse_m"]) / rss
    bench.remarks.append("Bars: k chosen on validation data, as is the blue combination. Crosses: k = 1.")

    for site, axes in site_panels(figure, bench.sites, bench.remarks).items():
        own = table[table["environment"] == site]
        colours = np.where(own["chosen"], COLOURS[0], "#c5cad3")
        axes.barh(own["features"], 100 * own["rmse_m"], color=colours)
        axes.plot(100 * own["nearest_rmse_m"], own["features"], "x", color=INK)
        axes.set_xlabel("Test RMSE (cm)")
        if np.isfinite(alpha := own["alpha"][own["chosen"]].iloc[0]):
            axes.set_title(f"{axes.get_title()}  (alpha {alpha:.0f}%)")
        axes.invert_yaxis()
        axes.grid(False, axis="y")
    return table
