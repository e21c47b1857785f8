"""The two papers' experiments. Each is a module whose `run(bench, figure)` draws a figure and returns a table."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from csiloc.errors import CsilocError
from csiloc.files import PLOT, PLOT_METADATA, STUDY_TABLE, check_output, replacing

if TYPE_CHECKING:
    import pandas as pd

    from csiloc.recipes.stage import Runner
    from csiloc.settings import Settings
    from csiloc.survey import Survey

STUDIES = {
    "stability": "The channel's components over repeats at one position",
    "slopes": "Fitted points (NDR) against slopes, k-fold",
    "augmentation": "Error against the share of augmented data",
    "mixing": "Each mixing rule against ensemble size",
    "antennas": "Ensemble, NDR and CNN against antenna count",
    "environments": "Classifying the environment: kNN against a decision tree and an SVM",
    "features": "RMSE per environment and feature combination",
    "neighbours": "RMSE against k",
}
"""What each study shows, by name."""


def check_folder(name: str, folder: str | PathLike[str]) -> None:
    """Refuse to write the study over files that are not an earlier study's."""
    check_output(table := Path(folder, f"{name}.csv"), STUDY_TABLE)
    # Version 0.1 did not sign its figures, so the table vouches for the figure beside it.
    if not STUDY_TABLE.matches(table):
        check_output(Path(folder, f"{name}.png"), PLOT)


def run_study(
    name: str, survey: "Survey", settings: "Settings", runner: "Runner", folder: str | PathLike[str]
) -> "pd.DataFrame":
    """Run one study, write NAME.csv and NAME.png into `folder`, and return the table."""
    if name not in STUDIES:
        raise CsilocError(f"There is no study '{name}'. The studies are {', '.join(STUDIES)}.")
    check_folder(name, folder)
    import pandas as pd
    from matplotlib.figure import Figure

    from csiloc.reporting.figures import style
    from csiloc.reporting.tables import write_csv
    from csiloc.studies.bench import Bench
    from csiloc.studies.drawing import caption

    bench = Bench(name, survey, settings, runner)
    with style():
        figure = Figure(layout="constrained")
        table: pd.DataFrame = import_module(f"{__name__}.{name}").run(bench, figure)
        table["simulated"] = survey.simulated
        caption(figure, STUDIES[name], " ".join(bench.remarks), survey.simulated)
        with replacing(Path(folder, f"{name}.png")) as draft:
            figure.savefig(draft, dpi=110, metadata=PLOT_METADATA)
            write_csv(table, Path(folder, f"{name}.csv"))
    return table
