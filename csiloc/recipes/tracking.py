"""Learning from a survey's walks how devices move and how packets err, and scoring the tracker on other walks."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import TYPE_CHECKING, Any

import numpy as np

from csiloc.estimators.base import distance
from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.inference.tracking.evidence import CANDIDATES, Walks
from csiloc.inference.tracking.following import Batch, Following
from csiloc.inference.tracking.parameters import Readout, TrackingParameters
from csiloc.inference.tracking.paths import Path, PathFinder
from csiloc.places import gaps
from csiloc.reporting.metrics import Evaluation
from csiloc.selection.dataset import Dataset
from csiloc.selection.walks import Walk, find_walks, measure_motion, some, usual_interval
from csiloc.survey import Survey
from csiloc.uncertainty.conformal import COVERAGE, SMALLEST_ERROR, ErrorScale, conformal_quantile

if TYPE_CHECKING:
    from csiloc.recipes.training import Training

FEWEST_ROWS, SEARCHED_ROWS, MOST_ROWS = 100, 1500, 4000
"""Of walks: that are worth learning from; that each trial of the search follows; and that calibrate, or are scored."""
RIGHT_SHARE = 0.4
"""Of the packets, at least so many have a candidate that is right, on any survey that can be tracked."""
STEADINESS = 3.0
"""Over the labels' own. Real walks are smoother than the motion model's, whose velocity is rough at every scale."""
RESTING = (0.06, 0.7)
"""The range of the share of rest. A device may always stop, though the survey's never did, and may always move."""
ECHO = (0.07, 0.4)
"""Seconds. Without walks, a mistake is taken to last as long as a device takes to cross a kernel, within this range."""
SHARP = {"estimate_share": 0.6, "clutter": 0.1}
"""For errors that are jumps between places that look alike. The estimate keeps a share: when right, it is finest."""
TRIALS = (("estimate_width", 1.6), ("echo", 2.0), ("kernel", 2.0), ("steadiness", 3.0), ("speed", 1.6))
"""Each is tried at this multiple and, if that is no better, at this fraction."""
WORTH_A_CHANGE = 0.95
"""A trial must cut the error to this share. Smaller gains on a few walks did not hold on others."""
HURRY = 3
STOP_SHARE = 0.1
"""Of a walk's length, for which its device is made to stand."""
ROWS_PER_UNIT = 20
"""About so many rows of a track have one error between them."""
ITERATIONS = 12


def fit_tracking(model: Model, survey: Survey, data: Dataset, rows: np.ndarray, held: Posterior) -> TrackingParameters:
    """From the cross-fitted posterior of the held-out `rows`. Without walks, it has only the interval and kernel."""
    parameters = TrackingParameters.usual(model.layout)
    parameters.interval = usual_interval(survey.select(data.split.available)) or parameters.interval
    if not model.sites:
        return parameters
    true = data.position[rows]
    walks = find_walks(survey.select(rows))[:: 2 if data.split.cross_validated else 1]
    if sum(map(len, walks)) < FEWEST_ROWS:
        # A device that moves will pass between the surveyed places, where no held-out sample was.
        kernel = max(_nearest_candidate(held, true, np.arange(len(rows))), _spacing(model) / 2)
        return replace(parameters, kernel=kernel, echo=float(np.clip(kernel / parameters.speed, *ECHO)))
    parameters.kernel = _nearest_candidate(held, true, np.concatenate([walk.rows for walk in walks]))
    parameters.echo = ECHO[0]
    speed, steadiness, resting = measure_motion(walks, true)
    parameters = replace(
        parameters, speed=speed, steadiness=STEADINESS * steadiness, resting=float(np.clip(resting, *RESTING))
    )
    following = Following(replace(model, tracking=parameters))
    parameters = _search(parameters, _Trial(following, some(walks, SEARCHED_ROWS), held, true))
    trial, finder = _Trial(following, some(walks, MOST_ROWS), held, true), PathFinder(parameters, len(model.axes))
    live, smoothed = (trial.calibrated(path) for path in (finder.live(trial.walks), finder.smoothed(trial.walks)))
    return replace(parameters, live=live, smoothed=smoothed)


