"""The end of a training flow: write the results, register the model, and set it against the champion."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from csiloc.persistence import storage
from csiloc.recipes.comparison import compare
from csiloc.recipes.reporting import write_report
from csiloc.recipes.summary import Summary
from csiloc.recipes.training import Training
from csiloc.registry import code, pages, promotion
from csiloc.registry.packaging import WRAPPING
from csiloc.registry.records import MODEL, Record
from csiloc.registry.runs import NOTE
from csiloc.registry.versions import CANDIDATES, FINGERPRINT, ModelVersion, member_tags, uri
from csiloc.reporting.headline import sentences
from csiloc.reporting.tables import write_csv
from csiloc_flows.orchestration import links
from csiloc_flows.orchestration.linked import LinkedRun
from csiloc_flows.orchestration.runner import FlowRunner
from csiloc_flows.params import flattened
from csiloc_flows.results import CDF, METRICS, REPORT, VERDICT, Outcome, metrics_of


def publish(linked: LinkedRun, runner: FlowRunner, training: Training) -> Outcome:
    """Fills a folder with what `results` describes. Nothing in it names an MLflow run, since those may be deleted."""
    folder, summary = linked.session.scratch / "results", Summary(training)
    (folder / "members").mkdir(parents=True)
    tried = {}
    for estimator, (_, source) in runner.loaded.items():
        tried[estimator] = Record.read(source)
        for name in WRAPPING:
            (source / name).unlink(missing_ok=True)
        if not (target := folder / "members" / tried[estimator].key).exists():
            source.replace(target)
    kept = [fitted.member.estimator for fitted in training.members]
    with ThreadPoolExecutor(1) as beside:
        saving = beside.submit(storage.save, training.model, folder / "model", "model")
        record = _record(linked, summary, [tried[estimator] for estimator in kept])
    saving.result()
    record.write(folder / "model")
    (folder / METRICS).write_text(json.dumps(metrics_of(record.summary), indent=1) + "\n")
    _write_distribution(training, folder / CDF)

    version = _register(linked, record, folder / "model", [runner.loaded[estimator][0] for estimator in kept])
    write_report(summary, folder / REPORT, survey=linked.job.name, version=uri(version))
    linked.registry.attach(linked.run, [folder / REPORT])
    standing = promotion.challenge(linked.registry, version, partial(compare, training), linked.session.scratch)
    page = links.to_mlflow(linked.session.project, pages.version_page(version.name, version.version))
    links.show_in_prefect(
        version.name, f"{pages.link(f'Version {version.version} of {version.name}', page)}. {pages.text(standing)}"
    )
    return Outcome(folder, uri(version), standing)


def _register(linked: LinkedRun, record: Record, folder: Path, members: list[ModelVersion]) -> ModelVersion:
    registry, run = linked.registry, linked.run
    record = record.tagged({NOTE: f"{pages.text(' '.join(sentences(record.summary)))}\n\n{run.data.tags[NOTE]}"})
    with registry.project.lock("promotion"):
        # The same model again is not a new version, which could undo a rollback.
        if not (version := registry.versions(record.tags[FINGERPRINT]).get(record.key)):
            return registry.register(run, record, folder, members)
        registry.restore(version, folder)
        registry.log(run, record.tagged(member_tags(members) | {"same_as": uri(version)}))
        return version


def _write_distribution(training: Training, file: Path) -> None:
    """Zones alone have no errors in metres. The table is then empty, since DVC needs the file."""
    evaluation = training.scored[1]
    share = np.arange(1, 101) / 100 if evaluation.has_positions else np.empty(0)
    errors = np.quantile(evaluation.errors[evaluation.located], share) if len(share) else share
    write_csv({"error_m": errors, "share": share}, file)


def _record(linked: LinkedRun, summary: Summary, members: list[Record]) -> Record:
    figures, about, fingerprint = summary.figures, summary.training.model.about, summary.training.data.fingerprint
    keys = [member.key for member in members]
    candidates = sorted({*linked.job.candidates, *(path for each in members for path in each.tags[CANDIDATES].split())})
    settings = json.dumps([about["recipe"], about["settings"], about["reading"]], default=str)
    numbers = {name: value for name, value in figures.items() if type(value) in (int, float)}
    words = {name: figures[name] for name in ("recipe", "split", "simulated", *VERDICT) if name in figures}
    tags = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in words.items()}
    return Record(
        linked.run.info.run_name,
        MODEL,
        code.digest(fingerprint, settings, code.member_fingerprint(), code.candidate_fingerprint(candidates), *keys),
        parameters=flattened(linked.job.relevant() | {"recipe": about["recipe"]}),
        metrics={f"{figures['scored_on']}_{name}": value for name, value in numbers.items()},
        tags=linked.tags | tags | {FINGERPRINT: fingerprint, CANDIDATES: " ".join(candidates)},
        members=keys,
        summary=figures,
    )
