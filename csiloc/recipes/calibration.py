"""Fitting what a model says of its own answers: novelty, the radius, `reliable`, probabilities and bursts."""

from typing import get_args

import numpy as np

from csiloc.estimators.base import distance
from csiloc.estimators.projection import MOST_ROWS
from csiloc.features.base import Feature
from csiloc.inference.bursts import BurstFusion, Rule
from csiloc.inference.classifier import Classifier
from csiloc.inference.member import Member
from csiloc.inference.model import Model
from csiloc.inference.posterior import Posterior
from csiloc.places import means
from csiloc.recipes.members import Fitted
from csiloc.reporting.metrics import clearly_lower
from csiloc.selection.dataset import Dataset, locating
from csiloc.selection.folds import Case, perturbed_blocks
from csiloc.uncertainty.conformal import COVERAGE, conformal_quantile
from csiloc.uncertainty.novelty import FALSE_ALARMS, NoveltyDetector

SMALL_RADIUS = 0.1
"""As a share of the floor's diagonal. A radius up to this, or up to `USUAL_RADII` median ones, is of use."""
USUAL_RADII = 2.0
BETTER_THAN_A_GUESS = 0.6
"""A reliable answer has at most this share of a guess's radius, and so about a third of its area; or, for a zone, of
its chance of being wrong."""
RECOGNIZED = 0.15
"""The same share for a model that is no better than a guess between its places, but may recognize one of them."""
PERTURBED_PASS = 0.95
"""The share of samples with another gain, or with lost arrays, that the novelty detector must pass."""
FEWEST_BURSTS = 8
LEAST_SPREADS = 1.5
"""Where places recur, the radius is at least this many expected errors. It then held 90% on later days."""
CLASSIFIER_RIDGE = 1.0
"""Per unit of evidence, towards equal weights and votes that are taken at face value."""


def guess_radius(surveyed: np.ndarray) -> float:
    """The radius that an answer of the centre needs."""
    return float(np.quantile(distance(surveyed, surveyed.mean(0)), COVERAGE))


def reaches_into_regions(errors: np.ndarray, case: np.ndarray, surveyed: np.ndarray) -> bool:
    """Whether these held-out errors show answers of use in regions that the survey left out."""
    errors = errors[case == Case.REGION]
    return bool(len(errors) and np.quantile(errors, COVERAGE) <= BETTER_THAN_A_GUESS * guess_radius(surveyed))


