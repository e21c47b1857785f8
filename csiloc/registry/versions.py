"""Registering model folders, finding them again, and loading them back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from csiloc.errors import CsilocError
from csiloc.registry import pages, store
from csiloc.registry.packaging import MANIFEST, write_wrapping
from csiloc.registry.project import Project
from csiloc.registry.records import MEMBER, Record
from csiloc.registry.runs import KEY, KIND, NOTE, Runs, every, search, unless_present

FINGERPRINT, CANDIDATES, REUSED = "data_fingerprint", "csiloc.candidates", "reused"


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

    def show_reused(self, member: ModelVersion, folder: Path, parent: Run, tags: dict[str, str]) -> Run:
        """Log a registered member under another run that uses it, with its figures but no second copy of its files."""
        record, page = Record.read(folder), pages.version_page(member.name, member.version)
        note = f"Not trained again: this is {pages.link(f'version {member.version} of {member.name}', page)}."
        tags = tags | {REUSED: uri(member), NOTE: f"{note} {tags.get(NOTE, '')}"}
        record = replace(record, title=f"{record.title} (reused)", seconds=0).tagged(tags)
        with self.running(record, parent) as run:
            self.log(run, record)
        return run

    def register(self, run: Run, record: Record, folder: Path, members: Sequence[ModelVersion] = ()) -> ModelVersion:
        """The version comes last, so one that exists has all its files."""
        self.log(run, record.tagged(member_tags(members)))
        source = f"{run.info.artifact_uri}/model"
        _upload(get_artifact_repository(source, self.client.tracking_uri), run.info.run_id, record, folder)
        name = f"{self.survey}-members" if record.kind == MEMBER else self.survey
        if name not in self._names:
            unless_present(self.client.create_registered_model, name)
            self._names.add(name)
        tags = {KEY: record.key, KIND: record.kind, FINGERPRINT: record.tags[FINGERPRINT], "title": record.title}
        page = pages.run_page(self.experiment, run.info.run_id)
        return self.client.create_model_version(
            name,
            source,
            run.info.run_id,
            tags | member_tags(members),
            description=pages.description(record.title, record.summary, page, members),
            await_creation_for=0,
        )

    def restore(self, version: ModelVersion, folder: Path) -> None:
        """Put back the files of a version that has lost them. Its run need not exist."""
        if not has_files(self.client, version):
            _upload(_files_of(self.client, version), version.run_id, Record.read(folder), folder)

    def download(self, version: ModelVersion, folder: Path) -> Path:
        """Copy a version's files to a new place under `folder`, and return that place."""
        target = folder / f"{version.name}-{version.version}"
        target.mkdir(parents=True, exist_ok=True)
        return _fetch(self.client, version, target)


def _files_of(client: MlflowClient, version: ModelVersion) -> ArtifactRepository:
    return get_artifact_repository(version.source, client.tracking_uri)


def has_files(client: MlflowClient, version: ModelVersion) -> bool:
    return any(Path(file.path).name == MANIFEST for file in _files_of(client, version).list_artifacts())


def _upload(files: ArtifactRepository, run_id: str, record: Record, folder: Path) -> None:
    files.log_artifacts(str(folder))
    with TemporaryDirectory() as scratch:
        write_wrapping(Path(scratch), run_id, record.tags.get(CANDIDATES, "").split())
        files.log_artifacts(scratch)


def matching_members(client: MlflowClient, expression: str) -> list[tuple[Run, ModelVersion]]:
    """The registered members whose finished runs match a filter, each once, in the order of their names."""
    finished = [run for run in search(client, expression) if run.info.status == "FINISHED"]
    runs = {run.data.tags.get(REUSED, run.info.run_id): run for run in finished}
    found = every(client.search_model_versions, f"tags.{KIND} = '{MEMBER}'")
    found.sort(key=lambda version: (version.tags["title"], version.creation_timestamp))
    matches = ((runs.get(version.run_id) or runs.get(uri(version)), version) for version in found)
    return list({version.tags[KEY]: (run, version) for run, version in matches if run}.values())


def member_tags(members: Sequence[ModelVersion]) -> dict[str, str]:
    """Tags that name a model's members: a tag each, since one tag holds only so much text."""
    return {f"member_{number:03}": f"{uri(member)} run {member.run_id}" for number, member in enumerate(members, 1)}


def resolve(client: MlflowClient, address: str) -> ModelVersion:
    """The version that `models:/NAME@ALIAS`, `models:/NAME/NUMBER` or `models:/NAME/latest` names."""
    path = address.removeprefix("models:/")
    name, by_number, which = path.partition("/")
    try:
        if by_number and which == "latest":
            if not (latest := client.get_registered_model(name).latest_versions):
                raise CsilocError(f"{address} is not in the registry: {name} has no versions.")
            return client.get_model_version(name, str(max(int(version.version) for version in latest)))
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
    try:
        return Path(download_artifacts(version.source, dst_path=str(folder), tracking_uri=client.tracking_uri))
    except (MlflowException, OSError) as error:
        raise CsilocError(f"The files of {uri(version)} cannot be fetched: {error}") from None
