import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.files import PREDICTIONS
from csiloc_flows.cli.arguments import add_model, add_without, check_out, load_model
from csiloc_flows.cli.reading import add_data, read_data


def add_per(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--per",
        choices=("sample", "burst", "file"),
        default="sample",
        help="Fuse the packets of each burst or file into one answer.",
    )


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_without(parser)
    add_data(parser)
    add_per(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="Where to write the rows. Default: standard output."
    )


def run(arguments: Namespace) -> None:
    from csiloc.inference.bursts import source_columns
    from csiloc.reporting.tables import write_csv

    check_out(arguments, PREDICTIONS)
    localizer = load_model(arguments)
    survey = read_data(arguments, localizer)
    table = localizer.model.predict(survey, arguments.per)
    write_csv(table | source_columns(survey, arguments.per), arguments.out or sys.stdout)
