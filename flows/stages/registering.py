"""Filling the registry from a survey's folder of results, whatever became of it since the model was trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from csiloc import read
from csiloc.inference.model import Model
from csiloc.recipes.comparison import Comparison, compare
from csiloc.recipes.local import LocalRunner
from csiloc.recipes.members import Fitted, MemberSpec
from csiloc.recipes.training import train
from csiloc.registry import keys
from csiloc.registry.members import read_member
from csiloc.registry.records import RECORD, Record
from csiloc.registry.runs import Run
from csiloc.registry.versions import FINGERPRINT, ModelVersion, Registry
from csiloc.selection.dataset import Dataset
from csiloc_flows.params import Job
from csiloc_flows.results import REPORT


def restore(registry: Registry, folder: Path) -> ModelVersion:
    """The model's version. It and its members are registered, or given their files back, where that is needed."""
    record = Record.read(folder / "model")
    known = registry.versions(record.tags[FINGERPRINT])

    def restore_members(parent: Run | None) -> None:
        for member in sorted(file.parent for file in folder.glob(f"members/*/{RECORD}")):
            if member.name in known:
                registry.restore(known[member.name], member)
            else:
                known[member.name] = registry.add(member, parent)

    if version := known.get(record.key):
        restore_members(None)
        registry.restore(version, folder / "model")
        return version
    with registry.running(record) as run:
        restore_members(run)
        registry.attach(run, list(folder.glob(REPORT)))
        return registry.register(run, record, folder / "model", [known[key] for key in record.members if key in known])


def compare_stored(job: Job, folder: Path, champion: Model) -> Comparison:
    """A comparison needs the challenger's held-out predictions, so its stored members are combined once more."""
    runner = _StoredMembers(folder / "members", job.candidates)
    return compare(train(read(job.data, job.read), job.settings, runner), champion)


@dataclass
class _StoredMembers(LocalRunner):
    folder: Path
    candidates: list[str]

    def fit(self, specs: Sequence[MemberSpec], data: Dataset) -> list[Fitted]:
        folders = [self.folder / keys.key(data.fingerprint, spec, self.candidates) for spec in specs]
        if all(folder.is_dir() for folder in folders):
            return [read_member(folder) for folder in folders]
        return super().fit(specs, data)
