"""Registering model folders, finding them again, and loading them back."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from csiloc.errors import CsilocError
from csiloc.registry import store
from csiloc.registry.packaging import MANIFEST, write_wrapping
from csiloc.registry.project import Project
from csiloc.registry.records import MEMBER, Record
from csiloc.registry.runs import KEY, KIND, Runs, every, search, unless_present

FINGERPRINT, CANDIDATES = "data_fingerprint", "csiloc.candidates"


def uri(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


class Registry(Runs):
    """A survey's models are the versions of `SURVEY`, and their members those of `SURVEY-members`."""

    @cached_property
    def _names(self) -> set[str]:
        """The registered models that are known to exist."""
        return set()

    def versions(self, fingerprint: str) -> dict[str, ModelVersion]:
        """By key, the newest version that was trained on this data: of any survey's members, or this one's models."""
        found = every(self.client.search_model_versions, f"tags.{FINGERPRINT} = '{fingerprint}'")
        found.sort(key=lambda version: version.creation_timestamp)
        return {
            version.tags[KEY]: version
            for version in found
            if version.tags.get(KIND) == MEMBER or version.name == self.survey
        }

    def add(self, folder: Path, parent: Run | None = None, tags: dict[str, str] | None = None) -> ModelVersion:
        """Log a folder as a run of its own, and register it."""
        record = Record.read(folder).tagged(tags or {})
        with self.running(record, parent) as run:
            return self.register(run, record, folder)

    def register(self, run: Run, record: Record, folder: Path) -> ModelVersion:
        """The version comes last, so one that exists has all its files."""
        self.log(run, record)
        self._upload(run.info.run_id, record, folder)
        name = f"{self.survey}-members" if record.kind == MEMBER else self.survey
        if name not in self._names:
            unless_present(self.client.create_registered_model, name)
            self._names.add(name)
        tags = {KEY: record.key, KIND: record.kind, FINGERPRINT: record.tags[FINGERPRINT], "title": record.title}
        tags |= {name: value for name, value in record.tags.items() if name.startswith("member_")}
        return self.client.create_model_version(
            name, f"{run.info.artifact_uri}/model", run.info.run_id, tags, await_creation_for=0
        )

    def has_files(self, version: ModelVersion) -> bool:
        return any(Path(file.path).name == MANIFEST for file in self.client.list_artifacts(version.run_id, "model"))

    def mend(self, version: ModelVersion, folder: Path) -> None:
        """Put back the files of a version that has lost them."""
        if not self.has_files(version):
            self._upload(version.run_id, Record.read(folder), folder)

    def download(self, version: ModelVersion, folder: Path) -> Path:
        """Copy a version's files to a new place under `folder`, and return that place."""
        target = folder / f"{version.name}-{version.version}"
        target.mkdir(parents=True, exist_ok=True)
        try:
            return _fetch(self.client, version, target)
        except MlflowException as error:
            raise CsilocError(f"The files of {uri(version)} cannot be fetched: {error.message}") from None

    def _upload(self, run_id: str, record: Record, folder: Path) -> None:
        self.client.log_artifacts(run_id, str(folder), "model")
        with TemporaryDirectory() as scratch:
            write_wrapping(Path(scratch), run_id, record.tags.get(CANDIDATES, "").split())
            self.client.log_artifacts(run_id, scratch, "model")


def matching_members(client: MlflowClient, expression: str) -> list[tuple[Run, ModelVersion]]:
    """The registered members whose finished runs match a filter, each once, in the order of their names."""
    runs = {run.info.run_id: run for run in search(client, expression) if run.info.status == "FINISHED"}
    found = every(client.search_model_versions, f"tags.{KIND} = '{MEMBER}'")
    found.sort(key=lambda version: (version.tags["title"], version.creation_timestamp))
    return list({each.tags[KEY]: (runs[each.run_id], each) for each in found if each.run_id in runs}.values())


def member_tags(members: list[ModelVersion]) -> dict[str, str]:
    """Tags that name a model's members: a tag each, since one tag holds only so much text."""
    return {f"member_{number:03}": f"{uri(member)} run {member.run_id}" for number, member in enumerate(members, 1)}


def resolve(client: MlflowClient, address: str) -> ModelVersion:
    """The version that `models:/NAME@ALIAS`, `models:/NAME/NUMBER` or `models:/NAME/latest` names."""
    path = address.removeprefix("models:/")
    name, by_number, which = path.partition("/")
    try:
        if by_number and which == "latest":
            return max(client.get_registered_model(name).latest_versions, key=lambda version: int(version.version))
        if by_number:
            return client.get_model_version(name, which)
        if "@" in path:
            return client.get_model_version_by_alias(*path.rsplit("@", 1))
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise CsilocError(f"{address} is not in the registry: {error.message}") from None
    raise CsilocError(f"{address} names no version. Write models:/NAME@champion or models:/NAME/NUMBER.")


@contextmanager
def download_model(address: str) -> Iterator[Path]:
    """The folder of a registered model, for as long as the block lasts."""
    with TemporaryDirectory(prefix="csiloc-") as scratch:
        with store.explained():
            client = store.connect(Project.find(), create=False)
            folder = _fetch(client, resolve(client, address), Path(scratch))
        yield folder


def _fetch(client: MlflowClient, version: ModelVersion, folder: Path) -> Path:
    return Path(download_artifacts(version.source, dst_path=str(folder), tracking_uri=client.tracking_uri))
