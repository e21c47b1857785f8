"""The work that tasks do. Between processes, all that is large comes and goes by path."""

import pickle
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from csiloc.features.base import Feature
from csiloc.files import replacing
from csiloc.io.store import open_store
from csiloc.layout import Layout
from csiloc.recipes.local import limited_threads
from csiloc.recipes.members import Fitted, MemberSpec, fit_member
from csiloc.registry.members import write_member
from csiloc.registry.project import Project
from csiloc.registry.records import RECORD
from csiloc.selection.dataset import Dataset, extract_block
from csiloc.survey import Survey

DEVICE, OUT_OF_MEMORY = "device", "out_of_memory_on"
MESSAGE = "message.pickle"
Message = TypeVar("Message")

_opened = lru_cache(1)(open_store)


def send(message: object, folder: Path) -> Path:
    """A message lives in the session's own scratch folder, between processes of one run, so it needs no format."""
    (folder / MESSAGE).write_bytes(pickle.dumps(message))
    return folder


def receive(folder: Path, kind: type[Message]) -> Message:
    message = pickle.loads((folder / MESSAGE).read_bytes())
    assert isinstance(message, kind)
    return message


@dataclass(eq=False)
class Extraction:
    """Features to compute, each into an .npy file that is already of full size."""

    layout: Layout
    features: list[Feature]
    files: list[str]

    def run(self, survey: Survey, blocks: range) -> None:
        for rows in survey.blocks()[blocks.start : blocks.stop]:
            for file, values in zip(self.files, extract_block(survey, self.layout, self.features, rows), strict=True):
                # Written, not mapped: on a full disk a mapped write kills the process with no message.
                with Path(file).open("r+b") as table:
                    table.seek((rows.start - len(survey)) * values[0].nbytes, 2)
                    table.write(values.data)


@dataclass(eq=False)
class Fitting:
    """A member to fit. `data` is the folder of its `Dataset`, and `files` holds its features by name.

    turn: the member's number in its batch, by which GPUs are dealt out.
    """

    spec: MemberSpec
    key: str
    tags: dict[str, str]
    data: str
    files: dict[str, str]
    threads: int
    device: str
    turn: int


def extract(order: Path, root: Path, store: Path, blocks: range, threads: int | None) -> None:
    """An `Extraction` on a cluster's worker, which reads the survey from `store`."""
    Project(root).offer_modules()
    with threadpool_limits(threads, "blas"):
        receive(order, Extraction).run(_opened(store), blocks)


def fit(order: Path, root: Path) -> None:
    """Fit the member, and write it to the folder `member` in `order`."""
    Project(root).offer_modules()
    work = receive(order, Fitting)
    data = receive(Path(work.data), Dataset)
    data.features = {name: np.load(file, mmap_mode="r") for name, file in work.files.items()}
    with limited_threads(work.threads, [work.spec]):
        fitted, tags = _fit_network(work, data) if work.spec.estimator.uses_torch else (fit_member(work.spec, data), {})
        with replacing(order / "member", RECORD) as draft:
            write_member(fitted, data, work.key, work.tags | tags, draft)


def _fit_network(work: Fitting, data: Dataset) -> tuple[Fitted, dict[str, str]]:
    """The member, and tags that say where it was trained."""
    import torch

    from csiloc.estimators.neural import descent

    descent.use(work.device, work.turn)
    device = str(descent.DEVICE)
    with suppress(torch.OutOfMemoryError):
        return fit_member(work.spec, data), {DEVICE: device}
    # By now the failed attempt's tensors are free, and other workers may need their room.
    torch.cuda.empty_cache()
    descent.use("cpu")
    return fit_member(work.spec, data), {DEVICE: "cpu", OUT_OF_MEMORY: device}