def _nearest_candidate(held: Posterior, true: np.ndarray, rows: np.ndarray) -> float:
    """How far from the truth it is, where one is right."""
    rows = rows[:: 1 + len(rows) // MOST_ROWS]
    nearest = distance(held[rows].top(CANDIDATES).points, true[rows, None]).min(1)
    return float(np.quantile(nearest, RIGHT_SHARE)) + SMALLEST_ERROR


def _spacing(model: Model) -> float:
    places = [site.places for site in model.sites.values() if site.places is not None and len(site.places) > 1]
    return float(np.median(np.concatenate([gaps(each) for each in places]))) if places else 0.0


def _search(parameters: TrackingParameters, trial: "_Trial") -> TrackingParameters:
    """One round of coordinate descent. The error is too rough, and too slow to measure, for anything finer."""
    best, least = parameters, trial.loss(parameters)

    def improves(**changes: Any) -> bool:
        nonlocal best, least
        if better := (loss := trial.loss(changed := replace(best, **changes))) < WORTH_A_CHANGE * least:
            best, least = changed, loss
        return better

    idle = set() if improves(**SHARP) else {"kernel"}
    if np.median(trial.walks.intervals) > 5 * best.echo:
        idle.add("echo")
    for name, factor in TRIALS:
        if name not in idle and not improves(**{name: getattr(best, name) * factor}):
            improves(**{name: getattr(best, name) / factor})
    return best


def _hurried(walk: Walk) -> Walk:
    return Walk(walk.rows[::HURRY], walk.times[::HURRY] / HURRY)


def _stopping(walk: Walk) -> Walk:
    """A short stretch with a stop in it. All that time the packet, and so its error, stays the same."""
    length = max(round(STOP_SHARE * len(walk)), 3)
    steps = np.r_[:length, np.full(length, length), length : 2 * length]
    return Walk(walk.rows[steps], np.median(np.diff(walk.times)) * np.arange(len(steps)))


class _Trial:
    """Held-out walks as they are; and some of them hurried or with a stop, which the survey's may never have been."""

    def __init__(self, following: Following, walks: list[Walk], held: Posterior, true: np.ndarray) -> None:
        varied = [*walks, *map(_hurried, walks[::2]), *map(_stopping, walks[1::2])]
        rows, times = (np.concatenate([vars(walk)[name] for walk in varied]) for name in ("rows", "times"))
        self._following, self._true, self._as_surveyed = following, true[rows], slice(sum(map(len, walks)))
        self._samples = list(map(len, varied)), held[rows].top(CANDIDATES), times

    def _batch(self) -> Batch:
        return self._following.begin(*self._samples)

    @cached_property
    def walks(self) -> Walks:
        batch = self._batch()
        tracked = replace(batch.packets, environment=batch.classes("environment", smooth=False))
        return self._following.walks(batch, self._following.model.likeliest_environment(tracked))

    def loss(self, parameters: TrackingParameters) -> float:
        """The mean root of the live error, squared: a plain mean is that of the few times the device was lost."""
        path = PathFinder(parameters, self._true.shape[1]).live(self.walks)
        return float(np.sqrt(distance(path.estimate(self.walks, self._readout(path)), self._true)).mean() ** 2)

    def calibrated(self, path: Path) -> Readout:
        readout = self._readout(path)
        ratios = distance(path.estimate(self.walks, readout), self._true) / path.spread
        scores, _ = self._batch().scores(self.walks, path)
        readout.radius = ErrorScale.fit(scores, ratios, 1 + len(ratios) // ROWS_PER_UNIT)
        readout.radius.offset += log(conformal_quantile(ratios / readout.radius.predict(scores), COVERAGE) + 1e-9)
        return readout

    def _readout(self, path: Path) -> Readout:
        """The lead and pull with the least mean error, by reweighted least squares."""
        rows = self._as_surveyed
        design, missing = np.stack([path.velocity, path.pulls(self.walks)], 2)[rows], (self._true - path.position)[rows]
        squares, products = np.einsum("nai,naj->nij", design, design), np.einsum("nai,na->ni", design, missing)
        solution = np.zeros(2)
        for _ in range(ITERATIONS):
            weights = 1 / (distance(design @ solution, missing) + SMALLEST_ERROR)
            solution = np.linalg.lstsq(np.tensordot(weights, squares, 1), weights @ products)[0]
        return replace(self._following.parameters.live, lead=float(solution[0]), pull=float(solution[1].clip(0, 1)))


@dataclass(eq=False)
class TrackedWalks:
    """The same samples located one by one, tracked live and smoothed; and the rows of a typical walk among them."""

    single: Evaluation
    live: Evaluation
    smoothed: Evaluation
    example: np.ndarray


def tracked_walks(training: "Training") -> TrackedWalks | None:
    """Some of those among the rows that the printed figures come from; None if there are none.

    Where cross-validation stands in for a test set, they are those that the tracker did not learn from.
    """
    model, scored = training.model, training.scored[1]
    if not (
        walks := find_walks(scored.survey)[slice(1, None, 2) if training.data.split.cross_validated else slice(None)]
    ):
        return None
    walks = some(walks, MOST_ROWS)
    rows, times = (np.concatenate([vars(walk)[name] for walk in walks]) for name in ("rows", "times"))
    survey, following, lengths = scored.survey.select(rows), Following(model), list(map(len, walks))
    packets = training.held_posterior[rows] if scored.cross_validated else model.posterior(survey, CANDIDATES)
    tracks = [following.follow(following.begin(lengths, packets, times), smooth) for smooth in (False, True)]
    single, live, smoothed = (
        Evaluation(survey, model.table(each), 0, scored.units[rows], scored.places[rows], scored.cross_validated)
        for each in (packets, *tracks)
    )
    by_error = sorted(np.split(np.arange(len(rows)), np.cumsum(lengths)[:-1]), key=lambda own: live.errors[own].mean())
    return TrackedWalks(single, live, smoothed, by_error[len(walks) // 2])
