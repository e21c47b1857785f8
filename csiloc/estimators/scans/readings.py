"""Levels above the receiver's sensitivity, and how another phone or day changes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from csiloc.estimators.base import Prediction
from csiloc.estimators.neighbours.search import pick

WEAKEST_SHARE = 0.005
"""Of the readings, taken for outliers below the receiver's sensitivity."""
NOISE_DB, OFFSET_DB = 5.0, 4.0
"""Standard deviations: the largest of a reading's own change, and that of the change common to a scan."""
LOST_SHARE = 0.4
"""The most of a scan's readings that go missing, as they do in a quick scan and when access points are removed."""
CUT_SHORT = 0.08
"""The share of scans that were cut short, and may have lost nearly all their readings."""
SENSITIVITY_DB = (-5.0, 7.0)
"""The range of another receiver's weakest reading, from the survey's."""


@dataclass(eq=False)
class Reception:
    """columns: the access points that an estimator uses. sensitivity: the level just below the weakest readings."""

    columns: np.ndarray
    sensitivity: float

    @classmethod
    def of(cls, levels: np.ndarray, most: int) -> "Reception":
        """Keeps the `most` access points that were heard most often, and none that never was."""
        heard = levels > 0
        counts = heard.sum(0)
        columns = np.sort(np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 1, most)])
        return cls(columns, float(np.quantile(levels[heard], WEAKEST_SHARE)) - 1 if heard.any() else 0.0)

    def strengths(self, levels: np.ndarray) -> np.ndarray:
        """(samples, columns) decibels above the sensitivity: at least 1 where heard, and otherwise 0."""
        used = levels.take(self.columns, axis=1)
        return np.asarray((used - self.sensitivity).clip(1, np.inf) * (used > 0), np.float32)


def perturbed(strengths: np.ndarray, rng: np.random.Generator, severity: np.ndarray | float = 1.0) -> np.ndarray:
    """The scans as another phone might hear them on another day. `severity` may differ from scan to scan."""
    count, width = strengths.shape
    noise, lost, weakest, offset = severity * np.array(
        [
            rng.uniform(0, NOISE_DB, count),
            rng.uniform(0, LOST_SHARE, count) + (rng.random(count) < CUT_SHORT) * rng.uniform(0.3, 0.6, count),
            rng.uniform(*SENSITIVITY_DB, count),
            rng.normal(0, OFFSET_DB, count),
        ]
    )
    heard = np.flatnonzero(strengths > 0)
    scan = heard // width
    values = strengths.take(heard) + offset[scan] + noise[scan] * rng.standard_normal(len(heard))
    kept = (rng.random(len(heard)) >= lost[scan]) & (values > weakest[scan].clip(0))
    result = np.zeros(strengths.shape, np.float32)
    result.put(heard[kept], values[kept])
    return result


def strongest(strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(samples, readings) columns and strengths of what each scan heard. Shorter scans end in zeros."""
    # Bytes are sorted by radix, which is quicker than any comparison.
    weakness = 255 - strengths.clip(0, 255).astype(np.uint8)
    column = weakness.argsort(1, kind="stable")[:, : (strengths > 0).sum(1).max()]
    return column, pick(strengths, column)


def in_batches(locate: Callable[[np.ndarray], Prediction], strengths: np.ndarray, size: int) -> Prediction:
    """A batch costs as much as if each scan were its longest, and reads all access points that any of them heard.

    So scans of about one length, and then those with the same strongest access point, go together.
    """
    if len(strengths) <= size:
        return locate(strengths)
    order = np.lexsort([strengths.argmax(1), np.log2((strengths > 0).sum(1) + 1) // 0.5])
    parts = [locate(strengths[order[start : start + size]]) for start in range(0, len(order), size)]
    return Prediction.joined(parts)[order.argsort()]
