import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.files import PLOT
from csiloc_flows.cli.arguments import check_out
from csiloc_flows.cli.reading import add_data, read_data


def configure(parser: ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--json", action="store_true", help="Print the findings as JSON.")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="Also draw the positions and some measurements.")


def run(arguments: Namespace) -> None:
    from csiloc.reporting.inspection import inspect

    check_out(arguments, PLOT, "plot")
    survey = read_data(arguments)
    found = inspect(survey)
    if arguments.plot:
        from csiloc.reporting.survey_plot import plot_survey

        plot_survey(survey, arguments.plot)
    print(json.dumps(found.to_dict(), indent=1) if arguments.json else found.to_text())
