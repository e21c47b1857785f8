"""The history of a version's checks for drift: one run, with a step for each check."""

from collections.abc import Mapping

from csiloc.registry import pages
from csiloc.registry.records import Record
from csiloc.registry.runs import NOTE, Run, Runs
from csiloc.registry.versions import ModelVersion, uri

CHECKS, CHECKED = "checks", "checked"


def log_check(runs: Runs, version: ModelVersion, figures: Mapping[str, float], tags: Mapping[str, str]) -> Run:
    """`figures` has `changed`. The `tags` replace those of the check before."""
    link = pages.link(f"version {version.version} of {version.name}", pages.version_page(version.name, version.version))
    own = {CHECKED: uri(version), NOTE: f"Each step is a check of recent data against {link}."}
    record = Record(f"checks of version {version.version}", CHECKS, tags=own)
    with runs.project.lock(CHECKS):
        if earlier := runs.client.search_runs([runs.experiment], f"tags.{CHECKED} = '{uri(version)}'", max_results=1):
            run = earlier[0]
        else:
            with runs.running(record) as run:
                pass
        step = len(runs.client.get_metric_history(run.info.run_id, "changed"))
        record.curves = {name: [(step, value)] for name, value in figures.items()}
        runs.log(run, record.tagged(dict(tags)))
    return run
