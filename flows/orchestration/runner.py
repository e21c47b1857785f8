"""The `Runner` that maps a recipe over Prefect tasks, and keeps its members in the registry."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from prefect.futures import PrefectFuture, as_completed
from threadpoolctl import threadpool_limits

from csiloc.errors import CsilocError
from csiloc.estimators.base import Estimator
from csiloc.features.base import Feature, distinct
from csiloc.io.store import write_store
from csiloc.parallel import cores, progress
from csiloc.recipes.baselines import baseline_features
from csiloc.recipes.local import threads_per_member
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.registry import code, keys
from csiloc.registry.members import read_member
from csiloc.registry.records import Record
from csiloc.registry.versions import CANDIDATES, FINGERPRINT, ModelVersion, uri
from csiloc.selection.dataset import Dataset, extract_block
from csiloc.survey import Survey
from csiloc_flows.orchestration import steps, tasks
from csiloc_flows.orchestration.launch import say
from csiloc_flows.orchestration.linked import LinkedRun
from csiloc_flows.orchestration.steps import Extraction, Fitting, send
from csiloc_flows.services import cluster, workers

BLOCKS_PER_TASK = 16
"""Half a gigabyte of channels: about a second's work, against a task's own cost of some hundredths."""


class FlowRunner:
    """With `for_report`, the first pass over the survey also extracts the features of the report's baselines.

    loaded: each member's version and folder, by its estimator, which assembling leaves as it is.
    """

    def __init__(self, linked: LinkedRun, for_report: bool = True) -> None:
        self.linked, self.session, self._for_report = linked, linked.session, for_report
        self.loaded: dict[Estimator, tuple[ModelVersion, Path]] = {}
        self._trained = 0
        self._shown: set[str] = set()
        self._stores: dict[Survey, Path] = {}
        self._on_cluster = linked.session.compute.cluster is not None

    @property
    def tally(self) -> str:
        return f"Members: {self._trained} trained, {len(self._shown) - self._trained} taken from the registry"

    def extract(self, survey: Survey, data: Dataset, features: list[Feature]) -> None:
        """Features are cached by the channels, the layout and the code: a new split or member recomputes none."""
        if self._for_report:
            wanted = distinct([*features, *baseline_features(data.layout).values()])
            features = [feature for feature in wanted if feature.name not in data.features]
        source = code.digest(survey.ids.tobytes(), data.level_digest, keys.contents(data.layout))
        files = {feature.name: self.session.features / f"{self._key(source, feature)}.npy" for feature in features}
        if missing := [feature for feature in features if not files[feature.name].exists()]:
            self._compute(survey, data, missing, files)
        for name, file in files.items():
            os.utime(file)
            data.features[name] = np.load(file, mmap_mode="r")

    def _compute(self, survey: Survey, data: Dataset, features: list[Feature], files: dict[str, Path]) -> None:
        drafts = {feature.name: self._folder() / "table.npy" for feature in features}
        for draft, row in zip(drafts.values(), extract_block(survey, data.layout, features, slice(0, 1)), strict=True):
            np.lib.format.open_memmap(draft, "w+", np.float32, (len(survey), row.shape[1]))
        blocks, futures = survey.blocks(), []
        count = min(len(blocks), max(cores(), len(blocks) // BLOCKS_PER_TASK))
        # As `map_threads` shares them, since sums come out slightly differently with other thread counts.
        threads = max(1, cores() // len(blocks)) if len(blocks) > 1 else None
        with threadpool_limits(threads, "blas"):
            for task, augmented in ((tasks.extract, False), (tasks.augment, True)):
                if chosen := [one for one in features if (getattr(one, "augmented", None) is not None) == augmented]:
                    extraction = Extraction(data.layout, chosen, [str(drafts[feature.name]) for feature in chosen])
                    work = self._extracting(extraction, survey, threads)
                    for first, stop in pairwise(len(blocks) * part // count for part in range(count + 1)):
                        label = f"{task.name} samples {blocks[first].start} to {blocks[stop - 1].stop - 1}"
                        futures.append(task.submit(label, partial(work, range(first, stop))))
            list(self._finished(futures, "Features"))
        self.session.features.mkdir(exist_ok=True)
        for name, draft in drafts.items():
            draft.replace(files[name])

    def _extracting(self, extraction: Extraction, survey: Survey, threads: int | None) -> Callable[[range], None]:
        """On this machine, threads read the survey where it is. Only a cluster needs a copy."""
        if not self._on_cluster:
            return partial(extraction.run, survey)
        if survey not in self._stores:
            write_store(survey, self._stores.setdefault(survey, self._folder()))
        order = send(extraction, self._folder())
        return partial(steps.extract, order, self.session.project.root, self._stores[survey], threads=threads)

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        """Members that are registered already are loaded. The others are registered as each finishes, then loaded."""
        wanted = [(self._key(data.fingerprint, spec), spec) for spec in specs]
        known, fitted = self.linked.registry.versions(data.fingerprint), {}
        for key in filter(known.__contains__, dict(wanted)):
            # One that is damaged is simply trained again.
            with suppress(CsilocError):
                fitted[key] = self.reuse(known[key])
        if missing := {key: spec for key, spec in wanted if key not in fitted}:
            orders = self._submit(missing, data, threads_per_member(len(specs)))
            for future in self._finished(list(orders), "Members"):
                key, folder = orders[future]
                if device := Record.read(folder).tags.get(steps.OUT_OF_MEMORY):
                    say(f"{missing[key].label} ran out of memory on {device}, so it was trained on the CPU.")
                version = self.linked.add_member(folder, future.task_run_id)
                fitted[key] = self._load(version, folder)
                self._shown.add(uri(version))
                self._trained += 1
        return [fitted[key] for key, _ in wanted]

    def reuse(self, version: ModelVersion) -> Fitted:
        """Load a registered member, and show it in this run in both UIs."""
        fitted = self._load(version, folder := self.linked.registry.download(version, self._folder()))
        if uri(version) not in self._shown:
            self.linked.add_reused(version, folder, tasks.reuse(f"{version.tags['title']} (reused)"))
            self._shown.add(uri(version))
        return fitted

    def _load(self, version: ModelVersion, folder: Path) -> Fitted:
        fitted = read_member(folder)
        self.loaded[fitted.member.estimator] = version, folder
        return fitted

    def _submit(self, specs: dict[str, MemberSpec], data: Dataset, threads: int) -> dict[Any, tuple[str, Path]]:
        """Each task's future, with its member's key and the folder that the member will be in."""
        saved, files, orders = str(send(replace(data, features={}), self._folder())), {}, {}
        for turn, (key, spec) in enumerate(specs.items()):
            for feature in spec.needs:
                if feature.name not in files:
                    files[feature.name] = self._file(data.features[feature.name])
            candidates = " ".join(keys.candidates_in(spec, self.linked.job.candidates))
            tags = self.linked.tags | {FINGERPRINT: data.fingerprint, CANDIDATES: candidates}
            needed = {feature.name: files[feature.name] for feature in spec.needs}
            fitting = Fitting(spec, key, tags, saved, needed, threads, self.session.compute.device, turn)
            work = partial(steps.fit, order := send(fitting, self._folder()), self.session.project.root)
            # A Dask worker is a process of its own already.
            future = tasks.fit.submit(spec.label, work if self._on_cluster else partial(workers.call, work))
            orders[future] = key, order / "member"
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

    def _key(self, source: str, part: MemberSpec | Feature) -> str:
        return keys.key(source, part, self.linked.job.candidates)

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
