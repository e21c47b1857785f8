from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from csiloc.studies import STUDIES
from csiloc_flows.cli.arguments import add_settings, job_from
from csiloc_flows.cli.reading import add_data


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("study", metavar="NAME", choices=list(STUDIES), help="One of the studies below.")
    add_data(parser)
    add_settings(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("studies"),
        metavar="DIR",
        help="The folder for NAME.csv and NAME.png. Default: studies.",
    )
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "studies:\n" + "\n".join(f"  {name:<14}{shows}" for name, shows in STUDIES.items())


def run(arguments: Namespace) -> None:
    from csiloc_flows.orchestration.jobs import make_study

    make_study(arguments.study, *job_from(arguments), arguments.out)
