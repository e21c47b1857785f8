"""Running a recipe in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from csiloc.features.base import Feature
from csiloc.parallel import cores, map_threads, progress
from csiloc.recipes.members import Fitted, MemberSpec, fit_member
from csiloc.selection.dataset import Dataset, extract_block
from csiloc.survey import Survey


def threads_per_member(members: int) -> int:
    """Every runner uses this share, because sums come out slightly differently with other thread counts."""
    return max(1, cores() // members)


@contextmanager
def limited_threads(threads: int, specs: Sequence[MemberSpec]) -> Iterator[None]:
    """Hold NumPy to `threads`, and torch too if one of these members will use it."""
    with threadpool_limits(threads):
        if not any(spec.estimator.uses_torch for spec in specs):
            yield
            return
        import torch

        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


class LocalRunner:
    """Threads, with the features in memory."""

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        tables: dict[str, np.ndarray] = {}

        def fill(rows: slice) -> None:
            for feature, block in zip(features, extract_block(survey, data.layout, features, rows), strict=True):
                tables.setdefault(feature.name, np.empty((len(survey), block.shape[1]), np.float32))[rows] = block

        map_threads(fill, survey.blocks(), "Features")
        data.features.update(tables)

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        threads = threads_per_member(len(specs))
        pool = ThreadPoolExecutor(cores() // threads)
        try:
            with limited_threads(threads, specs):
                return list(progress(pool.map(lambda spec: fit_member(spec, data), specs), "Members", len(specs)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
