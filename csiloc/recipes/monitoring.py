"""What a model keeps of its survey to notice a changed room, and calibrating it again once the room has changed."""

import numpy as np

from csiloc.layout import Layout
from csiloc.places import means
from csiloc.selection import units
from csiloc.survey import Survey
from csiloc.uncertainty.drift.reference import MOST_SHAPE_VALUES, Reference, Signatures, floor_cells

MOST_ROWS, FEWEST_ROWS, MOST_VALUES = 4096, 1024, 2**21
"""Of the reference, which then takes about 4 MB at most."""


def fit_reference(survey: Survey, layout: Layout, place: np.ndarray) -> Reference:
    """From the samples that are learned from. It holds out the default units, since a split by sample would leak."""
    arrays, antennas, subcarriers = layout.shape
    count = np.clip(MOST_VALUES // (arrays * (1 + min(antennas * subcarriers, MOST_SHAPE_VALUES))), FEWEST_ROWS, MOST_ROWS)
    place = np.unique(place, return_inverse=True)[1]
    unit, rows = units.default_units(survey, place), np.sort(np.argsort(survey.ids, kind="stable")[:count])
    signatures = Signatures.read(survey.select(rows), layout)
    number = np.unique(unit.key[rows], return_inverse=True)[1].astype(np.int16)
    if survey.position is None:
        floor = number[:, None] / len(rows)
    else:
        floor = means(survey.position, place)[place[rows]]
    # Environments and zones are cut apart before any floor is.
    apart = 1 + np.ptp(floor, axis=0).max()
    names = [each[rows] for each in (survey.environment, survey.zone) if each is not None]
    points = np.column_stack([floor, *(apart * np.unique(each, return_inverse=True)[1] for each in names)])
    shapes, levels = (each.astype(np.float16) for each in signatures)
    return Reference(shapes, levels, number, number * (unit.name == "group"), floor_cells(points))
