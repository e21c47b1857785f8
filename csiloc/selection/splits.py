"""Which samples train, validate, calibrate, decide promotion and test."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.persistence.storage import Stored
from csiloc.selection import units
from csiloc.settings import FOLDS, Region, SplitSettings
from csiloc.survey import Survey, content_ids

TEST, PROMOTION, UNUSED = -1, -2, -3
CALIBRATION_SHARE = 0.4
FEWEST_UNITS = 4
"""Below this many units in an environment, nothing is left to train on once some validate and calibrate."""
MANY_UNITS = 64 * FOLDS
"""Below this many units, hashes alone would fill the folds too unevenly, so the units are dealt in hash order."""


@dataclass(eq=False)
class Split(Stored):
    """The part that each sample of a survey plays.

    fold: (samples,) TEST, PROMOTION, UNUSED, or a fold of the rest. Members leave out fold 0 at least, or each in turn.
    calibrates: (samples,) true where a held-out prediction sets the radius, and so must choose nothing.
    unit: (samples,) keys of what was kept whole.
    """

    fold: np.ndarray
    calibrates: np.ndarray
    unit: np.ndarray
    description: str

    @property
    def test(self) -> np.ndarray:
        return np.flatnonzero(self.fold == TEST)

    @property
    def promotion(self) -> np.ndarray:
        return np.flatnonzero(self.fold == PROMOTION)

    @property
    def available(self) -> np.ndarray:
        """The rows that a model may learn from."""
        return np.flatnonzero(self.fold >= 0)


def split_survey(survey: Survey, settings: SplitSettings) -> Split:
    """Hold back the test and promotion data, then deal the rest into folds by the same kind of unit."""
    unit, unit_name = _units(survey, settings.kind)
    order = _latest_first(survey, unit) if settings.kind == "time" else units.draws(unit, settings.seed)
    fold = np.zeros(len(survey), np.int8)
    held = _hold_back(survey, settings, order, fold)
    description = f"{held}, by {unit_name}"
    if unit_name == "position" and len(np.unique(unit)) > 0.9 * len(survey) and settings.kind != "file":
        description += " (positions do not repeat, so this measures interpolation)"

    silence = content_ids(np.zeros_like(survey.channels(slice(1))))
    if (silent := (survey.ids == silence) & (fold == 0)).any():
        fold[silent] = UNUSED
        description += f"; {silent.sum()} samples are all zeros, and are not learned from"
    if unit_name == "group" and _fewest(survey, unit, fold) < FEWEST_UNITS:
        inner = units.position_keys(survey)
        description += "; too few groups remain to validate on, so validation is by position"
    else:
        inner = unit
    if (count := _fewest(survey, inner, fold)) < FEWEST_UNITS:
        where = " in one environment" if survey.environments else ""
        raise CsilocError(
            f"The split ({description}) leaves {count} {unit_name}s to learn from{where}; {FEWEST_UNITS} are needed."
        )
    if settings.kind != "time":
        order = units.draws(inner, settings.seed + 2**32)
    calibrates = _deal(survey, order, fold, in_order=settings.kind == "time")
    if leaked := np.isin(survey.ids[fold == TEST], survey.ids[fold >= 0]).sum():
        description += f"; {leaked} test samples are copies of training samples"
    return Split(fold, calibrates, inner, description)


def _units(survey: Survey, kind: str) -> tuple[np.ndarray, str]:
    if kind == "random":
        return survey.ids, "sample"
    if kind == "region":
        return units.block_keys(survey), "floor block"
    if kind == "group" and survey.group is None:
        raise CsilocError("A split by group needs a `group` for each sample, and the survey has none.")
    if kind == "position" or survey.group is None:
        return units.position_keys(survey), "position"
    return units.text_keys(survey.group), "group"


def _latest_first(survey: Survey, unit: np.ndarray) -> np.ndarray:
    """The share of its environment's samples that lie in units begun later than a sample's own."""
    if survey.time is None or not np.isfinite(survey.time).all():
        raise CsilocError("A split by time needs a finite `time` for each sample.")
    order = np.empty(len(survey))
    for rows in units.by_environment(survey):
        _, inverse = np.unique(unit[rows], return_inverse=True)
        begun = np.full(inverse.max() + 1, np.inf)
        np.minimum.at(begun, inverse, survey.time[rows])
        order[rows] = np.searchsorted(np.sort(-begun[inverse]), -begun[inverse]) / len(rows)
    return order


def _hold_back(survey: Survey, settings: SplitSettings, order: np.ndarray, fold: np.ndarray) -> str:
    """Mark the test and promotion rows in `fold`, and say how they were chosen."""
    if settings.file:
        train, test = read_indices(settings.file, len(survey))
        fold[:], fold[train], fold[test] = UNUSED, 0, TEST
        held = f"test set from {Path(settings.file).name}; validation"
    elif settings.region:
        fold[_inside(settings.region, survey.labels()[:, :2])] = TEST
        held = "test set in the given region; validation"
    elif settings.kind == "kfold":
        fold[_k_fold(order, settings.folds) == settings.fold] = TEST
        held = f"fold {settings.fold + 1} of {settings.folds} tested"
    elif settings.kind == "none":
        held = "no test set; validation"
    else:
        _take(survey, order, settings.test, fold, TEST)
        held = f"{'the latest ' if settings.kind == 'time' else ''}{(fold == TEST).mean():.0%} tested"
    if settings.kind != "none" and not (fold == TEST).any():
        raise CsilocError(f"The split ({settings.kind}) puts no sample in the test set.")
    if (fold < 0).all():
        raise CsilocError(
            "The split puts every sample in the test set: the survey is one group, or lies wholly in the region. "
            "Choose another split, such as `position` or `none`."
        )
    if settings.promotion:
        if settings.kind == "time":
            _take(survey, order, settings.test + settings.promotion, fold, PROMOTION)
        else:
            _take(survey, 1 - order, settings.promotion, fold, PROMOTION)
    return held


def _take(survey: Survey, order: np.ndarray, share: float, fold: np.ndarray, part: int) -> None:
    """Give `part` the free units whose draw is below `share`, and at least one of each environment."""
    fold[(fold == 0) & (order < share)] = part
    for rows in units.by_environment(survey):
        if (free := order[rows[fold[rows] == 0]]).size and not (fold[rows] == part).any():
            fold[(fold == 0) & (order == free.min())] = part


def _k_fold(order: np.ndarray, folds: int) -> np.ndarray:
    distinct, rank = np.unique(order, return_inverse=True)
    return (order * folds).astype(int) if len(distinct) >= MANY_UNITS else rank % folds


def _fewest(survey: Survey, unit: np.ndarray, fold: np.ndarray) -> int:
    return min(len(np.unique(unit[rows[fold[rows] >= 0]])) for rows in units.by_environment(survey))


def _deal(survey: Survey, order: np.ndarray, fold: np.ndarray, in_order: bool) -> np.ndarray:
    """Give the available rows their folds. Each environment's fold 0 gets both validation and calibration units."""
    calibrates = np.zeros(len(survey), bool)
    for everything in units.by_environment(survey):
        rows = everything[fold[everything] >= 0]
        distinct, rank = np.unique(order[rows], return_inverse=True)
        if len(distinct) >= MANY_UNITS and not in_order:
            fold[rows], within = np.divmod(order[rows] * FOLDS, 1)
            calibrates[rows] = within < CALIBRATION_SHARE
            continue
        dealt = np.arange(len(distinct)) * FOLDS // len(distinct)
        dealt[:2] = 0
        fold[rows] = dealt[rank]
        calibrates[rows] = np.isin(rank % 5, (1, 3))
    return calibrates


