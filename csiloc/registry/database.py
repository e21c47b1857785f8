"""A project's own SQLite store: creating it, and keeping it usable through a move or an upgrade of MLflow."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import mlflow
from alembic.script import ScriptDirectory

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


def url(database: Path) -> str:
    return f"sqlite:///{quote(str(database), safe='/ ')}"


def prepare(project: Project) -> None:
    with project.lock("mlflow"):
        if not project.database.is_file():
            _create(project.database)
        with closing(sqlite3.connect(project.database, timeout=60)) as database:
            _upgrade(database, project.database)
            _follow_move(database, project.artifacts.as_uri())


def _create(file: Path) -> None:
    """Drafted in memory: one whose migrations were cut short never opens again, and on disk each waits for a sync."""
    file.with_name(f"{file.name}-journal").unlink(missing_ok=True)
    shared = "file::memory:?cache=shared"
    with closing(sqlite3.connect(shared, uri=True)) as memory:
        mlflow.MlflowClient(f"sqlite:///{shared}&uri=true").search_experiments(max_results=1)
        with replacing(file) as draft, closing(sqlite3.connect(draft)) as kept:
            memory.backup(kept)


@cache
def _revisions() -> list[str]:
    """The schemas that the installed MLflow knows, newest first."""
    scripts = ScriptDirectory(Path(mlflow.__file__).parent / "store" / "db_migrations")
    return [script.revision for script in scripts.walk_revisions()]


def _upgrade(database: sqlite3.Connection, file: Path) -> None:
    """Back up, migrate a copy, and write that back in one transaction. MLflow's own migrations are not atomic."""
    [(revision,)] = database.execute("SELECT version_num FROM alembic_version").fetchall()
    if revision == _revisions()[0]:
        return
    if revision not in _revisions():
        raise CsilocError(f"{file} was written by a newer MLflow than this one, {mlflow.__version__}. Upgrade MLflow.")
    from mlflow.db import commands

    with replacing(file.with_name(f"{file.name}.schema-{revision}")) as draft, closing(sqlite3.connect(draft)) as kept:
        database.backup(kept)
    with (
        TemporaryDirectory(".partial", f".{file.name}.", file.parent) as scratch,
        closing(sqlite3.connect(draft := Path(scratch, file.name))) as migrated,
    ):
        database.backup(migrated)
        commands.main(["upgrade", url(draft)], standalone_mode=False)
        migrated.backup(database)


def _follow_move(database: sqlite3.Connection, new: str) -> None:
    """MLflow stores absolute paths, so in a moved or copied project they point at the old folder."""
    with database:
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
