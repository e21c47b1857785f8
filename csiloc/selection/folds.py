"""Cross-validation folds, and the perturbations under which held-out samples are also predicted."""

from dataclasses import dataclass
from enum import IntEnum
from math import ceil

import numpy as np

from csiloc.estimators.base import distance
from csiloc.estimators.floor import tree
from csiloc.features.base import Feature
from csiloc.features.legendre import phasors
from csiloc.selection.dataset import Dataset, Task, locating
from csiloc.settings import FOLDS

REGION_SHARES = (0.05, 0.03, 0.015, 0.01)
"""The share of the samples in each held-out region: several sizes, and together about a tenth."""
FEWEST_PLACES_FOR_REGIONS = 200
"""In a coarser survey, a held-out place already is a held-out region."""
REGION_FOLDS = 2
REVISIT_SHARE = 0.06
PERTURBED_SHARE = 0.25
"""This share of the held-out samples is predicted again under each perturbation."""
GAIN_DB = (3.0, 8.0)
"""The range of a gain change, up or down: another device, or another step of automatic gain control."""
LOST_SHARE = 0.25
"""The share of the arrays that go unheard in the case `LOST_ARRAY`; at least one does."""
PERTURBED_PER_PLACE = 16
"""The most predictions of one case in one fold, for each place of the survey: a place's packets are alike."""
NEW_POSITIONS = 2000
MOST_HELD = 4000
"""Predictions of one fold. More would add time, which grows with the square of the survey, but no knowledge."""


class Case(IntEnum):
    """The situation that a held-out prediction stands for. Registered members hold these numbers."""

    ORDINARY = 0
    REGION = 1
    """The sample's surroundings were not trained on either."""
    REPHASED = 2
    """Each antenna's phase has turned since the survey, as after a card's reset or a change of cable."""
    REVISIT = 3
    """Other repeats of the sample's own position were trained on."""
    GAIN = 4
    """The receiver's gain has changed."""
    LOST_ARRAY = 5
    """Some arrays did not hear the packet."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers. `case` has a value for each held row, and a row may be held in more than one."""

    train: np.ndarray
    held: np.ndarray
    case: np.ndarray


def perturbed_blocks(
    data: Dataset, features: tuple[Feature, ...], rows: np.ndarray, case: np.ndarray
) -> list[np.ndarray]:
    """The rows' features, each as it would be in its case. Every member meets the same perturbations."""
    rng, (arrays, antennas, _) = np.random.default_rng(0), data.layout.shape
    turned, amplified, thinned = (case == each for each in (Case.REPHASED, Case.GAIN, Case.LOST_ARRAY))
    turn = phasors(rng.uniform(0, 2 * np.pi, (turned.sum(), arrays, antennas)))
    decibels = rng.uniform(*GAIN_DB, amplified.sum()) * rng.choice((-1, 1), amplified.sum())
    lost = rng.random((thinned.sum(), arrays)).argsort(1) < max(1, int(LOST_SHARE * arrays))
    blocks = data.blocks(features, rows)
    for feature, block in zip(features, blocks, strict=True):
        if turned.any():
            block[turned] = feature.rephased(block[turned], turn)
        if amplified.any():
            block[amplified] = feature.amplified(block[amplified], decibels)
        if thinned.any():
            fewer = feature.without(block[thinned], lost)
            # A sample that only the lost arrays heard would be unusable, and reach no member.
            block[thinned] = np.where(fewer.any(1, keepdims=True), fewer, block[thinned])
    return blocks


