"""How each array of a sample differs from the surveyed samples that the sample matches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from csiloc.estimators.neighbours.search import largest, pick
from csiloc.uncertainty.drift.reference import Reference, Signatures

NEIGHBOURS, SHORTLIST = 6, 40
VALUES_AT_ONCE = 2**22
CLOSEST = 1e-2
"""Shapes, which have length 1, are the same but for rounding if they are closer than this."""
CLEAR_DB = 8.0
"""An access point this far above the survey's weakest readings is heard by any phone."""
GRAIN_DB = 2.0
"""Added to a difference before its logarithm is taken: readings come in whole decibels, and flicker."""
FEWEST_IN_COMMON = 5
"""From this many access points, what they have in common can be told from a change in one."""


class Residuals(NamedTuple):
    """A row for each sample and a column for each array; NaN where the sample says nothing of that array.

    nearest: (samples,) the reference's row that matches best.
    mismatch: how unlike its match the array is: the log of the distance between shapes, or of decibels.
    gain: (samples, arrays, kinds) decibels above the matches' level.
    heard, expected: whether the array heard the sample, and whether it clearly heard most of the matches.
    common: (samples, 2) the mismatch and the gain that all of a scan's access points share, which those are without.
    """

    nearest: np.ndarray
    mismatch: np.ndarray
    gain: np.ndarray
    heard: np.ndarray
    expected: np.ndarray
    common: np.ndarray


