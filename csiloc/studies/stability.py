"""Which component of the channel stays the same when a measurement is repeated?"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from csiloc.features.slopes import scatter_width
from csiloc.layout import Layout
from csiloc.places import REPEAT_DISTANCE, repeats_of
from csiloc.recipes import papers
from csiloc.reporting.figures import COLOURS, INK
from csiloc.selection import units
from csiloc.selection.subsampling import subsample
from csiloc.studies.bench import Bench
from csiloc.studies.drawing import panels
from csiloc.survey import Survey

REPEATS, MOST_POSITIONS = 4, 200
DRAWN: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "real": np.real,
    "imaginary": np.imag,
    "magnitude": np.abs,
    "phase": np.angle,
}


def run(bench: Bench, figure: Figure) -> pd.DataFrame:
    survey = bench.survey
    bench.need(survey.is_complex, "complex channels, and the survey has magnitudes only")
    bench.need(survey.shape[3] > 1, "a frequency axis, and the survey has one subcarrier")
    repeats = repeated_rows(survey)
    bench.need(repeats.size, "two samples, heard by every array, within 1 mm of each other")
    layout = Layout.of(survey)
    channels = layout.measurements(survey.select(repeats.ravel()), slice(None)).channels
    bench.need(np.isfinite(channels).all(), "channels without NaN or infinity")
    # From here on: (positions, repeats, antennas, subcarriers).
    channels = channels.reshape(*repeats.shape, -1, channels.shape[-1])
    slopes = papers.slopes(bench.settings, layout)
    line = slopes.polynomial.line(np.abs(channels))
    components = {name: part(channels) for name, part in DRAWN.items()} | {
        "phase": np.exp(1j * np.angle(channels)),  # On the circle, where -pi lies beside pi.
        "fitted line": line,
        "slopes": slopes.clone(differences=True).extract(channels),
    }
    table = pd.DataFrame(
        {"component": list(components), "unstable_share": [unstable_share(values) for values in components.values()]}
    ).assign(positions=len(repeats), repeats=repeats.shape[1])
    antenna = np.abs(channels[0]).mean((0, 2)).argmax()
    _draw(
        figure, table, np.flatnonzero(layout.usable), channels[0, :, antenna], line[0, 0, antenna], bench.settings.seed
    )
    bench.remarks.append(
        f"Curves: {repeats.shape[1]} repeats at one position, on its strongest antenna. "
        f"Bars: all antennas, at {len(repeats)} position{'s' * (len(repeats) > 1)}."
    )
    return table


def repeated_rows(survey: Survey) -> np.ndarray:
    """(positions, repeats) rows of distinct recordings, each within 1 mm of its position's first."""
    from scipy.spatial import KDTree

    position, found = survey.labels(), []
    usable = np.zeros(len(survey), bool)
    usable[np.unique(survey.ids, return_index=True)[1]] = True
    if survey.valid is not None:
        usable &= survey.valid.all(1)
    for everything in units.by_environment(survey):
        if (rows := everything[usable[everything]]).size:
            anchors = rows[np.unique(repeats_of(position[rows]), return_index=True)[1]]
            near = KDTree(position[rows]).query(position[anchors], REPEATS, distance_upper_bound=REPEAT_DISTANCE)
            found.append(np.append(rows, -1)[near[1]])
    table = np.concatenate(found) if found else np.empty((0, REPEATS), int)
    counts = (table >= 0).sum(1)
    most = max(counts.max(initial=0), 2)
    table = table[counts >= most, :most]
    return np.asarray(table[subsample(len(table), MOST_POSITIONS)])


def unstable_share(values: np.ndarray) -> float:
    """The variance between repeats over all the variance, averaged over live antennas: 0 is stable, 1 is noise."""
    values = values.astype(np.result_type(values, float))
    between, total = values.var(1, ddof=1).mean((0, 2)), values.var((0, 1, 3), ddof=1)
    return float((between[total > 0] / total[total > 0]).mean()) if total.any() else np.nan


def _draw(
    figure: Figure, table: pd.DataFrame, subcarrier: np.ndarray, repeats: np.ndarray, line: np.ndarray, seed: int
) -> None:
    real, imaginary, example, magnitude, phase, bars = panels(figure, 6, 3, (3.3, 2.5))
    for axes, (name, part) in zip((real, imaginary, magnitude, phase), DRAWN.items(), strict=True):
        axes.plot(subcarrier, part(repeats).T, linewidth=0.9)
        axes.set(title=name.capitalize(), xlabel="Subcarrier")
    spectrum = np.abs(repeats[0])
    augmented = np.random.default_rng(seed).normal(line, scatter_width(spectrum, line))
    example.plot(subcarrier, augmented, ".", color=COLOURS[1], markersize=3, label="augmented")
    example.plot(subcarrier, spectrum, ".", color=COLOURS[0], markersize=3, label="sample")
    example.plot(subcarrier, line, color=INK, linewidth=1.2, label="fitted line")
    example.set(title="Fit and augmentation", xlabel="Subcarrier")
    example.legend(fontsize=8)
    shares = 100 * table["unstable_share"].fillna(0)
    bars.bar_label(bars.barh(table["component"], shares), fmt="{:.3g}", padding=2, fontsize=8)
    bars.set(title="Variance between repeats", xlabel="% of all variance")
    bars.margins(x=0.25)
    bars.invert_yaxis()
