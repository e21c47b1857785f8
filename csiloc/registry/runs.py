"""Logging runs, and closing those that a crash left open."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from time import time
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH

from csiloc.errors import CsilocError
from csiloc.registry import database, store
from csiloc.registry.project import Project
from csiloc.registry.records import Record

KIND, KEY, OWNER = "kind", "csiloc.key", "csiloc.owner"
PARENT, NOTE, COMMIT = "mlflow.parentRunId", "mlflow.note.content", "mlflow.source.git.commit"


def every(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    """All pages of a search."""
    found = page = search(*arguments, max_results=1000)
    while page.token:
        page = search(*arguments, max_results=1000, page_token=page.token)
        found.extend(page)
    return list(found)


def unless_present(create: Callable[..., Any], *arguments: Any) -> None:
    """Create something named, which another process may be creating too."""
    try:
        create(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


class Runs:
    """One survey's experiment. `owner` names the process that logs, for `close_abandoned`."""

    def __init__(self, project: Project, survey: str, owner: str) -> None:
        self.project, self.survey, self.owner = project, survey, owner
        self.client = store.connect(project)

    @cached_property
    def experiment(self) -> str:
        if self.client.get_experiment_by_name(self.survey) is None:
            # Without this tag the UI opens on its pages for language models.
            location, tags = None, {"mlflow.experimentKind": "custom_model_development"}
            if not store.is_shared():
                location, tags[database.OWN_ARTIFACTS] = self.project.artifacts.as_uri(), "true"
            unless_present(self.client.create_experiment, self.survey, location, tags)
        experiment = self.client.get_experiment_by_name(self.survey)
        assert experiment is not None
        if experiment.lifecycle_stage == "deleted":
            # MLflow keeps a deleted experiment's name taken.
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @contextmanager
    def running(self, record: Record, parent: Run | None = None) -> Iterator[Run]:
        """A run that ends as the block does."""
        tags = record.tags | {KIND: record.kind, OWNER: self.owner} | ({PARENT: parent.info.run_id} if parent else {})
        run = self.client.create_run(self.experiment, round(1000 * (time() - record.seconds)), tags, record.title)
        try:
            yield run
        except BaseException as error:
            with suppress(MlflowException), store.impatient():
                self.client.set_terminated(run.info.run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.client.set_terminated(run.info.run_id)

    def log(self, run: Run, record: Record) -> None:
        now = round(1000 * time())
        points = [(name, 0, value) for name, value in record.metrics.items()]
        points += [(name, step, value) for name, curve in record.curves.items() for step, value in curve]
        self.client.log_batch(
            run.info.run_id,
            [Metric(name, value, now, step) for name, step, value in points],
            [Param(name, str(value)[:MAX_PARAM_VAL_LENGTH]) for name, value in record.parameters.items()],
            [RunTag(name, value) for name, value in record.tags.items() if run.data.tags.get(name) != value],
        )

    def attach(self, run: Run, files: Sequence[Path]) -> None:
        for file in files:
            self.client.log_artifact(run.info.run_id, str(file))


def search(client: MlflowClient, expression: str) -> list[Run]:
    """The runs of all experiments that match an MLflow filter, newest first."""
    experiments = [experiment.experiment_id for experiment in every(client.search_experiments)]
    try:
        return every(client.search_runs, experiments, expression) if experiments else []
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise CsilocError(
            f"The filter is not valid: {error.message.rstrip('.')}. An example: \"params.learner = 'MLP'\""
        ) from None


def close_abandoned(client: MlflowClient, abandoned: Callable[[str], bool]) -> None:
    """End the runs whose owner has died. One that got as far as registering its model is whole."""
    for run in search(client, f"attributes.status = 'RUNNING' AND tags.`{OWNER}` != ''"):
        if abandoned(run.data.tags[OWNER]):
            whole = client.search_model_versions(f"run_id = '{run.info.run_id}'")
            client.set_terminated(run.info.run_id, "FINISHED" if whole else "KILLED")


def is_active(client: MlflowClient, run_id: str) -> bool:
    """False for a run that was deleted in the UI, or removed by `mlflow gc`."""
    try:
        return bool(client.get_run(run_id).info.lifecycle_stage == "active")
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
