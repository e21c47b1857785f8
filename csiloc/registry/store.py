"""MLflow's store: the project's own SQLite file, or whatever MLFLOW_TRACKING_URI names."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.registry.project import Project

OWN_ARTIFACTS = "csiloc.artifacts_in_project"
"""Marks the experiments whose files lie in the project, and so move with it."""

_STORED_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def is_shared() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI"))


def tracking_uri(project: Project) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite(project.database)


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(str(path), safe='/ ')}"


@contextmanager
def explained() -> Iterator[None]:
    """Turn a failure of the store, such as a full disk or a server that is down, into one message."""
    try:
        yield
    except (MlflowException, sqlite3.Error) as error:
        raise CsilocError(f"MLflow failed: {str(error).strip().splitlines()[0]}") from error


def connect(project: Project, create: bool = True) -> MlflowClient:
    """A client, once the project's store exists and knows where the project now lies."""
    if not is_shared():
        if not (create or project.database.is_file()):
            raise CsilocError(
                f"No model is registered in {project.root}. Run this in the project's folder, "
                "or set MLFLOW_TRACKING_URI."
            )
        with project.lock("mlflow"):
            if not project.database.is_file():
                _create(project.database)
            _follow_move(project)
    return MlflowClient(tracking_uri(project))


def _create(database: Path) -> None:
    """Drafted elsewhere, because a database whose migrations were cut short never opens again."""
    database.with_name(f"{database.name}-journal").unlink(missing_ok=True)
    with replacing(database) as draft:
        MlflowClient(_sqlite(draft)).search_experiments(max_results=1)


def _follow_move(project: Project) -> None:
    """MLflow stores absolute paths, so in a moved or copied project they point at the old folder."""
    new = project.artifacts.as_uri()
    with closing(sqlite3.connect(project.database, timeout=60)) as database, database:
        moved = database.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
            "WHERE key = ? AND artifact_location != ?",
            (OWN_ARTIFACTS, new),
        ).fetchall()
        for (old,) in moved:
            for table, column in _STORED_PATHS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": new},
                )
