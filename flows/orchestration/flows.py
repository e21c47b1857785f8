"""The flows. `launch` runs each under Prefect, once it has read the job's survey."""

from pathlib import Path

import pandas as pd

from csiloc.recipes import training
from csiloc.registry.records import MODEL, STUDY, Record
from csiloc.registry.versions import resolve
from csiloc.studies import run_study
from csiloc_flows.orchestration.launch import DATASET, SURVEY, say
from csiloc_flows.orchestration.linked import linked_run
from csiloc_flows.orchestration.publishing import publish
from csiloc_flows.orchestration.runner import FlowRunner
from csiloc_flows.orchestration.session import Session
from csiloc_flows.params import Job, flattened
from csiloc_flows.results import Outcome


def train(session: Session, job: Job) -> Outcome:
    """Extract features, fit each member, combine, score, register and promote."""
    with linked_run(session, job, MODEL) as linked:
        result = training.train(SURVEY.get(), job.settings, runner := FlowRunner(linked), DATASET.get())
        say(runner.tally)
        return publish(linked, runner, result)


def assemble(session: Session, job: Job, members: list[str]) -> Outcome:
    """Combine registered members, then score, register and promote."""
    with linked_run(session, job, MODEL) as linked:
        runner = FlowRunner(linked)
        fitted = [runner.reuse(resolve(linked.registry.client, member)) for member in members]
        return publish(linked, runner, training.assemble(SURVEY.get(), job.settings, fitted, runner))


def study(session: Session, job: Job, name: str, out: Path) -> pd.DataFrame:
    """Run one of the papers' experiments, and log its table and figure."""
    with linked_run(session, job, STUDY) as linked:
        runner = FlowRunner(linked, for_report=False)
        table = run_study(name, survey := SURVEY.get(), job.settings, runner, out)
        say(runner.tally)
        tags = linked.tags | {"study": name, "simulated": str(survey.simulated).lower()}
        linked.registry.log(linked.run, Record(name, STUDY, parameters=flattened(job.model_dump()), tags=tags))
        linked.registry.attach(linked.run, [out / f"{name}.csv", out / f"{name}.png"])
        return table
