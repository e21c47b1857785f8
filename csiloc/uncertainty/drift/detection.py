"""Which arrays differ from the survey by more than the survey's own held-out samples do.

Only residuals against matched samples are tested, never the distribution of the samples themselves, which would change
with where the device happens to be.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from csiloc.uncertainty.drift.limits import FEWEST_VALUES, Limits, Spread, median_of
from csiloc.uncertainty.drift.matching import Matching, Residuals, median
from csiloc.uncertainty.drift.reference import Reference, Signatures

MOST_HELD_OUT = 1500
LEAST_SHAPE, LEAST_GAIN_DB = np.log(1.25), 3.0
LEAST_SCAN_MISMATCH, LEAST_SCAN_DB = np.log(1.6), 5.0
LEAST_COMMON_MISMATCH, LEAST_COMMON_DB = np.log(1.6), 10.0
"""However steady the survey was, smaller changes than these come with the crowd, the weather or another phone."""
DEAD_DB = -20.0
DEAD_SHARE = 0.1
"""An array is dead if it heard less than this share of the samples that it should have."""
LEAST_MISSES, ALWAYS_HEARD = 0.03, 0.95
MOST_ROUNDS, WORST_SHARE = 4, 0.7
"""A changed array spoils the matches a little, so each round sets aside only those close to the worst score."""

Kind = Literal["dead", "moved", "gain"]


class ArrayChange(NamedTuple):
    kind: Kind
    gain_db: float | None = None


@dataclass(frozen=True)
class Drift:
    """A score is a change over its limit: above 1, it is more than chance.

    changes: by the array's number. scores: (arrays,) each one's largest; NaN where the samples say nothing of it.
    common: for scans, the scores of what all access points share: their mismatch, and their offset with its sign.
    spots: the effective number of spots that the samples cover.
    """

    changes: dict[int, ArrayChange]
    scores: np.ndarray
    common: tuple[float, float] = (0.0, 0.0)
    spots: float = 1.0

    @property
    def score(self) -> float:
        return float(np.nanmax(np.abs([*self.scores, *self.common])))


def detect(reference: Reference, samples: Signatures, group: np.ndarray, ignored: np.ndarray) -> Drift:
    """Test every array but those under the mask `ignored`. The worst are set aside, and the rest matched again.

    group: (samples,) the walk or day of each.
    """
    matching, used = Matching(reference), ~ignored
    held = np.unique(np.linspace(0, len(reference.unit) - 1, MOST_HELD_OUT).astype(int))
    changes: dict[int, ArrayChange] = {}
    drift = Drift(changes, scores := np.full(len(used), np.nan))
    for remaining in reversed(range(MOST_ROUNDS)):
        heard, rows = (samples.heard & used).any(1), held[(matching.known.heard[held] & used).any(1)]
        if not (heard.any() and len(rows)):
            break
        usual = matching.residuals(matching.known.rows(rows), used, reference.unit[rows])
        new = matching.residuals(samples.rows(heard), used)
        spreads = Spread(reference.cell[rows], reference.group[rows]), Spread(reference.cell[new.nearest], group[heard])
        is_scans = not reference.shapes.shape[2]
        test = _Test(usual, new, Limits(*spreads, int(used.sum()), not is_scans), is_scans)
        scores[used] = np.fmax.reduce([test.silence, test.mismatch, test.gain])[used]
        drift = Drift(changes, scores, test.common(), float(test.limits.spots(np.ones((heard.sum(), 1), bool))[0]))
        if not (beyond := used & (scores > 1)).any():
            break
        for array in np.flatnonzero(beyond & (scores >= WORST_SHARE * scores[beyond].max() * bool(remaining))).tolist():
            changes[array], used[array] = test.change(array), False
    return drift


@dataclass(eq=False)
class _Test:
    """Tests the residuals of new samples against those of held-out ones. The scores have a value for each array."""

    usual: Residuals
    new: Residuals
    limits: Limits
    is_scans: bool

    @cached_property
    def mismatch(self) -> np.ndarray:
        if self.is_scans:
            return self.limits.shift(self.usual.mismatch, self.new.mismatch, LEAST_SCAN_MISMATCH).clip(0)
        return self.limits.shift(*self.limits.against_cells(self.usual.mismatch, self.new.mismatch), LEAST_SHAPE).clip(
            0
        )

    @cached_property
    def gain(self) -> np.ndarray:
        least, kinds = LEAST_SCAN_DB if self.is_scans else LEAST_GAIN_DB, range(self.new.gain.shape[2])
        shifts = [self.limits.shift(self.usual.gain[..., kind], self.new.gain[..., kind], least) for kind in kinds]
        return np.asarray(np.fmax.reduce(np.abs(shifts)))

    @cached_property
    def silence(self) -> np.ndarray:
        """For an array that fell silent, the log of the chance of missing so many spots, over that of the limit."""
        usual, new = self.usual, self.new
        due, missed = usual.expected.sum(0), (usual.expected & ~usual.heard).sum(0)
        misses = np.maximum(missed / due.clip(1), max(missed.sum() / max(due.sum(), 1), LEAST_MISSES))
        score = self.limits.spots(new.expected) * np.log(misses) / np.log(self.limits.level)
        # An array that heard the whole survey must hear any one spot.
        score = np.where(usual.heard.mean(0) > ALWAYS_HEARD, np.maximum(score, 2), score)
        count = new.expected.sum(0)
        silent = (new.heard & new.expected).sum(0) < DEAD_SHARE * count
        return np.where(count >= FEWEST_VALUES, score * silent, np.nan)

    def common(self) -> tuple[float, float]:
        mismatch, offset = (
            float(np.nan_to_num(self.limits.shift(self.usual.common[:, [n]], self.new.common[:, [n]], least))[0])
            for n, least in enumerate((LEAST_COMMON_MISMATCH, LEAST_COMMON_DB))
        )
        return max(mismatch, 0.0), offset

    def change(self, array: int) -> ArrayChange:
        gains, usual = self.new.gain[:, array], self.usual.gain[:, array]
        shifts = np.nan_to_num(median_of(gains) - median_of(usual))
        decibels, moved = float(shifts[np.abs(shifts).argmax()]), self.mismatch[array] > 1
        if self.silence[array] > 1 or (moved and decibels < DEAD_DB and not self.is_scans):
            return ArrayChange("dead")
        if self.is_scans:
            # Another gain shifts every reading alike, and a move does not.
            moved = not self.gain[array] > 1 or median(np.abs(gains - decibels))[0] > 2 * median(np.abs(usual))[0]
        return ArrayChange("moved") if moved else ArrayChange("gain", decibels)
