"""The frame that all the studies' figures share."""

from collections.abc import Sequence
from math import ceil
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from csiloc.reporting.figures import MUTED

MOST_PANELS = 12


def panels(figure: Figure, count: int, columns: int = 2, size: tuple[float, float] = (4.3, 3.0)) -> list[Axes]:
    """Size the figure for `count` axes of about `size` inches each."""
    columns = min(columns, count)
    rows = ceil(count / columns)
    figure.set_size_inches(max(size[0] * columns, 7.0), size[1] * rows + 0.9)
    return [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def site_panels(figure: Figure, sites: Sequence[str], remarks: list[str]) -> dict[str, Axes]:
    """Titled axes for each of the first environments."""
    if len(sites) > MOST_PANELS:
        remarks.append(f"{MOST_PANELS} of {len(sites)} environments are drawn; the table has all.")
    drawn = dict(zip(sites, panels(figure, min(len(sites), MOST_PANELS)), strict=False))
    for site, axes in drawn.items():
        axes.set_title(label(site, 40))
    return drawn


def label(name: str, width: int = 20) -> str:
    """A user's name for something, short enough for a figure."""
    name = " ".join(name.split())
    return name if len(name) <= width else f"{name[: width - 1]}…"


def caption(figure: Figure, title: str, remarks: str, simulated: bool) -> None:
    figure.suptitle(title + (" (simulated data)" if simulated else ""), fontsize=11, fontweight="bold")
    figure.supxlabel(fill(remarks, int(15 * figure.get_figwidth())), fontsize=8, color=MUTED)