@dataclass(eq=False)
class Matching:
    reference: Reference

    @cached_property
    def known(self) -> Signatures:
        return self.reference.signatures

    def residuals(self, samples: Signatures, used: np.ndarray, unit: np.ndarray | None = None) -> Residuals:
        """Samples are matched by the arrays under the mask `used`, and never with rows of their own `unit`."""
        match, parts = self._channels if self.known.shapes.shape[2] else self._scans, []
        for rows in self._batches(len(samples.levels)):
            barred = np.zeros((1, 1), bool) if unit is None else unit[rows, None] == self.reference.unit
            parts.append(match(samples.rows(rows), used, barred))
        return Residuals(*map(np.concatenate, zip(*parts, strict=True)))

    def _batches(self, count: int) -> Iterator[np.ndarray]:
        rows, arrays, values = self.known.shapes.shape
        size = max(rows, (1 if values else SHORTLIST) * arrays, arrays * values)
        yield from np.array_split(np.arange(count), min(count, 1 + count * size // VALUES_AT_ONCE))

    def _channels(self, samples: Signatures, used: np.ndarray, barred: np.ndarray) -> Residuals:
        known, heard = self.known, samples.heard
        # A product of distances, so that arrays which match closely outvote one that matches nothing.
        cost = np.where(barred, np.inf, np.zeros((len(heard), len(known.levels)))).astype(np.float32)
        for array in np.flatnonzero(used):
            rows = heard[:, array]
            cost[rows] += _log_distance(samples.shapes[rows, array] @ known.shapes[:, array].T)
        nearest = largest(-cost, min(NEIGHBOURS, cost.shape[1]))
        allowed = np.isfinite(np.take_along_axis(cost, nearest, 1))
        theirs = known.heard[nearest] & allowed[..., None]
        # All arrays answer to one match. Among several, even a moved array would find one that suits it.
        distances = _log_distance(np.vecdot(known.shapes[nearest[:, 0]], samples.shapes))
        mismatch = np.where(heard & theirs[:, 0], distances, np.nan)
        level = _mean(known.levels[nearest], theirs[..., None] & np.isfinite(known.levels[nearest]))
        expected, common = 2 * theirs.sum(1) > allowed.sum(1, keepdims=True), np.full((len(heard), 2), np.nan)
        return Residuals(nearest[:, 0], mismatch, samples.levels - level, heard, expected, common)

    @cached_property
    def _floor(self) -> float:
        return float(np.nanquantile(self.known.levels, 0.01)) - 1

    def _above_floor(self, levels: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(levels - self._floor).clip(0), np.float32)

    @cached_property
    def _strengths(self) -> np.ndarray:
        return self._above_floor(self.known.levels[..., 0])

    def _shortlist(self, own: np.ndarray, used: np.ndarray, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rows, and whether each may be used."""
        known = self._strengths
        closeness = np.where(barred, -np.inf, (own * used) @ known.T - self._squares @ used.astype(np.float32) / 2)
        rows = largest(closeness, min(SHORTLIST, len(known)))
        return rows, np.isfinite(np.take_along_axis(closeness, rows, 1))

    @cached_property
    def _heard(self) -> np.ndarray:
        return self.known.heard

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self._strengths)

    def _scans(self, samples: Signatures, used: np.ndarray, barred: np.ndarray) -> Residuals:
        levels, known = samples.levels[..., 0], self.known.levels[..., 0]
        rows, allowed = (each[:, :NEIGHBOURS] for each in self._shortlist(self._above_floor(levels), used, barred))
        gaps = np.where(used, levels - _mean(known[rows], self._heard[rows] & allowed[..., None]), np.nan)
        offset = _common(gaps)
        levels = levels - np.nan_to_num(offset)[:, None]
        rows, allowed = self._shortlist(self._above_floor(levels), used, barred)
        # Most access points are heard by neither a scan nor its matches, and need no work.
        near = samples.heard | self._heard[rows].any(1)
        columns = (~near).argsort(1, kind="stable")[:, : near.sum(1).max()]
        entries = rows[..., None] * len(used) + columns[:, None]
        levels, used, strengths = pick(levels, columns), used[columns], self._strengths.take(entries)
        own = self._above_floor(levels)
        # Each access point is predicted from the matches of all the others, so that it cannot hide its own change.
        parts = np.abs(strengths - own[:, None]) * used[:, None]
        cost = np.where(allowed, parts.sum(2), np.inf)
        others = cost[..., None] - parts
        count = min(NEIGHBOURS, rows.shape[1])
        chosen = (others <= np.partition(others, count - 1, axis=1)[:, count - 1 : count]) & allowed[..., None]
        theirs = chosen & self._heard.take(entries)
        strength, expected = _mean(strengths, chosen), 2 * theirs.sum(1) > chosen.sum(1)
        clear = strength > CLEAR_DB
        # Phones miss an access point now and then, so a miss says nothing of its level.
        telling = pick(samples.heard, columns) & (clear | (own > CLEAR_DB))
        mismatch = np.where(telling, np.log(np.abs(own - strength) + GRAIN_DB), np.nan)
        shared = _common(np.where(used, mismatch, np.nan))
        gain = np.where(clear, levels - _mean(known.take(entries), theirs), np.nan)
        nearest = pick(rows, cost.argmin(1)[:, None])[:, 0]
        audible = strength + np.nan_to_num(offset).clip(None, 0)[:, None] > CLEAR_DB
        # A scan of few access points has nothing in common taken out, so it is set on the same scale.
        mismatch -= np.where(np.isnan(shared), np.log(2 * GRAIN_DB), shared)[:, None]

        def widened(values: np.ndarray, filling: float) -> np.ndarray:
            np.put_along_axis(wide := np.full(near.shape, filling, values.dtype), columns, values, 1)
            return wide

        return Residuals(
            nearest, widened(mismatch, np.nan), widened(gain, np.nan)[..., None], samples.heard,
            widened(expected & audible, False), np.column_stack([shared, offset]),
        )  # fmt: skip

    def filled(self, levels: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """Scans with the access points under the mask `left_out` as the matches of the others heard them."""
        levels, known = np.where(left_out, np.nan, levels), self.known.levels[:, left_out, 0]
        for rows in self._batches(len(levels)):
            nearest = self._shortlist(self._above_floor(levels[rows]), ~left_out, np.zeros((1, 1), bool))[0]
            theirs = known[nearest[:, :NEIGHBOURS]]
            likely = (np.isfinite(theirs).mean(1) >= 0.5) & np.isfinite(levels[rows]).any(1, keepdims=True)
            levels[np.ix_(rows, left_out)] = np.where(likely, _mean(theirs, np.isfinite(theirs)), np.nan)
        return levels


def _log_distance(cosine: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(2 - 2 * cosine, np.float32(CLOSEST**2))) / 2)


def _common(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values).sum(1) >= FEWEST_IN_COMMON, median(values, 1), np.nan)


def _mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean of the masked values along axis 1; NaN where there are none."""
    count = mask.sum(1)
    return np.where(count > 0, np.where(mask, values, 0).sum(1) / count.clip(1), np.nan)


def median(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """`np.nanmedian`, but quick on many short columns, and quiet on an empty one."""
    ordered, count = np.sort(values, axis), np.isfinite(values).sum(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, index.clip(0), axis) for index in ((count - 1) // 2, count // 2))
    return np.asarray(((low + high) / 2).squeeze(axis))
