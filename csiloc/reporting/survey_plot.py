"""A picture of a survey: where it was measured, and what its spectra look like."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from csiloc.errors import CsilocError
from csiloc.files import PLOT, PLOT_METADATA, check_output, replacing
from csiloc.layout import probe, usable_subcarriers
from csiloc.reporting.figures import style
from csiloc.survey import Survey

MOST_POSITIONS, MOST_SPECTRA = 20_000, 8


def plot_survey(survey: Survey, path: Path | str) -> None:
    """Save the positions beside a few spectra of the first array, as PNG, SVG or PDF."""
    path = Path(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CsilocError(f"{path} must end in .png, .svg or .pdf.")
    check_output(path, PLOT)
    some = probe(survey)
    spectra = some[:, 0].reshape(-1, some.shape[-1])
    spectra = spectra[np.unique(np.linspace(0, len(spectra) - 1, MOST_SPECTRA).astype(int))]
    magnitude = np.where(usable_subcarriers(some) & (spectra != 0), np.abs(spectra), np.nan)
    with style(), replacing(path) as draft:
        figure = Figure((10, 4), layout="constrained")
        floor, band = figure.subplots(1, 2)
        if survey.position is None:
            floor.set(title="No positions", xticks=[], yticks=[])
        else:
            shown = slice(None, None, len(survey) // MOST_POSITIONS + 1)
            names = np.full(len(survey), "") if survey.environment is None else survey.environment
            dots = [
                floor.scatter(*survey.position[shown][names[shown] == name, :2].T, s=6, rasterized=True)
                for name in survey.environments or [""]
            ]
            floor.set(title="Positions", xlabel="x (m)", ylabel="y (m)")
            floor.set_aspect("equal", "datalim")
            if 0 < len(survey.environments) <= 12:
                figure.legend(dots, survey.environments, loc="outside lower left", ncols=4)
        grid = np.arange(some.shape[-1]) if survey.frequency is None else np.atleast_2d(survey.frequency)[0] / 1e6
        band.plot(grid, 20 * np.log10(magnitude.T), linewidth=1, marker="." if len(grid) < 8 else "")
        xlabel = "subcarrier" if survey.frequency is None else "frequency (MHz)"
        band.set(title="Spectra", xlabel=xlabel, ylabel="magnitude (dB)")
        if survey.simulated:
            figure.suptitle("Simulated data")
        figure.savefig(draft, dpi=130, metadata=PLOT_METADATA)
