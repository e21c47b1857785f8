"""The stages of dvc.yaml. They run in the pipeline's folder, and write only their own outputs."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

from xxhash import xxh3_128

from csiloc.errors import CsilocError
from csiloc.files import SIMULATION_MARKER, FileKind, check_output, check_replaceable, remove_drafts, replacing
from csiloc.registry import code
from csiloc.registry.project import Project
from csiloc_flows.orchestration.jobs import make_study
from csiloc_flows.orchestration.launch import launch
from csiloc_flows.orchestration.session import Session, open_session
from csiloc_flows.params import Job, Params
from csiloc_flows.results import RESULTS, check_results

PLANS = Path("plans")
SIMULATED = Path("data/simulated")
PLAN = FileKind("plan", rb'\A\{\s*"job":')


def plan(params: Params) -> None:
    """Write, for each survey, all that its model depends on besides `data`, so that DVC reruns it only for those.

    That is the settings which its recipe reads, the files which they name, and the code.
    """
    Project.find().offer_modules()
    # A dvc.yaml from version 0.1 lets DVC delete these folders, so this is the last chance to stop it.
    for name in params.simulations:
        check_replaceable(SIMULATED / name, SIMULATION_MARKER)
    for name in params.surveys:
        job = params.job(name)
        depends = {
            "job": job.relevant(),
            "files": {str(file): xxh3_128(file.read_bytes()).hexdigest() for file in job.side_files},
            "code": code.digest(code.library_fingerprint(), code.candidate_fingerprint(job.candidates)),
        }
        check_output(file := PLANS / f"{name}.json", PLAN)
        with replacing(file) as draft:
            draft.write_text(json.dumps(depends, indent=1) + "\n", "utf-8")


def planned(name: str) -> Job:
    return Job.parse(json.loads((PLANS / f"{name}.json").read_bytes())["job"])


def simulate(params: Params, name: str) -> None:
    from csiloc.simulation import write_raw

    remove_drafts(SIMULATED / name)
    write_raw(params.simulations[name], SIMULATED / name)


def train(params: Params, name: str) -> None:
    project, folder = Project.find(), RESULTS / name
    # The stage of a `dvc repro` that was killed may still be running.
    with project.lock(f"survey-{name}"), open_session(project, params.compute) as session:
        check_results(folder)
        job = planned(name)
        outcome = launch(session, job, "train", job.recipe, before=lambda: _restore_earlier(session, job))
        outcome.save_results(folder)
        print(outcome.text(name))


def register(params: Params, *names: str) -> None:
    """Make the registry hold what DVC does, for these surveys or else for all."""
    from csiloc.registry import promotion, store
    from csiloc.registry.versions import Registry, uri
    from csiloc_flows.orchestration.recovery import close_mlflow_runs
    from csiloc_flows.stages.registering import compare_stored, restore

    project, surveys = Project.find(), [params.job(name).name for name in names or params.surveys]
    project.offer_modules()
    with open_session(project, params.compute) as session, store.explained():
        close_mlflow_runs(session)
        for name in surveys:
            version = restore(registry := Registry(project, name, session.name), RESULTS / name)
            compare = partial(compare_stored, params.job(name), RESULTS / name)
            print(f"{name}: {uri(version)}. {promotion.challenge(registry, version, compare, session.scratch)}")


def study(params: Params, name: str) -> None:
    make_study(name, params.job(params.studies[name]), params.compute, Path("studies"))


def _restore_earlier(session: Session, job: Job) -> None:
    """Register the last run's results if the store lacks them, as in a new clone, so that its members are reused."""
    from csiloc.registry.versions import Registry
    from csiloc_flows.stages.registering import restore

    with suppress(CsilocError):
        restore(Registry(session.project, job.name, session.name), RESULTS / job.name)
