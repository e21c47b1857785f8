"""A picture of a survey: where it was measured, and what its measurements look like."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from csiloc.errors import CsilocError
from csiloc.files import PLOT, PLOT_METADATA, check_output, replacing
from csiloc.layout import probe, usable_subcarriers
from csiloc.reporting.figures import COLOURS, style
from csiloc.survey import Survey

MOST_POSITIONS, MOST_SPECTRA, MOST_NAMES = 20_000, 8, 16


def plot_survey(survey: Survey, path: Path | str) -> None:
    """Save the positions or zones beside a few spectra or the signal strengths, as PNG, SVG or PDF."""
    path = Path(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CsilocError(f"{path} must end in .png, .svg or .pdf.")
    check_output(path, PLOT)
    with style(), replacing(path) as draft:
        figure = Figure((10, 4), layout="constrained")
        labels, measurements = figure.subplots(1, 2)
        if survey.position is not None:
            _positions(figure, labels, survey, survey.position)
        elif survey.zone is not None:
            _zones(labels, survey.zone)
        else:
            labels.set(title="No positions", xticks=[], yticks=[])
        (_levels if survey.csi is None else _spectra)(measurements, survey)
        if survey.simulated:
            figure.suptitle("Simulated data")
        figure.savefig(draft, dpi=130, metadata=PLOT_METADATA)


def _positions(figure: Figure, axes: Axes, survey: Survey, position: np.ndarray) -> None:
    shown = slice(None, None, len(survey) // MOST_POSITIONS + 1)
    x, y = position[shown, :2].T
    column = survey.zone if survey.environment is None else survey.environment
    names = [] if column is None else np.unique(column).tolist()
    if column is None or len(names) > MOST_NAMES:
        axes.scatter(x, y, s=6, rasterized=True)
    else:
        # Floors lie over one another, so each has smaller dots than the one before.
        sizes = np.linspace(6 if column is survey.environment else 30, 4, len(names))
        colours = COLOURS if len(names) <= len(COLOURS) else colormaps["tab20"](range(len(names)))
        dots = [
            axes.scatter(x[column[shown] == name], y[column[shown] == name], s=size, color=colour, rasterized=True)
            for name, size, colour in zip(names, sizes, colours, strict=False)
        ]
        figure.legend(dots, names, loc="outside lower left", ncols=4 if max(map(len, names)) > 8 else 8)
    axes.set(title="Positions", xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.locator_params("x", nbins=5)
    axes.ticklabel_format(useOffset=False, style="plain")


def _zones(axes: Axes, zone: np.ndarray) -> None:
    names, counts = np.unique(zone, return_counts=True)
    smallest = np.sort(np.argsort(counts, kind="stable")[:MOST_NAMES])[::-1]
    axes.barh([name[:30] for name in names[smallest].tolist()], counts[smallest])
    axes.set(title="Zones" if len(names) <= MOST_NAMES else f"The smallest of {len(names)} zones", xlabel="samples")


def _levels(axes: Axes, survey: Survey) -> None:
    levels = survey.levels()
    values = levels[np.isfinite(levels)]
    # Bins of whole decibels, in which most readings come.
    low, high = (np.floor(values.min()), np.ceil(values.max())) if values.size else (-100, 0)
    width = max(np.ceil((high - low) / 120), 1)
    axes.hist(values, np.arange(low - 0.5, high + width, width).tolist())
    axes.set(title=f"Signal strengths of {survey.shape[1]:,} access points", xlabel="dBm", ylabel="readings")


def _spectra(axes: Axes, survey: Survey) -> None:
    some = probe(survey)
    spectra = some[:, 0].reshape(-1, some.shape[-1])
    spectra = spectra[np.unique(np.linspace(0, len(spectra) - 1, MOST_SPECTRA).astype(int))]
    magnitude = np.where(usable_subcarriers(some) & (spectra != 0), np.abs(spectra), np.nan)
    grid = np.arange(some.shape[-1]) if survey.frequency is None else np.atleast_2d(survey.frequency)[0] / 1e6
    axes.plot(grid, 20 * np.log10(magnitude.T), linewidth=1, marker="." if len(grid) < 8 else "")
    xlabel = "subcarrier" if survey.frequency is None else "frequency (MHz)"
    axes.set(title="Spectra", xlabel=xlabel, ylabel="magnitude (dB)")
