import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.files import PREDICTIONS
from csiloc_flows.cli.arguments import add_model, check_out, load_model
from csiloc_flows.cli.reading import add_data, read_data


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="Default: standard output.")


def run(arguments: Namespace) -> None:
    from csiloc.reporting.tables import write_csv

    check_out(arguments, PREDICTIONS)
    localizer = load_model(arguments)
    write_csv(localizer.predict(read_data(arguments, localizer)), arguments.out or sys.stdout)