def _inside(region: Region, floor: np.ndarray) -> np.ndarray:
    if region.centre:
        return np.asarray(np.linalg.norm(floor - region.centre, axis=1) < region.radius)
    return np.asarray(floor @ np.array(region.normal) >= region.offset)


def read_indices(source: str, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """`train` and `test` from FILE.npz, or `NAME_train` and `NAME_test` from FILE.npz:NAME."""
    file, _, name = source.partition(".npz:")
    path, keys = (f"{file}.npz", [f"{name}_train", f"{name}_test"]) if name else (source, ["train", "test"])
    try:
        with np.load(path) as archive:
            found = {key: archive[key] for key in archive.files}
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise CsilocError(f"Cannot read the split {path} as an .npz file: {error}") from None
    if not set(keys) <= set(found):
        raise CsilocError(
            f"{path} needs {' and '.join(keys)}, but has {listing(found)}. "
            "FILE.npz:NAME picks NAME_train and NAME_test."
        )
    train, test = (_row_numbers(found[key].ravel(), f"{key} in {path}", samples) for key in keys)
    if (both := np.intersect1d(train, test)).size:
        raise CsilocError(f"{path} puts samples {listing(both)} in both the training and the test set.")
    return train, test


def _row_numbers(values: np.ndarray, name: str, samples: int) -> np.ndarray:
    if values.dtype == bool and len(values) == samples:
        return np.flatnonzero(values)
    if values.dtype.kind not in "iuf" or not np.isin(values, np.arange(samples)).all():
        raise CsilocError(f"{name} must hold sample numbers from 0 to {samples - 1}, or a mask of {samples} values.")
    return values.astype(int)
