"""Bringing the versions that csiloc 0.1 registered up to date."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from csiloc.registry import store
from csiloc.registry.packaging import CODE, LOADER, MANIFEST
from csiloc.registry.runs import KEY, every
from csiloc.registry.versions import CURRENT, files_of, has_files, members_name

OLD_LOADER, EITHER = "csiloc.tracking.serving", "csiloc_loader"
_EITHER_SOURCE = f"""try:
    from {LOADER} import _load_pyfunc
except ModuleNotFoundError:
    from {OLD_LOADER} import _load_pyfunc
"""


def migrate(client: MlflowClient, surveys: list[str]) -> None:
    """Migrate each registered model once. On a shared server, only those of `surveys` are touched."""
    named = {*surveys, *map(members_name, surveys)}
    for model in every(client.search_registered_models):
        if not CURRENT.items() <= model.tags.items() and (model.name in named or not store.is_shared()):
            versions = every(client.search_model_versions, f'name = "{model.name}"')
            if ours := [version for version in versions if KEY in version.tags]:
                for version in ours:
                    _rename_loader(client, version)
                client.set_registered_model_tag(model.name, *next(iter(CURRENT.items())))


def _rename_loader(client: MlflowClient, version: ModelVersion) -> None:
    """The model's own code has the old loader, but a program that has imported csiloc already has only the new one.

    So the model gets a loader that takes whichever is there. Its code and weights stay as they are.
    """
    if not has_files(client, version):
        return
    files = files_of(client, version)
    with TemporaryDirectory() as scratch:
        manifest = Path(files.download_artifacts(MANIFEST, scratch))
        if OLD_LOADER in (text := manifest.read_text("utf-8")):
            with ZipFile(code := files.download_artifacts(CODE, scratch), "a") as archive:
                if f"{EITHER}.py" not in archive.namelist():
                    archive.writestr(f"{EITHER}.py", _EITHER_SOURCE)
            manifest.write_text(text.replace(OLD_LOADER, EITHER), "utf-8")
            files.log_artifact(code)
            files.log_artifact(str(manifest))
