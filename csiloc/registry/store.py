"""Reaching MLflow's store: the project's own SQLite file, or whatever MLFLOW_TRACKING_URI names."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from csiloc.errors import CsilocError
from csiloc.registry import database
from csiloc.registry.project import Project

RETRIES = "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
FEW_RETRIES = 3
"""About 15 seconds. MLflow's own seven take four minutes, which outlasts a restart of the server."""
_DRIVERS = {"boto3", "botocore", "psycopg", "psycopg2"}

_reached: set[str] = set()


def is_shared() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI"))


def exists(project: Project) -> bool:
    return is_shared() or project.database.is_file()


def tracking_uri(project: Project) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or database.url(project.database)


def connect(project: Project, create: bool = True) -> MlflowClient:
    """A client, once the store is known to answer."""
    if not (create or exists(project)):
        raise CsilocError(
            f"No model is registered in {project.root}. Run this in the project's folder, or set MLFLOW_TRACKING_URI."
        )
    if not is_shared():
        database.prepare(project)
    client = MlflowClient(address := tracking_uri(project))
    if is_shared() and address not in _reached:
        with impatient():
            client.search_experiments(max_results=1)
        _reached.add(address)
    return client


@contextmanager
def impatient() -> Iterator[None]:
    """Give up on the server soon: its address may be wrong, or the user may be waiting for the process to end."""
    is_chosen = RETRIES in os.environ
    os.environ.setdefault(RETRIES, str(FEW_RETRIES))
    try:
        yield
    finally:
        if not is_chosen:
            os.environ.pop(RETRIES, None)


@contextmanager
def explained() -> Iterator[None]:
    """Turn a failure of the store, such as a full disk or a server that is down, into one message."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        hint = ". Is the disk full?" * ("disk I/O error" in cause)
        raise CsilocError(f"MLflow failed: {cause}{hint}") from error
    except ModuleNotFoundError as error:
        if error.name not in _DRIVERS:
            raise
        raise CsilocError(f"MLflow needs {error.name} to reach its store. Install it with pip.") from error
