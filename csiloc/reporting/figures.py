"""The look that all figures share, and the report's charts."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from csiloc.reporting.tables import LengthUnit
from csiloc.selection.subsampling import subsample

INK, MUTED = "#1c2430", "#667085"
COLOURS = ("#1d5fd1", "#e07b22", "#2a9d78", "#8a93a3", "#c2417a", "#7a55c7", "#b39200", "#30343c")
ERROR_COLOURS = "plasma_r"
MOST_POINTS = 1500
SMALLEST_ERROR = 0.01
"""In the unit that is shown. A logarithmic scale has no zero."""
WIDTH = 4.4
"""Inches. A wider chart's labels could not be read on a phone."""

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names come from users' files.
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c5cad3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#eaecf0",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "svg.hashsalt": "csiloc",
}


@contextmanager
def style() -> Iterator[None]:
    """Draw and save figures inside this. It sets aside the user's own matplotlibrc, which may ask for LaTeX."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def plain_ticks(axis: Any) -> None:
    """Label a logarithmic axis 0.1, 1, 10: its default labels are mathtext."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=range(1, 10) if high < 5 * low else (1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def _chart(width: float, height: float, left: float = 0.7, right: float = 0.15) -> tuple[Figure, Axes]:
    # Fixed margins, in inches: an automatic layout draws every figure twice.
    figure = Figure((width, height))
    return figure, figure.add_axes((left / width, 0.5 / height, 1 - (left + right) / width, 1 - 0.62 / height))


def error_cdf(errors: Mapping[str, np.ndarray], unit: LengthUnit) -> Figure:
    """The share of samples within each error, for each method. The first is drawn boldest."""
    figure, axes = _chart(WIDTH, 3.0)
    levels = np.linspace(0, 1, 301)
    curves = [np.quantile(unit.per_metre * values, levels).clip(SMALLEST_ERROR) for values in errors.values()]
    for number, curve in enumerate(curves):
        axes.plot(curve, 100 * levels, linewidth=1.4 if number else 2.4, zorder=9 - number)
    axes.set(xscale="log", xlabel=f"Error ({unit.symbol})", ylabel="Samples within it (%)", ylim=(0, 101))
    axes.set_xlim(0.7 * min(curve[3] for curve in curves), 1.3 * max(curve[-1] for curve in curves))
    plain_ticks(axes.xaxis)
    return figure


def kept_errors(errors: np.ndarray, uncertainty: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """The mean error that is left once each share in `rejected` is dropped, the most uncertain samples first."""
    means = np.cumsum(errors[np.argsort(uncertainty, kind="stable")]) / np.arange(1, len(errors) + 1)
    return np.asarray(means[np.ceil((1 - rejected) * len(errors)).astype(int).clip(1) - 1])


def rejection(errors: np.ndarray, uncertainty: np.ndarray, unit: LengthUnit | None) -> Figure:
    """Mean error against the share rejected: by uncertainty, and by the error itself, which is the bound.

    Without a unit, the errors are wrong zones.
    """
    scale = unit.per_metre if unit else 100
    label = f"Mean error of the rest ({unit.symbol})" if unit else "Wrong zones among the rest (%)"
    figure, axes = _chart(WIDTH, 3.0)
    rejected = np.linspace(0, 0.5, 101)
    axes.plot(100 * rejected, scale * kept_errors(errors, uncertainty, rejected), linewidth=2.4, zorder=3)
    axes.plot(100 * rejected, scale * kept_errors(errors, errors, rejected), "--", color=COLOURS[3])
    axes.set(xlabel="Samples rejected (%)", ylabel=label, xlim=(0, 50), ylim=(0, None))
    return figure


def error_range(errors: np.ndarray, unit: LengthUnit) -> tuple[float, float]:
    """The ends of a colour scale, in that unit, for maps that are to be compared."""
    low, high = np.quantile(unit.per_metre * errors, (0.05, 0.995)).clip(SMALLEST_ERROR)
    return float(low), float(max(high, 4 * low))


def _floor(surveyed: np.ndarray, right: float) -> tuple[Figure, Axes]:
    """Axes in metres, with the surveyed positions in grey."""
    width, height = np.ptp(surveyed[:, :2], axis=0) + 1e-9
    figure, axes = _chart(WIDTH, 0.7 + float(np.clip(3 * height / width, 1.5, 3.2)), left=0.65, right=right)
    axes.plot(*surveyed[subsample(len(surveyed), 6000), :2].T, ".", color="#cfd4dc", markersize=4, rasterized=True)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.locator_params(nbins=5)
    # Map coordinates are shown from a round offset, or they would not fit the margins.
    axes.ticklabel_format(scilimits=(-3, 4))
    axes.grid(False)
    return figure, axes


def error_map(
    surveyed: np.ndarray, places: np.ndarray, errors: np.ndarray, scale: tuple[float, float], unit: LengthUnit
) -> Figure:
    """Each scored place, coloured by its error, over the positions that were learned from."""
    figure, axes = _floor(surveyed, right=0.8)
    order = np.argsort(errors)
    dots = axes.scatter(
        places[order, 0],
        places[order, 1],
        c=(unit.per_metre * errors[order]).clip(*scale),
        s=np.clip(5000 / len(np.unique(places[:, :2].round(2), axis=0)), 7, 70),
        norm=LogNorm(*scale),
        cmap=ERROR_COLOURS,
        linewidths=0,
        zorder=3,
        rasterized=True,
    )
    bar = figure.colorbar(dots, cax=axes.inset_axes((1.03, 0, 0.03, 1)), label=f"Error ({unit.symbol})")
    bar.ax.spines["outline"].set_visible(False)
    plain_ticks(bar.ax.yaxis)
    return figure


def walk(surveyed: np.ndarray, true: np.ndarray, single: np.ndarray, live: np.ndarray, smoothed: np.ndarray) -> Figure:
    """A walk's true path from its start, with each sample's own position and the two tracks."""
    figure, axes = _floor(surveyed, right=0.15)
    axes.plot(
        *single[subsample(len(single), MOST_POINTS), :2].T,
        ".",
        color=COLOURS[1],
        markersize=3,
        alpha=0.6,
        rasterized=True,
    )
    axes.plot(*true[:, :2].T, "o-", color=INK, linewidth=2.6, markersize=7, markevery=[0])
    for track, colour in ((live, COLOURS[0]), (smoothed, COLOURS[2])):
        axes.plot(*track[:, :2].T, color=colour, linewidth=1.1)
    return figure


def confusion_picture(counts: np.ndarray) -> Figure:
    """For more classes than a table can hold: the share of each true class that went to each predicted one."""
    figure, axes = _chart(WIDTH, 3.5, right=0.8)
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(1)
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    axes.set(xlabel="Predicted (numbered in order of name)", ylabel="True")
    axes.locator_params(integer=True)
    axes.grid(False)
    figure.colorbar(picture, cax=axes.inset_axes((1.03, 0, 0.03, 1)), label="Samples (%)")
    return figure


def confusion(true: np.ndarray, predicted: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """(true, predicted) counts. `names` is sorted, and holds every value of both."""
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (np.searchsorted(names, true), np.searchsorted(names, predicted)), 1)
    return counts
