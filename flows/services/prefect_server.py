"""Prefect's web application over a project's database. Prefect reads its settings when it is first imported."""

import asyncio
import os
import sqlite3
import warnings
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

from csiloc.registry.project import Project
from csiloc_flows.services.middleware import retrying_when_busy


def application(project: Project, with_ui: bool) -> Any:
    database, version = Path(os.environ["PREFECT_HOME"], "prefect.db"), metadata.version("prefect")
    migrated = database.with_name("migrated")
    os.environ["PREFECT_SERVER_UI_ENABLED"] = str(with_ui)
    with project.lock("prefect"):
        is_new = not (migrated.exists() and database.exists())
        # The services that run automations are slow to start, and without the UI no one can add any.
        if not with_ui and (is_new or not _has_automations(database)):
            os.environ["PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED"] = "false"
        if is_new:
            # A database whose creation was cut short never opens again.
            for file in (migrated, *(Path(f"{database}{end}") for end in ("", "-journal", "-wal", "-shm"))):
                file.unlink(missing_ok=True)
            create_database(database)
        if is_new or migrated.read_text() != version:
            asyncio.run(_upgrade())
            migrated.write_text(version)
    from prefect.server.api.server import create_app

    return retrying_when_busy(create_app(ephemeral=not with_ui))


def create_database(file: Path) -> None:
    """Run Prefect's migrations in memory. Through its own asynchronous driver they take twice as long."""
    from alembic.runtime.environment import EnvironmentContext
    from alembic.runtime.migration import MigrationStep
    from alembic.script import ScriptDirectory
    from prefect.server.database import provide_database_interface
    from prefect.server.database.alembic_commands import alembic_config
    from sqlalchemy import create_engine
    from sqlalchemy.exc import SAWarning

    models, config = provide_database_interface(), alembic_config()
    scripts = ScriptDirectory.from_config(config)
    scripts.version_locations = [str(models.orm.versions_dir)]
    newest_first = list(scripts.iterate_revisions("head", "base"))
    steps = [MigrationStep.upgrade_from_script(scripts.revision_map, each) for each in reversed(newest_first)]
    with (
        closing(sqlite3.connect(":memory:")) as draft,
        create_engine("sqlite://", creator=lambda: draft).connect() as connection,
        EnvironmentContext(config, scripts, fn=lambda *_: steps) as migration,
        warnings.catch_warnings(action="ignore", category=SAWarning),
    ):
        migration.configure(connection, target_metadata=models.Base.metadata, transaction_per_migration=True)
        migration.run_migrations()
        connection.commit()
        with closing(sqlite3.connect(file)) as kept:
            draft.backup(kept)


async def _upgrade() -> None:
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    await database.create_db()
    await (await database.engine()).dispose()


def _has_automations(file: Path) -> bool:
    with closing(sqlite3.connect(file, timeout=60)) as database:
        return bool(database.execute("SELECT 1 FROM automation LIMIT 1").fetchall())
