"""MLflow's web application over a project's store."""

import os
from typing import Any

from mlflow.server.constants import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR

from csiloc.registry import store
from csiloc.registry.project import Project


def application(project: Project) -> Any:
    """The ASGI application that `mlflow server` would run."""
    store.connect(project)
    os.environ[BACKEND_STORE_URI_ENV_VAR] = store.tracking_uri(project)
    os.environ[ARTIFACT_ROOT_ENV_VAR] = project.artifacts.as_uri()
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    from mlflow.server.fastapi_app import app

    return app
