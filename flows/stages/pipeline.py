"""The stages of dvc.yaml. They run in the pipeline's folder, and write only under `results` and `data/simulated`."""

import json
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from xxhash import xxh3_128

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.registry import code
from csiloc.registry.project import Project
from csiloc.registry.records import RECORD, Record
from csiloc_flows.orchestration.jobs import make_study
from csiloc_flows.orchestration.launch import launch
from csiloc_flows.orchestration.session import Session, open_session
from csiloc_flows.params import Job, Params
from csiloc_flows.results import REPORT, RESULTS

if TYPE_CHECKING:
    from csiloc.registry.challenge import Contest
    from csiloc.registry.versions import ModelVersion, Registry

PLANS = Path("plans")
SIMULATED = Path("data/simulated")


def plan(params: Params) -> None:
    """Write, for each survey, all that its model depends on besides `data`, so that DVC reruns it only for those.

    That is the settings which its recipe reads, the files which they name, and the code.
    """
    Project.find().offer_modules()
    PLANS.mkdir(exist_ok=True)
    for name in params.surveys:
        job = params.job(name)
        depends = {
            "job": job.relevant(),
            "files": {str(file): xxh3_128(file.read_bytes()).hexdigest() for file in job.side_files},
            "code": code.digest(code.library_fingerprint(), code.candidate_fingerprint(job.candidates)),
        }
        with replacing(PLANS / f"{name}.json") as draft:
            draft.write_text(json.dumps(depends, indent=1) + "\n", "utf-8")


def planned(name: str) -> Job:
    return Job.parse(json.loads((PLANS / f"{name}.json").read_bytes())["job"])


def simulate(params: Params, name: str) -> None:
    from csiloc.simulation import write_raw

    _remove_drafts(SIMULATED / name)
    write_raw(params.simulations[name], SIMULATED / name)


def train(params: Params, name: str) -> None:
    project, folder = Project.find(), RESULTS / name
    # The stage of a `dvc repro` that was killed may still be running.
    with project.lock(f"survey-{name}"), open_session(project, params.compute) as session:
        _remove_drafts(folder)
        job = planned(name)
        outcome = launch(session, job, "train", job.recipe, before=lambda: _restore_earlier(session, job))
        summary = outcome.text(name)
        # The record comes last: a folder without one is what a crash leaves, and is never taken as a result.
        (folder / "model" / RECORD).unlink(missing_ok=True)
        for entry in sorted(outcome.folder.iterdir(), key=lambda entry: entry.name == "model"):
            shutil.rmtree(folder / entry.name, ignore_errors=True)
            with replacing(folder / entry.name) as draft:
                shutil.move(entry, draft)
    print(summary)


def register(params: Params) -> None:
    """Make the registry hold what DVC does, whatever became of it since the models were trained."""
    from csiloc.registry import promotion, store
    from csiloc.registry.versions import Registry, uri
    from csiloc_flows.orchestration.recovery import close_mlflow_runs

    project = Project.find()
    project.offer_modules()
    with open_session(project, params.compute) as session, store.explained():
        close_mlflow_runs(session)
        for name in params.surveys:
            registry = Registry(project, name, session.name)
            version = _restore(registry, RESULTS / name)
            standing = promotion.standing(registry, version, partial(_compare, name), session.scratch)
            print(f"{name}: {uri(version)}. {standing}")


def study(params: Params, name: str) -> None:
    make_study(name, params.job(params.studies[name]), params.compute, Path("studies"))


def _restore_earlier(session: Session, job: Job) -> None:
    """Register the last run's results if the store lacks them, as in a new clone, so that its members are reused."""
    from csiloc.registry.versions import Registry

    with suppress(CsilocError):
        _restore(Registry(session.project, job.name, session.name), RESULTS / job.name)


def _restore(registry: "Registry", folder: Path) -> "ModelVersion":
    from csiloc.registry.versions import FINGERPRINT, member_tags

    record = Record.read(folder / "model")
    known = registry.versions(record.tags[FINGERPRINT])
    for member in sorted((folder / "members").iterdir()):
        if member.name in known:
            registry.mend(known[member.name], member)
        else:
            known[member.name] = registry.add(member)
    if record.key in known:
        registry.mend(known[record.key], folder / "model")
        return known[record.key]
    record = record.tagged(member_tags([known[key] for key in record.members]))
    with registry.running(record) as run:
        registry.attach(run, list(folder.glob(REPORT)))
        return registry.register(run, record, folder / "model")


def _compare(name: str, champion: Path) -> "Contest":
    from csiloc import load, read
    from csiloc.registry.challenge import hold_contest
    from csiloc.selection.splits import split_survey

    job = planned(name)
    survey = read(job.data, job.read)
    return hold_contest(load(RESULTS / name / "model").model, champion, survey, split_survey(survey, job.split))


def _remove_drafts(target: Path) -> None:
    """What `replacing` had half written, in or beside `target`, when its process was killed."""
    for draft in (*target.parent.glob(f".{target.name}.*.partial"), *target.glob(".*.partial")):
        shutil.rmtree(draft, ignore_errors=True)