@dataclass(frozen=True)
class CrossValidation:
    """Holds out each of the first `folds` folds in turn; or, with none, only the dataset's validation rows.

    without: a further fold that is never trained on.
    perturbed: whether each fold also predicts the cases that are not ordinary.
    """

    folds: int = 0
    without: int | None = None
    perturbed: bool = False

    @classmethod
    def covering(
        cls, units: int, data: Dataset, task: Task, most: int = FOLDS, perturbed: bool = False
    ) -> "CrossValidation":
        """As many folds as it takes to hold out so many units; all of them if they stand in for a test set."""
        needed = ceil(units * FOLDS / len(np.unique(data.split.unit[data.rows(task)])))
        return cls(FOLDS if data.split.cross_validated else min(most, needed), perturbed=perturbed)

    def split(self, data: Dataset, task: Task) -> list[Fold]:
        rows = data.rows(task)
        fold = data.split.fold[rows]
        held = [fold == number for number in np.unique(fold)[: self.folds]]
        held = held or [np.isin(rows, data.validation_rows(task))]
        has_regions = self.perturbed and not task.classifies and data.places(task) > FEWEST_PLACES_FOR_REGIONS
        # Where every sample must be scored as it is, regions get folds of their own. Otherwise they cost no fit.
        apart = has_regions and data.split.cross_validated
        cuts = [(out, has_regions and not apart) for out in held] + [
            (np.zeros(len(rows), bool), True)
        ] * REGION_FOLDS * apart
        return [self._fold(data, task, rows, *cut, np.random.default_rng(number)) for number, cut in enumerate(cuts)]

    def _fold(
        self, data: Dataset, task: Task, rows: np.ndarray, out: np.ndarray, cut_regions: bool, rng: np.random.Generator
    ) -> Fold:
        nothing = np.zeros(len(rows), bool)
        masks = dict.fromkeys(Case, nothing) | {Case.ORDINARY: out}
        train = ~out
        if (fewer := train & (data.split.fold[rows] != self.without)).any():
            train = fewer
        if self.perturbed:
            if cut_regions:
                region = _regions(data.targets(task, rows), rng)
                # Regions must leave something to train on, and ordinary samples of every part.
                part = data.split.part[rows]
                if set(part[out & ~region]) == set(part[out]) and (out | region).mean() <= 0.5:
                    masks |= {Case.ORDINARY: out & ~region, Case.REGION: region}
                    train = train & ~region
            masks[Case.REVISIT] = revisit = nothing.copy()
            revisit[train] = _spare_repeats(data.split.place[rows[train]], rng)
            train = train & ~revisit
            layout = data.layout
            applies = {Case.REPHASED: layout.is_complex, Case.GAIN: True, Case.LOST_ARRAY: layout.shape[0] > 1}
            for case in (case for case, possible in applies.items() if possible):
                masks[case] = masks[Case.ORDINARY] & (rng.random(len(rows)) < PERTURBED_SHARE)
        most = min(MOST_HELD // 4, PERTURBED_PER_PLACE * data.places(task) if task.kind == "position" else MOST_HELD)
        held = [
            np.sort(rng.permutation(rows[mask])[: MOST_HELD if case == Case.ORDINARY else most])
            for case, mask in masks.items()
        ]
        cases = np.repeat(np.array(list(masks), np.int8), [len(each) for each in held])
        return Fold(rows[train], np.concatenate(held), cases)


def _regions(position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Discs around surveyed points."""
    region = np.zeros(len(position), bool)
    for share in REGION_SHARES:
        gaps = distance(position[:, :2], position[rng.choice(np.flatnonzero(~region)), :2])
        region |= gaps < np.quantile(gaps, share)
    return region


def _spare_repeats(place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A few samples whose place keeps another; none unless the survey is mostly repeats, as a grid of points is."""
    spare = np.ones(len(place), bool)
    spare[np.unique(place, return_index=True)[1]] = False
    return np.asarray(spare & (rng.random(len(place)) < REVISIT_SHARE) & (spare.mean() >= 0.5))


def distances_to_survey(data: Dataset) -> tuple[float, float] | None:
    """The mean metres from a held-out place to the nearest that trained, and from a new position to the survey.

    On a grid, the first is over twice the second, so the errors of held-out places may be too high.
    """
    if data.split.unit_name != "position":
        return None
    rng, distances, samples = np.random.default_rng(0), [], []
    for task in map(locating, data.sites):
        rows = data.rows(task)
        samples.append(len(rows))
        rows = rows[np.unique(data.split.place[rows], return_index=True)[1]]
        position, fold = data.targets(task, rows)[:, :2], data.split.fold[rows]
        held = np.concatenate(
            [tree(position[fold != each]).query(position[fold == each])[0] for each in np.unique(fold)]
        )
        new = tree(position).query(rng.uniform(0, position.max(0), (NEW_POSITIONS, 2)))[0]
        # The surveyed floor need not fill its box.
        new = new[new <= 1.5 * np.quantile(held, 0.9)]
        distances.append([held.mean(), min(new.mean(), held.mean()) if len(new) else held.mean()])
    return tuple(np.average(distances, 0, samples).tolist()) if distances else None
