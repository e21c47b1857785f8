"""The `Runner` that maps a recipe over Prefect tasks, and keeps its members in the registry."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from prefect.futures import PrefectFuture, as_completed

from csiloc.errors import CsilocError
from csiloc.estimators.base import Estimator
from csiloc.features.base import Feature
from csiloc.io.store import open_store, write_store
from csiloc.parallel import cores, progress
from csiloc.persistence import storage
from csiloc.recipes.local import threads_per_member
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.registry import code
from csiloc.registry.members import read_member
from csiloc.registry.versions import CANDIDATES, FINGERPRINT, ModelVersion
from csiloc.selection.dataset import Dataset, extract_block
from csiloc.survey import Survey
from csiloc_flows.orchestration import tasks
from csiloc_flows.orchestration.steps import Extraction, Fitting, send
from csiloc_flows.orchestration.tracked import Tracked
from csiloc_flows.services import cluster

BLOCKS_PER_TASK = 16
"""Half a gigabyte of channels: about a second's work, against a task's own cost of some hundredths."""


class FlowRunner:
    """`survey` is the job's own, opened from the session's store.

    loaded: each member's version and folder, by its estimator, which assembling leaves as it is.
    """

    def __init__(self, tracked: Tracked) -> None:
        self.tracked, self.session = tracked, tracked.session
        self.survey = open_store(tracked.session.store)
        self.loaded: dict[Estimator, tuple[ModelVersion, Path]] = {}
        self._trained = 0
        self._stores = {self.survey: tracked.session.store}
        self._on_cluster = tracked.session.compute.cluster is not None

    @property
    def tally(self) -> str:
        return f"Members: {self._trained} trained, {len(self.loaded) - self._trained} taken from the registry"

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        """Features are cached by the channels, the layout and the code: a new split or member recomputes none."""
        source = code.digest(survey.ids.tobytes(), data.level_digest, _contents(data.layout))
        files = {feature.name: self.session.features / f"{self._key(source, feature)}.npy" for feature in features}
        if missing := [feature for feature in features if not files[feature.name].exists()]:
            self._compute(survey, data, missing, files)
        for name, file in files.items():
            os.utime(file)
            data.features[name] = np.load(file, mmap_mode="r")

    def _compute(self, survey: Survey, data: Dataset, features: list[Feature], files: dict[str, Path]) -> None:
        if survey not in self._stores:
            write_store(survey, self._stores.setdefault(survey, self._folder()))
        drafts = {feature.name: self._folder() / "table.npy" for feature in features}
        for draft, row in zip(drafts.values(), extract_block(survey, data.layout, features, slice(0, 1)), strict=True):
            np.lib.format.open_memmap(draft, "w+", np.float32, (len(survey), row.shape[1]))
        blocks = survey.blocks()
        count = min(len(blocks), max(cores(), len(blocks) // BLOCKS_PER_TASK))
        futures = []
        for task, augmented in ((tasks.extract, False), (tasks.augment, True)):
            if chosen := [each for each in features if (getattr(each, "augmented", None) is not None) == augmented]:
                paths = [str(drafts[feature.name]) for feature in chosen]
                order = send(Extraction(str(self._stores[survey]), data.layout, chosen, paths), self._folder())
                for first, stop in pairwise(len(blocks) * part // count for part in range(count + 1)):
                    label = f"{task.name} samples {blocks[first].start} to {blocks[stop - 1].stop - 1}"
                    threads = max(1, cores() // len(blocks))
                    futures.append(
                        task.submit(label, order, self.session.project.root, first, stop, threads, self._on_cluster)
                    )
        list(self._finished(futures, "Features"))
        self.session.features.mkdir(exist_ok=True)
        for name, draft in drafts.items():
            draft.replace(files[name])

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        """Members that are registered already are loaded. The others are registered as each finishes, then loaded."""
        keys = [self._key(data.fingerprint, spec) for spec in specs]
        known, fitted = self.tracked.registry.versions(data.fingerprint), {}
        for key in set(keys) & set(known):
            # One that is damaged is simply trained again.
            with suppress(CsilocError, OSError):
                fitted[key] = self.load(known[key])
        if missing := {key: spec for key, spec in zip(keys, specs, strict=True) if key not in fitted}:
            orders = self._submit(missing, data, threads_per_member(len(specs)))
            for future in self._finished(list(orders), "Members"):
                key, order = orders[future]
                fitted[key] = self.load(self.tracked.add_member(order / "member", future.task_run_id))
                self._trained += 1
        return [fitted[key] for key in keys]

    def load(self, version: ModelVersion) -> Fitted:
        folder = self.tracked.registry.download(version, self._folder())
        fitted = read_member(folder)
        self.loaded[fitted.member.estimator] = version, folder
        return fitted

    def _submit(self, specs: dict[str, MemberSpec], data: Dataset, threads: int) -> dict[Any, tuple[str, Path]]:
        saved, files, orders = str(send(replace(data, features={}), self._folder())), {}, {}
        for key, spec in specs.items():
            for feature in spec.needs:
                if feature.name not in files:
                    files[feature.name] = self._file(data.features[feature.name])
            tags = self.tracked.tags | {FINGERPRINT: data.fingerprint, CANDIDATES: " ".join(self._candidates(spec))}
            needed = {feature.name: files[feature.name] for feature in spec.needs}
            order = send(Fitting(spec, key, tags, saved, needed, threads), self._folder())
            orders[tasks.fit.submit(spec.label, order, self.session.project.root, self._on_cluster)] = key, order
        return orders

    def _finished(self, futures: list[PrefectFuture[None]], label: str) -> Iterator[PrefectFuture[None]]:
        killed = cluster.killed_worker() if self._on_cluster else BrokenProcessPool
        try:
            for future in progress(as_completed(futures), label, len(futures)):
                future.result()
                yield future
        except killed:
            raise CsilocError(
                "A worker died again and again on the same task. It may have run out of memory."
            ) from None

    def _key(self, source: str, value: MemberSpec | Feature) -> str:
        """Changes with the data, the settings or the code."""
        own_code = code.candidate_fingerprint(self._candidates(value))
        return code.digest(source, _contents(value), code.member_fingerprint(), own_code)

    def _candidates(self, value: MemberSpec | Feature) -> list[str]:
        """The import paths of the user's classes in it."""
        tree = storage.contents(value)[0]
        return [path for path in self.tracked.job.candidates if json.dumps(path) in tree]

    def _file(self, table: np.ndarray) -> str:
        """The .npy file that a table is mapped from. One that a recipe made in memory is given a file."""
        if isinstance(table, np.memmap) and not isinstance(table.base, np.ndarray):
            return str(table.filename)
        np.save(file := self._folder() / "table.npy", table)
        return str(file)

    def _folder(self) -> Path:
        folder = Path(mkdtemp(dir=self.session.scratch))
        # A cluster's workers may run as another user.
        folder.chmod(self.session.scratch.stat().st_mode)
        return folder


def _contents(part: object) -> str:
    tree, arrays = storage.contents(part)
    return code.digest(tree, *(array.tobytes() for array in arrays.values()))
