"""How does each way of mixing the members fare as the ensemble grows?"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from csiloc.ensemble.combiner import stacked
from csiloc.ensemble.mixing import RULES, best_pick
from csiloc.estimators.base import distance
from csiloc.reporting.figures import COLOURS, INK
from csiloc.reporting.metrics import summarize
from csiloc.selection.dataset import locating
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import panels

BOUND, NEWEST = "best-pick", "newest member alone"
LOOKS: dict[str, dict[str, Any]] = {
    BOUND: {"color": INK, "linestyle": "--", "label": "best-pick (a bound: it needs the truth)"},
    NEWEST: {"color": COLOURS[3], "linestyle": "", "marker": "x"},
}


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    members = bench.settings.slope_ensemble.members
    bench.need(len(members) > 1, "two or more members in slope_ensemble.members")
    specs = bench.networks(members)
    by_site = bench.fit({site: [spec for spec in specs if spec.task == locating(site)] for site in bench.sites})
    errors, chosen = defaultdict(list), set()
    for site, fitted in by_site.items():
        fitted.sort(key=lambda member: member.metrics["mean_error_m"])
        predictions, true = [bench.predict(member) for member in fitted], bench.truth(locating(site))
        for size in range(1, len(fitted) + 1):
            estimates = {rule: bench.mixer(fitted[:size], rule).combine(predictions[:size]).estimate for rule in RULES}
            bounds = {BOUND: best_pick(stacked(predictions[:size]), true), NEWEST: predictions[size - 1].estimate}
            for rule, estimate in (*estimates.items(), *bounds.items()):
                errors[size, rule].append(distance(estimate, true))
            chosen.add((size, bench.mixer(fitted[:size], None).rule))
    table = pd.DataFrame(
        {"members": size, "rule": rule, "chosen": (size, rule) in chosen, **summarize(np.concatenate(values))}
        for (size, rule), values in errors.items()
    )
    bench.remarks.append("Members join in the order of their validation error, which also gives the weights.")

    (axes,) = panels(figure, 1, size=(8.4, 3.4))
    for name, own in table.groupby("rule", sort=False):
        look: dict[str, Any] = {"marker": "o", "label": name} | LOOKS.get(str(name), {})
        axes.plot(own["members"], 100 * own["mean_error_m"], **look)
    axes.set(xlabel="Members", ylabel="Mean test error (cm)")
    axes.locator_params("x", integer=True)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return table
