"""Letting a survey's newest visit count for more than the older ones, where validation says that it should.

No sample is dropped. The quick members are fitted a second time on the newest visit alone, and the combiner, which
learns mostly from that visit, decides for each sample between them and those that know the whole survey.
"""

from dataclasses import replace

import numpy as np

from csiloc.recipes.baselines import PlainSearch, affordable, baseline_features
from csiloc.recipes.members import MemberSpec
from csiloc.recipes.stage import Stage, Workspace
from csiloc.reporting.metrics import clearly_lower
from csiloc.selection.dataset import ENVIRONMENT

FEWEST_FOLDS = 3
"""The newest visit must span this many folds, so that some of it can train while the rest validates."""
LEAST_GAIN = 0.05
MOST_QUERIES = 2000


def favouring_the_newest(work: Workspace, stages: list[Stage]) -> list[Stage]:
    """The stages, with further members where old rows mislead. Those rows are marked in `work.data.outdated`."""
    data, outdated = work.data, np.zeros(len(work.data.ids), bool)
    for number in np.unique(data.environment[data.newest]):
        here = data.environment == number
        if _old_rows_mislead(work, here):
            outdated |= here & ~data.newest
    if not outdated.any():
        return stages
    data.outdated = outdated
    why = (
        "On the newest visit, a plain kNN did clearly better without the earlier ones. Members were therefore also "
        "fitted to that visit alone, and it counted most in choosing and weighting them, and alone in the radius."
    )
    return [
        replace(stage, members=stage.members + _newest_only(stage), notes=stage.notes | {"Visits": {"why": why}})
        if stage.task != ENVIRONMENT and outdated[data.rows(stage.task)].any()
        else stage
        for stage in stages
    ]


def _newest_only(stage: Stage) -> list[MemberSpec]:
    quick = [spec for spec in stage.members if not spec.estimator.is_slow]
    return [replace(spec, name=f"{spec.name} newest", newest_only=True) for spec in quick]


def _old_rows_mislead(work: Workspace, here: np.ndarray) -> bool:
    data = work.data
    rows = np.flatnonzero(here & data.newest & (data.split.fold >= 0))
    if len(np.unique(data.split.fold[rows])) < FEWEST_FOLDS:
        return False
    work.extract(features := baseline_features(data.layout).values())
    tables = [data.features[feature.name] for feature in features]
    rows = rows[:: 1 + len(rows) // MOST_QUERIES]
    search = PlainSearch(data, rows[affordable(len(rows), data, [table.shape[1] for table in tables])])
    everything, newest = (
        min((losses for table in tables for losses in search.losses(table, search.known & among).values()), key=np.mean)
        for among in (here, here & data.newest)
    )
    enough = newest.mean() < (1 - LEAST_GAIN) * everything.mean()
    return bool(enough and clearly_lower(newest, everything, data.split.unit[search.rows]))
