"""Searching scans by the Sørensen distance (Torres-Sospedra et al., 2015), which reads only what a scan heard."""

from functools import cached_property

import numpy as np

from csiloc.estimators.neighbours.search import largest, page_means, page_size, pages_to_read, pick, trial_rows
from csiloc.estimators.scans.readings import strongest

MOST_READINGS = 256
"""Of one scan, the strongest. So many bytes still sum within 16 bits."""


def whole(strengths: np.ndarray) -> np.ndarray:
    return np.asarray((strengths + 0.5).clip(0, 255).astype(np.uint8))


class Readings:
    """What some scans heard: (scans, readings) `column` and `level`, the strongest first, and (scans,) `counts`."""

    def __init__(self, scans: np.ndarray) -> None:
        self.column, self.level = (each[:, :MOST_READINGS] for each in strongest(scans))
        self.counts = np.minimum((scans > 0).sum(1), MOST_READINGS)
        self._totals = self.level.sum(1, keepdims=True, dtype=np.float32) + 1e-3

    def similarity(self, table: np.ndarray, totals: np.ndarray, pages: np.ndarray | None = None) -> np.ndarray:
        """Half of 1 less the distance, to each scan of an (access points, scans) table with those `totals`.

        With (scans, any) `pages`, the table is (access points, pages, size), and each scan reads its own pages.
        """
        shared = np.empty((len(self.counts), totals.shape[-1]), np.float32)
        flat = table.reshape(-1, table.shape[-1])
        for row, count in enumerate(self.counts.tolist()):
            rows = self.column[row, :count]
            if pages is not None:
                rows = rows[:, None] * table.shape[1] + pages[row]
            heard = flat.take(rows, 0).reshape(count, shared.shape[1])
            shared[row] = np.add.reduce(np.minimum(heard, self.level[row, :count, None], out=heard), 0, np.uint16)
        shared /= totals + self._totals
        return shared


class ScanIndex:
    """Of (access points, scans) bytes in `page_order`. A search reads so many `pages`, or all."""

    def __init__(self, scans: np.ndarray, pages: int = 0) -> None:
        self._scans, self._pages, self._size = scans, pages, page_size(scans.shape[1])
        self._totals = scans.sum(0, dtype=np.uint32).astype(np.float32)

    @cached_property
    def _paged(self) -> tuple[np.ndarray, np.ndarray]:
        """The table and its totals. The last page is filled up with scans whose similarity to any is negative."""
        missing = -len(self._totals) % self._size
        table = np.pad(self._scans, ((0, 0), (0, missing)), constant_values=255)
        totals = np.pad(self._totals, (0, missing), constant_values=-(2**17))
        return table.reshape(len(table), -1, self._size), totals.reshape(-1, self._size)

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray]:
        means = np.ascontiguousarray(whole(page_means(self._scans.T)).T)
        return means, means.sum(0, dtype=np.float32)

    def pages_to_read(self, count: int) -> int:
        asked = Readings(self._scans.T[trial_rows(len(self._totals))])
        return pages_to_read(asked.similarity(self._scans, self._totals), asked.similarity(*self._means), count)

    def search(self, asked: Readings, count: int, hidden: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(asked, count) the nearest scans and their distances, leaving out those under the `hidden` mask."""
        if self._pages and hidden is None:
            (table, totals), pages = self._paged, largest(asked.similarity(*self._means), self._pages)
            similarity = asked.similarity(table, totals[pages].reshape(len(pages), -1), pages)
            slot, row = np.divmod(best := largest(similarity, count), self._size)
            # A scan that heard nothing is as like the filling as any other.
            nearest = np.minimum(pick(pages, slot) * self._size + row, len(self._totals) - 1)
            return nearest, 1 - 2 * pick(similarity, best)
        similarity = asked.similarity(self._scans, self._totals)
        if hidden is not None:
            similarity[hidden] = -1
        nearest = largest(similarity, min(count, len(self._totals)))
        if hidden is not None:
            # Where too few scans are left, they repeat, so that no hidden one gives the answer away.
            visible = np.count_nonzero(~hidden, axis=1)[:, None].clip(1)
            nearest = pick(nearest, np.arange(nearest.shape[1]) % visible)
        return nearest, 1 - 2 * pick(similarity, nearest)
