from argparse import ArgumentParser, Namespace

from csiloc_flows.cli.arguments import add_out, add_settings, job_from
from csiloc_flows.cli.reading import add_data


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    add_settings(parser, with_recipe=True)
    add_out(parser)


def run(arguments: Namespace) -> None:
    from csiloc_flows.orchestration.jobs import make_model

    job, compute = job_from(arguments)
    make_model(job, compute, arguments.out, "train", job.recipe)
