"""A flow from start to finish, as a command runs it: with a session of its own, and its result printed."""

from pathlib import Path
from typing import Any

from csiloc.files import check_replaceable
from csiloc.registry.project import Project
from csiloc.reporting.terminal import study_table
from csiloc.studies import check_folder
from csiloc_flows.orchestration.launch import launch
from csiloc_flows.orchestration.session import open_session
from csiloc_flows.params import Compute, Job
from csiloc_flows.results import REPORT


def make_model(job: Job, compute: Compute, out: Path | None, flow: str, title: str, **parameters: Any) -> None:
    if out:
        check_replaceable(out, "model.json")
    with open_session(Project.find(), compute) as session:
        outcome = launch(session, job, flow, title, **parameters)
        if out:
            outcome.save_model(out)
        print(outcome.text(job.name))
    print(f"Saved in {out}, with its {REPORT}." if out else f"Its {REPORT} is with the run: see `csiloc ui`.")


def make_study(name: str, job: Job, compute: Compute, out: Path) -> None:
    check_folder(name, out)
    with open_session(Project.find(), compute) as session:
        print(study_table(launch(session, job, "study", f"study {name}", name=name, out=out)))
    print(f"\nSaved as {out / name}.csv and {out / name}.png.")