def fit_novelty(
    features: tuple[Feature, ...], lead: Fitted, data: Dataset, reaches: bool
) -> tuple[NoveltyDetector, np.ndarray]:
    """The detector, and (samples, 2) its out-of-fold subspace scores of the rows that `lead` held out.

    A sample from an unsurveyed region matches as badly as one from another room. Both pass only if the model `reaches`.
    """
    rows, held, case = data.rows(lead.spec.task), lead.held_rows, lead.case
    views = data.layout.shape[0] if data.layout.has_channels else 1

    def detector(rows: np.ndarray) -> NoveltyDetector:
        return NoveltyDetector.fit(features, data.blocks(features, rows[:: 1 + len(rows) // MOST_ROWS]), views)

    scores = np.full((len(held), 3), np.nan)
    scores[:, 2] = lead.prediction.uncertainty
    for fold in np.unique(data.split.fold[held[lead.ordinary]]):
        here = (data.split.fold[held] == fold) & np.isin(case, (Case.ORDINARY, Case.GAIN, Case.LOST_ARRAY))
        blocks = perturbed_blocks(data, features, held[here], case[here])
        scores[here, :2] = detector(rows[data.split.fold[rows] != fold]).subspace_scores(blocks)
    whole, usual = detector(rows), scores[lead.ordinary | (reaches & (case == Case.REGION))]
    whole.limits = np.array([conformal_quantile(each[np.isfinite(each)], 1 - FALSE_ALARMS) for each in usual.T])
    if (thinned := case == Case.LOST_ARRAY).any():
        whole.limits = np.maximum(whole.limits, np.quantile(scores[thinned], PERTURBED_PASS, axis=0))
    if not data.layout.has_channels:
        # Another phone's scans leave the subspace, and so do those taken beside an access point. Neither errs more.
        whole.limits[:2] = np.inf
    by_row = np.full((len(data.ids), 2), np.nan)
    by_row[held[lead.ordinary]] = scores[lead.ordinary, :2]
    return whole, by_row


def errors_to_cover(errors: np.ndarray, expected: np.ndarray, data: Dataset) -> np.ndarray:
    """The held-out errors that the radius must hold, given those that their posteriors expected.

    A place that is recognized has no error at all. Nine such hits in ten would shrink every radius to nothing, which
    holds only for as long as the room does not change.
    """
    return np.maximum(errors, LEAST_SPREADS * expected) if data.places_recur else errors


def calibrate(model: Model, posterior: Posterior, rows: np.ndarray, data: Dataset) -> None:
    """Set the radius, and how small it must be for a reliable answer, from the posterior of held-out rows."""
    if not model.sites:
        return
    errors = distance(posterior.estimate, data.position[rows])
    expected = np.vecdot(distance(posterior.points, posterior.estimate[:, None]), posterior.weights)
    model.calibration = _factor(errors_to_cover(errors, expected, data) / posterior.scale, rows, data)
    for name, site in model.sites.items():
        own = data.environment[rows] == data.sites.index(name)
        surveyed = data.position[data.rows(locating(name))]
        guess = distance(data.position[rows], surveyed.mean(0))
        guessed = guess_radius(surveyed)
        site.useful_radius = float(RECOGNIZED * guessed)
        here = own & (model.likeliest_environment(posterior) == list(model.sites).index(name))
        if here.any() and clearly_lower(errors[here], guess[here], data.split.unit[rows[here]], by_default=True):
            usual = model.calibration * np.median(posterior.scale[here])
            site.useful_radius = float(
                min(max(SMALL_RADIUS * site.diagonal, USUAL_RADII * usual), BETTER_THAN_A_GUESS * guessed)
            )


def _factor(scores: np.ndarray, rows: np.ndarray, data: Dataset) -> float:
    """The radius's factor; the newest visit's own, if the whole survey's would clearly fall short there."""
    factor, newest = conformal_quantile(scores[data.current(rows)], COVERAGE), data.newest[rows]
    allowed = np.full(newest.sum(), 1 - COVERAGE)
    if newest.any() and clearly_lower(allowed, scores[newest] > factor, data.split.place[rows[newest]]):
        return conformal_quantile(scores[newest], COVERAGE)
    return factor


def fit_classifier(
    members: list[Member], votes: list[np.ndarray], true: np.ndarray, unit: np.ndarray, prior: np.ndarray
) -> Classifier:
    """Weights and sharpness with the least log loss on held-out `votes` for the class numbers `true`."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    def classifier(parameters: np.ndarray) -> Classifier:
        confident = 1 - BETTER_THAN_A_GUESS * (1 - prior.max())
        return Classifier(members, softmax(parameters[1:]), float(np.exp(parameters[0])), float(confident))

    def loss(parameters: np.ndarray) -> float:
        chance = classifier(parameters).pooled(votes)[np.arange(len(true)), true]
        return float(-np.log(chance).mean() + CLASSIFIER_RIDGE * np.square(parameters).sum() / (2 * units))

    start, units = np.zeros(1 + len(votes)), len(np.unique(unit))
    if not units:
        return classifier(start)
    fitted = classifier(minimize(loss, start, method="L-BFGS-B", bounds=[(-3, 2)] + [(-9, 9)] * len(votes)).x)
    if not clearly_lower(fitted.pooled(votes).argmax(1) != true, true != prior.argmax(), unit, by_default=True):
        fitted.confident = 2.0
    return fitted


def fit_bursts(model: Model, posterior: Posterior, rows: np.ndarray, data: Dataset) -> BurstFusion:
    """The rule that does best on held-out bursts, and the factor that calibrates their radius."""
    _, burst, sizes = np.unique(data.burst[rows], return_inverse=True, return_counts=True)
    if not model.sites or (sizes > 1).sum() < FEWEST_BURSTS:
        return BurstFusion()
    several, true = sizes > 1, means(data.position[rows], burst)
    packets = posterior.top(BurstFusion.CANDIDATES)
    fused = {rule: BurstFusion(rule).fuse(packets, burst, model) for rule in get_args(Rule)}
    errors = {rule: distance(each.estimate, true)[several] for rule, each in fused.items()}
    best = min(errors, key=lambda rule: errors[rule].mean())
    unit = data.split.unit[rows[np.unique(burst, return_index=True)[1]]][several]
    # Unsurveyed places hardly tell the rules apart, and the median alone keeps a recognized place's exact position.
    rule: Rule = best if clearly_lower(errors[best], errors["median"], unit) else "median"
    factor = conformal_quantile(errors[rule] / fused[rule].scale[several].clip(1e-9), COVERAGE)
    # Bursts at surveyed places are mostly exact hits, and whatever changes from day to day changes for all packets.
    return BurstFusion(rule, max(factor, 1.0) if data.places_recur else factor, float(np.median(sizes[several])))
