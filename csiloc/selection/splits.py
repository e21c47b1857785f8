"""Which samples train, validate, decide promotion and test."""

from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.selection import units
from csiloc.settings import FOLDS, Region, SplitSettings
from csiloc.survey import Survey, content_ids

TEST, PROMOTION, UNUSED = -1, -2, -3
PARTS = 4
"""Cross-fitting: each quarter of the held-out units is scored with the choices that the other three made."""
FEWEST_UNITS = 4
"""Below this many units in an environment, too little is left to train on once some are held out."""
FEW_UNITS = 200
"""Below this many units a test set would hold under 20, too few for its mean to be within a quarter of the truth."""
MANY_UNITS = 64 * FOLDS
"""Below this many units, hashes alone would fill the folds too unevenly, so the units are dealt in hash order."""


@dataclass(eq=False)
class Split:
    """The role of each sample of a survey.

    fold: (samples,) TEST, PROMOTION, UNUSED, or a fold of the rest. Members leave out fold 0 at least, or each in turn.
    part: (samples,) below `PARTS`, the same within a unit.
    unit: (samples,) keys of what the folds keep whole, and `unit_name` what that is.
    place: (samples,) numbers of the surveyed places.
    cross_validated: whether every fold is scored in turn, in place of a test set.
    """

    fold: np.ndarray
    part: np.ndarray
    unit: np.ndarray
    unit_name: str
    place: np.ndarray
    description: str
    cross_validated: bool = False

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
    place = units.place_numbers(survey)
    outer = _units(survey, place, settings.kind)
    order = _latest_first(survey, outer.key) if settings.kind == "time" else outer.draws(settings.seed)
    fold = np.zeros(len(survey), np.int8)
    cross_validated = settings.kind == "auto" and len(outer) < FEW_UNITS
    if not cross_validated:
        description = f"{_hold_back(survey, settings, order, fold)}, by {outer.name}"
        # A small environment or zone beside a large one cannot spare a test set either.
        cross_validated = settings.kind == "auto" and units.fewest(survey, outer.key, fold >= 0) < FEWEST_UNITS
    if cross_validated:
        fold[:], description = 0, f"cross-validated over all {len(outer)} units, by {outer.name}"
    if outer.name == "position" and len(outer) > 0.9 * len(survey) and settings.kind != "file":
        description += " (positions do not repeat, so this measures interpolation)"
    if (silent := is_silent(survey) & (fold == 0)).any():
        fold[silent] = UNUSED
        what = "heard nothing" if survey.csi is None else "are all zeros"
        description += f"; {silent.sum()} samples {what}, and are not learned from"
    if not settings.file and (copies := _copies(survey, place, outer.key, fold)).any():
        fold[copies] = UNUSED
        description += f"; {copies.sum()} samples are copies of others, and are not learned from"

    inner, needed = outer, 2 if cross_validated and outer.name in ("group", "burst", "file") else FEWEST_UNITS
    if outer.name in ("group", "burst", "file", "visit") and units.fewest(survey, outer.key, fold >= 0) < needed:
        inner, needed = units.ungrouped_units(replace(survey, burst=None, file=None), place), FEWEST_UNITS
        description += f"; too few of those remain to validate on, so validation is by {inner.name}"
    if (count := units.fewest(survey, inner.key, fold >= 0)) < needed:
        where = " in one zone" if survey.position is None else " in one environment" if survey.environments else ""
        raise CsilocError(
            f"The split ({description}) leaves {count} of those to learn from{where}; {needed} are needed."
        )
    in_order = settings.kind == "time" and inner is outer
    part = _deal(survey, order if in_order else units.draws(inner.key, settings.seed + 2**32), fold, in_order)
    if leaked := np.isin(survey.ids[fold == TEST], survey.ids[fold >= 0]).sum():
        description += f"; {leaked} test samples are copies of training samples"
    return Split(fold, part, inner.key, inner.name, place, description, cross_validated)


def is_silent(survey: Survey) -> np.ndarray:
    """(samples,) true where nothing at all was heard."""
    silence = 0 if survey.csi is None else content_ids(np.zeros_like(survey.channels(slice(1))))[0]
    return np.asarray(survey.ids == silence)


def _copies(survey: Survey, place: np.ndarray, unit: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """(samples,) true for available packets that another unit holds too, as when a file was saved under two names."""
    if survey.csi is None:
        # Scans repeat by chance.
        return np.zeros(len(survey), bool)
    held_back_first = np.argsort(fold, kind="stable")
    recording = (survey.ids + place.astype(np.uint64))[held_back_first]
    _, first, number = np.unique(recording, return_index=True, return_inverse=True)
    original = held_back_first[first][number][np.argsort(held_back_first)]
    return np.asarray((unit != unit[original]) & (fold == 0))


def _units(survey: Survey, place: np.ndarray, kind: str) -> units.Units:
    if kind == "group" and survey.group is None:
        raise CsilocError("A split by group needs a `group` for each sample, and the survey has none.")
    if kind == "time" and (survey.time is None or not np.isfinite(survey.time).all()):
        raise CsilocError("A split by time needs a finite `time` for each sample.")
    match kind:
        case "random":
            return units.Units(survey.ids, "sample")
        case "region":
            return units.floor_blocks(survey)
        case "group" | "holdout" | "kfold" if survey.group is not None:
            return units.groups(survey)
        case "position":
            return units.places(survey, place)
        case "holdout" | "kfold" if survey.position is not None:
            return units.places(survey, place)
        case "time":
            return units.visits(survey, units.default_units(survey, place))
    return units.default_units(survey, place)


def _latest_first(survey: Survey, visit: np.ndarray) -> np.ndarray:
    """The share of its stratum's samples that lie in visits begun later than a sample's own."""
    assert survey.time is not None
    order = np.empty(len(survey))
    for rows in units.strata(survey):
        _, inverse = np.unique(visit[rows], return_inverse=True)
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
    for rows in units.strata(survey):
        if (free := order[rows[fold[rows] == 0]]).size and not (fold[rows] == part).any():
            fold[(fold == 0) & (order == free.min())] = part


def _k_fold(order: np.ndarray, folds: int) -> np.ndarray:
    distinct, rank = np.unique(order, return_inverse=True)
    return (order * folds).astype(int) if len(distinct) >= MANY_UNITS else rank % folds


def _deal(survey: Survey, order: np.ndarray, fold: np.ndarray, in_order: bool) -> np.ndarray:
    """Give the available rows their folds, and return their parts. A unit that spans strata is dealt once."""
    part, dealt = np.zeros(len(survey), np.int8), fold < 0
    # The stratum with the fewest units first, or those that it shares might all have been given one fold.
    for everything in sorted(units.strata(survey), key=lambda rows: len(np.unique(order[rows[fold[rows] >= 0]]))):
        rows = everything[~dealt[everything]]
        distinct, rank = np.unique(order[rows], return_inverse=True)
        if len(distinct) >= MANY_UNITS and not in_order:
            fold[rows], part[rows] = np.divmod((order[rows] * FOLDS * PARTS).astype(int), PARTS)
        elif len(distinct):
            folds = np.arange(len(distinct)) * FOLDS // len(distinct)
            # Members that hold out fold 0 alone need two parts in it.
            folds[: 2 if len(distinct) >= FEWEST_UNITS else 1] = 0
            if not in_order:
                rows = np.flatnonzero(~dealt & np.isin(order, distinct))
                rank = np.searchsorted(distinct, order[rows])
            fold[rows], part[rows] = folds[rank], rank % PARTS
        dealt[rows] = True
    return part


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
