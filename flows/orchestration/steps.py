"""The work that tasks do in other processes. All that is large comes and goes by path."""

import pickle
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
from csiloc.recipes.members import MemberSpec, fit_member
from csiloc.registry.members import write_member
from csiloc.registry.project import Project
from csiloc.registry.records import RECORD
from csiloc.selection.dataset import Dataset, extract_block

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
    """Features to compute from the survey in `store`, each into an .npy file that is already of full size."""

    store: str
    layout: Layout
    features: list[Feature]
    files: list[str]


@dataclass(eq=False)
class Fitting:
    """A member to fit. `data` is the folder of its `Dataset`, and `files` holds its features by name."""

    spec: MemberSpec
    key: str
    tags: dict[str, str]
    data: str
    files: dict[str, str]
    threads: int


def extract(order: Path, root: Path, blocks: range, threads: int) -> None:
    Project(root).offer_modules()
    work = receive(order, Extraction)
    survey = _opened(work.store)
    with threadpool_limits(threads):
        for rows in survey.blocks()[blocks.start : blocks.stop]:
            for file, values in zip(work.files, extract_block(survey, work.layout, work.features, rows), strict=True):
                # Written, not mapped: on a full disk a mapped write kills the process with no message.
                with Path(file).open("r+b") as table:
                    table.seek((rows.start - len(survey)) * values[0].nbytes, 2)
                    table.write(values.data)


def fit(order: Path, root: Path) -> None:
    """Fit the member, and write it to the folder `member` in `order`."""
    Project(root).offer_modules()
    work = receive(order, Fitting)
    data = receive(Path(work.data), Dataset)
    data.features = {name: np.load(file, mmap_mode="r") for name, file in work.files.items()}
    with limited_threads(work.threads, [work.spec]):
        fitted = fit_member(work.spec, data)
        with replacing(order / "member", RECORD) as draft:
            write_member(fitted, data, work.key, work.tags, draft)
