"""Learning from a survey's walks how devices move and how packets err, and scoring the tracker on them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from csiloc.estimators.base import distance
from csiloc.inference.tracking.evidence import CANDIDATES
from csiloc.inference.tracking.tracker import Following, walks_of
from csiloc.reporting.metrics import Evaluation
from csiloc.survey import Survey

if TYPE_CHECKING:
    from csiloc.recipes.training import Training

SHORTEST_WALK = 12


@dataclass(eq=False)
class TrackedWalks:
    """The same samples located one by one, tracked live and smoothed; and the rows of a typical walk among them."""

    single: Evaluation
    live: Evaluation
    smoothed: Evaluation
    example: np.ndarray


def find_walks(survey: Survey) -> list[np.ndarray]:
    """The rows, in order of time, of each group in which the device moved."""
    if survey.time is None or survey.position is None:
        return []
    walks = [rows[np.argsort(survey.time[rows], kind="stable")] for rows in walks_of(survey).values()]
    return [rows for rows in walks if len(rows) >= SHORTEST_WALK and _moves(survey.position[rows])]


def _moves(path: np.ndarray) -> bool:
    short, long = (np.quantile(distance(path[lag:], path[:-lag]), 0.75) for lag in (1, 4))
    return bool(2 * short < long < 8 * short)


def tracked_walks(training: "Training") -> TrackedWalks | None:
    """Those among the rows that the printed figures come from; None if there is no walk among them."""
    scored = training.scored[1]
    if not (walks := find_walks(scored.survey)):
        return None
    model, own = training.model, np.concatenate(walks)
    survey = scored.survey.select(own)
    packets = training.held_posterior[own] if scored.cross_validated else model.posterior(survey, CANDIDATES)
    walks = np.split(np.arange(len(own)), np.cumsum([len(each) for each in walks])[:-1])
    following = Following(model)
    single, live, smoothed = (
        Evaluation(survey, model.table(each), 0, scored.units[own], scored.places[own], scored.cross_validated)
        for each in (packets, *(following.whole(packets, survey.time, walks, smooth) for smooth in (False, True)))
    )
    by_error = sorted(walks, key=lambda rows: live.errors[rows].mean())
    return TrackedWalks(single, live, smoothed, by_error[len(walks) // 2])
