"""What a model keeps of its survey to notice a changed room, and calibrating it again once the room has changed."""

from dataclasses import replace

import numpy as np

from csiloc.errors import CsilocError
from csiloc.estimators.base import distance
from csiloc.inference.model import Model
from csiloc.layout import Layout
from csiloc.places import means
from csiloc.reporting.check import labelled
from csiloc.selection import units
from csiloc.survey import Survey
from csiloc.uncertainty.conformal import COVERAGE
from csiloc.uncertainty.drift.reference import MOST_SHAPE_VALUES, Reference, Signatures, floor_cells

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 4096, 1024, 2**21
"""The size of the drift reference, which then takes about 4 MB at most."""
FEWEST_PLACES = 3
MOST_COVERAGE = 0.96
"""What the correction for few places may raise the coverage to. The very worst packet must not set the radius."""


def fit_reference(survey: Survey, layout: Layout, place: np.ndarray) -> Reference:
    """From the samples that are learned from. It holds out the default units, since a split by sample would leak."""
    arrays, antennas, subcarriers = layout.shape
    count = np.clip(
        MOST_VALUES // (arrays * (1 + min(antennas * subcarriers, MOST_SHAPE_VALUES))), FEWEST_ROWS, MOST_ROWS
    )
    place = np.unique(place, return_inverse=True)[1]
    unit, rows = units.default_units(survey, place), np.sort(np.argsort(survey.ids, kind="stable")[:count])
    signatures = Signatures.read(survey.select(rows), layout)
    number = np.unique(unit.key[rows], return_inverse=True)[1].astype(np.int16)
    # Without positions, a zone's recordings stand in for its spots.
    floor = number[:, None] / len(rows) if survey.position is None else means(survey.position, place)[place[rows]]
    # Environments and zones are cut apart before any floor is.
    apart = 1 + np.ptp(floor, axis=0).max()
    names = [each[rows] for each in (survey.environment, survey.zone) if each is not None]
    points = np.column_stack([floor, *(apart * np.unique(each, return_inverse=True)[1] for each in names)])
    shapes, levels = (each.astype(np.float16) for each in signatures)
    return Reference(shapes, levels, number, number * (unit.name == "group"), floor_cells(points))


def recalibrated(model: Model, survey: Survey) -> Model:
    """Conformal prediction in which each place counts once, however many samples it has (Dunn et al., 2023)."""
    if not model.sites:
        raise CsilocError("This model gives no positions, so it has no radius to calibrate.")
    if (known := labelled(model, survey)) is None or known.position is None:
        raise CsilocError("Calibrating the radius needs positions, and the data has none.")
    if (seen := np.isin(known.ids, model.seen)).all():
        raise CsilocError("The model has learned from all of these samples. Calibrating the radius needs new ones.")
    known = known.select(~seen)
    true, posterior = known.labels(), model.posterior(known, 1)
    if true.shape[1] > len(model.axes):
        raise CsilocError(f"The data's positions have {true.shape[1]} axes, but the model gives {len(model.axes)}.")
    usable = posterior.usable
    _, place, sizes = np.unique(units.place_numbers(known)[usable], return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_PLACES:
        raise CsilocError(f"Calibrating the radius needs samples from {FEWEST_PLACES} places; there are {len(sizes)}.")
    scores = (distance(posterior.estimate[:, : true.shape[1]], true) / posterior.scale)[usable]
    level = min(COVERAGE * (1 + 1 / len(sizes)), MOST_COVERAGE)
    factor = float(np.quantile(scores, level, weights=1 / sizes[place], method="inverted_cdf"))
    about = model.about | {"recalibrated": {"samples": len(scores), "places": len(sizes)}}
    return replace(model, calibration=factor, seen=np.union1d(model.seen, known.ids), about=about)
