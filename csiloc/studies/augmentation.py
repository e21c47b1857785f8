"""Does augmented data lower one network's error?"""

import pandas as pd
from matplotlib.figure import Figure

from csiloc.reporting.metrics import summarize
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import panels

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    fitted = bench.fit({share: bench.first_network(share) for share in SHARES})
    table = pd.DataFrame([{"augmented_share": share, **summarize(bench.errors(fitted[share]))} for share in SHARES])

    (axes,) = panels(figure, 1)
    for name in ("mean", "median"):
        axes.plot(100 * table["augmented_share"], 100 * table[f"{name}_error_m"], "o-", label=name)
    axes.set(xlabel="Augmented samples (% of the training samples)", ylabel="Test error (cm)")
    axes.set_ylim(0, 110 * table[["mean_error_m", "median_error_m"]].to_numpy().max() or None)
    axes.legend()
    return table
