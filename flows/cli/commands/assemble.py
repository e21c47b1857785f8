import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from csiloc.errors import CsilocError, listing
from csiloc.registry.project import Project
from csiloc_flows.cli.arguments import add_out, add_settings, job_from
from csiloc_flows.cli.reading import add_data
from csiloc_flows.params import DATA, READ, SPLIT, Job


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--filter", required=True, metavar="EXPR", help="An MLflow search filter, such as \"params.learner = 'MLP'\"."
    )
    add_data(parser, optional=True)
    add_settings(parser)
    add_out(parser)
    parser.epilog = "Without DATA or --split, those that the matching members were trained with are used."


def run(arguments: Namespace) -> None:
    from csiloc.registry import store
    from csiloc.registry.versions import matching_members, uri
    from csiloc_flows.orchestration.jobs import make_model

    project = Project.find()
    with store.explained():
        members = matching_members(store.connect(project, create=False), arguments.filter)
    if not members:
        raise CsilocError(f"No registered member matches the filter: {arguments.filter}")
    tags = [run.data.tags for run, _ in members]
    job, compute = job_from(arguments, _trained_with(tags, project, arguments))
    make_model(job, compute, arguments.out, "assemble", "assembled", members=[uri(version) for _, version in members])


def _trained_with(members: list[dict[str, str]], project: Project, arguments: Namespace) -> dict[str, Any]:
    """The survey and split that the members' tags agree on, as far as the user has not named others."""

    def agreed(tag: str, what: str, flag: str) -> str:
        if len(values := sorted({tags[tag] for tags in members})) > 1:
            raise CsilocError(
                f"The matching members were trained with different {what}: {listing(values)}. "
                f"Narrow the filter, such as by tags.survey, or give {flag}."
            )
        return values[0]

    found: dict[str, Any] = {}
    if not arguments.data:
        found = {"data": agreed(DATA, "data", "DATA"), "read": json.loads(agreed(READ, "reading options", "DATA"))}
    if not arguments.split:
        found["split"] = json.loads(agreed(SPLIT, "splits", "--split"))
    job = Job.parse({"name": members[-1]["survey"], "data": ""} | found).relocated(
        lambda path: os.path.relpath(project.root / path), lambda path: (project.root / path).exists()
    )
    return job.model_dump(include={"name", *found})
