"""The flows. `launch` runs each under Prefect, once the job's survey is in the session's store."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from csiloc.localizer import load
from csiloc.persistence import storage
from csiloc.recipes import reporting, training
from csiloc.recipes.comparison import compare
from csiloc.recipes.summary import Summary
from csiloc.registry import code, promotion
from csiloc.registry.packaging import WRAPPING
from csiloc.registry.records import MODEL, STUDY, Record
from csiloc.registry.versions import CANDIDATES, FINGERPRINT, member_tags, resolve, uri
from csiloc.reporting.tables import write_csv
from csiloc.studies import run_study
from csiloc_flows.orchestration.launch import say
from csiloc_flows.orchestration.runner import FlowRunner
from csiloc_flows.orchestration.session import Session
from csiloc_flows.orchestration.tracked import Tracked, track
from csiloc_flows.params import Job
from csiloc_flows.results import CDF, HEADLINE, METRICS, REPORT, Outcome, flattened


def train(session: Session, job: Job) -> Outcome:
    """Extract features, fit each member, combine, score, register and promote."""
    with track(session, job, MODEL) as tracked:
        runner = FlowRunner(tracked)
        result = training.train(runner.survey, job.settings, runner)
        say(runner.tally)
        return _publish(tracked, runner, result)


def assemble(session: Session, job: Job, members: list[str]) -> Outcome:
    """Combine registered members, then score, register and promote."""
    with track(session, job, MODEL) as tracked:
        runner = FlowRunner(tracked)
        fitted = [runner.load(resolve(tracked.registry.client, member)) for member in members]
        return _publish(tracked, runner, training.assemble(runner.survey, job.settings, fitted, runner))


def study(session: Session, job: Job, name: str, out: Path) -> pd.DataFrame:
    """Run one of the papers' experiments, and log its table and figure."""
    with track(session, job, STUDY) as tracked:
        runner = FlowRunner(tracked)
        table = run_study(name, runner.survey, job.settings, runner, out)
        say(runner.tally)
        tags = tracked.tags | {"study": name, "simulated": str(runner.survey.simulated).lower()}
        tracked.registry.log(tracked.run, Record(name, STUDY, parameters=flattened(job.model_dump()), tags=tags))
        tracked.registry.attach(tracked.run, [out / f"{name}.csv", out / f"{name}.png"])
        return table


def _publish(tracked: Tracked, runner: FlowRunner, result: training.Training) -> Outcome:
    registry, folder = tracked.registry, tracked.session.scratch / "results"
    record = _write_results(tracked, runner, result, folder)
    members = [runner.loaded[fitted.member.estimator][0] for fitted in result.members]
    tagged = record.tagged(member_tags(members))
    registry.attach(tracked.run, [folder / REPORT])
    with registry.project.lock("promotion"):
        # The same model again is not a new version, which could undo a rollback.
        if version := registry.versions(result.data.fingerprint).get(record.key):
            registry.mend(version, folder / "model")
            registry.log(tracked.run, tagged.tagged({"same_as": uri(version)}))
        else:
            version = registry.register(tracked.run, tagged, folder / "model")
    standing = promotion.standing(
        registry, version, lambda champion: compare(result, load(champion).model), tracked.session.scratch
    )
    return Outcome(folder, uri(version), standing)


def _write_results(tracked: Tracked, runner: FlowRunner, result: training.Training, folder: Path) -> Record:
    """Fill `folder` with what `results` describes. Nothing in it names an MLflow run, since those may be deleted."""
    (folder / "members").mkdir(parents=True)
    members = {}
    for estimator, (_, source) in runner.loaded.items():
        members[estimator] = Record.read(source)
        for name in WRAPPING:
            (source / name).unlink(missing_ok=True)
        source.replace(folder / "members" / members[estimator].key)
    scored = Summary(result)
    record = _record(tracked, scored, [members[fitted.member.estimator] for fitted in result.members])
    storage.save(result.model, folder / "model", "model")
    record.write(folder / "model")
    reporting.write_report(scored, folder / REPORT)

    summary = record.summary
    headline = {name: summary[name] for name in HEADLINE if name in summary}
    metrics = {summary["scored_on"]: headline, "simulated": summary["simulated"]}
    (folder / METRICS).write_text(json.dumps(metrics, indent=1) + "\n")
    evaluation, share = result.scored[1], np.arange(1, 101) / 100
    write_csv({"error_m": np.quantile(evaluation.errors[evaluation.located], share), "share": share}, folder / CDF)
    return record


def _record(tracked: Tracked, scored: Summary, members: list[Record]) -> Record:
    summary, about, fingerprint = scored.figures, scored.training.model.about, scored.training.data.fingerprint
    keys = [member.key for member in members]
    candidates = sorted(
        {*tracked.job.candidates, *(path for each in members for path in each.tags[CANDIDATES].split())}
    )
    settings = json.dumps([about["recipe"], about["settings"]])
    numbers = {name: value for name, value in summary.items() if type(value) in (int, float)}
    tags = {
        "recipe": about["recipe"],
        "split": about["split"],
        "simulated": str(about["simulated"]).lower(),
        FINGERPRINT: fingerprint,
        CANDIDATES: " ".join(candidates),
    }
    return Record(
        tracked.run.info.run_name,
        MODEL,
        code.digest(fingerprint, settings, code.member_fingerprint(), code.candidate_fingerprint(candidates), *keys),
        parameters=flattened(tracked.job.relevant() | {"recipe": about["recipe"]}),
        metrics={f"{summary['scored_on']}_{name}": value for name, value in numbers.items()},
        tags=tracked.tags | tags,
        members=keys,
        summary=summary,
    )
