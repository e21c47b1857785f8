"""How much do more antennas help the ensemble, NDR, and a CNN on real and imaginary parts?"""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from csiloc.features.antennas import FirstAntennas, RealImaginary
from csiloc.recipes.members import MemberSpec
from csiloc.reporting.figures import plain_ticks
from csiloc.reporting.metrics import summarize
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import panels
from csiloc.studies.learners.cnn import CNN


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    _, arrays, antennas, _ = bench.survey.shape
    bench.need(arrays * antennas > 1, "two or more antennas, and the survey has one")
    bench.need(bench.survey.is_complex, "complex channels for the CNN, and the survey has magnitudes only")
    ensemble = bench.networks(bench.settings.slope_ensemble.members)
    ndr = bench.first_network(differences=False)
    groups = {}
    for part in subsets(arrays, antennas):
        count = part[0] * part[1]
        for method, specs in {"ensemble": ensemble, "NDR": ndr, "CNN": [_cnn(spec, count) for spec in ndr]}.items():
            groups[count, method] = specs if part == (arrays, antennas) else [_on(spec, *part) for spec in specs]
    table = pd.DataFrame(
        {"antennas": count, "method": method, **summarize(bench.errors(members))}
        for (count, method), members in bench.fit(groups).items()
    )

    (axes,) = panels(figure, 1)
    for name, own in table.groupby("method", sort=False):
        axes.plot(own["antennas"], 100 * own["mean_error_m"], "o-", label=name)
    counts = table["antennas"].unique()
    axes.set(xscale="log", yscale="log", xlabel="Antennas", ylabel="Mean test error (cm)")
    plain_ticks(axes.yaxis)
    axes.set_xticks(counts, map(str, counts))
    axes.set_xticks([], minor=True)
    axes.legend()
    return table


def subsets(arrays: int, antennas: int) -> list[tuple[int, int]]:
    """(arrays, antennas) that double up to the whole. Every array is kept, unless each has one antenna."""
    whole = antennas if antennas > 1 else arrays
    counts = sorted({*(2**power for power in range(whole.bit_length())), whole})
    parts = [(arrays, count) if antennas > 1 else (count, 1) for count in counts]
    return parts[1:] if parts[0] == (1, 1) and len(parts) > 2 else parts


def _cnn(spec: MemberSpec, antennas: int) -> MemberSpec:
    """A CNN with this MLP's dense layers and training schedule."""
    return replace(
        spec, name="cnn", features=(RealImaginary(),), estimator=CNN(antennas=antennas, **spec.estimator.get_params())
    )


def _on(spec: MemberSpec, arrays: int, antennas: int) -> MemberSpec:
    # The survey itself stays whole, so that every count is scored on the same split.
    features = tuple(FirstAntennas(feature, arrays, antennas) for feature in spec.features)
    return replace(spec, name=f"{spec.name} on {arrays * antennas} antennas", features=features)
