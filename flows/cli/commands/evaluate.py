import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.files import ERRORS
from csiloc_flows.cli.arguments import add_model, check_out, load_model
from csiloc_flows.cli.reading import add_data, read_data


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON, in metres.")
    parser.add_argument("--out", type=Path, metavar="ERRORS.csv", help="Also write each sample's prediction and error.")


def run(arguments: Namespace) -> None:
    from csiloc.inference.model import AXES
    from csiloc.reporting.tables import write_csv
    from csiloc_flows.results import figure_list

    check_out(arguments, ERRORS)
    localizer = load_model(arguments)
    survey = read_data(arguments, localizer)
    evaluation = localizer.evaluate(survey)
    if arguments.out:
        true = {f"true_{axis}": values for axis, values in zip(AXES, survey.labels().T, strict=False)}
        if survey.environment is not None:
            true["true_environment"] = survey.environment
        write_csv({**evaluation.predicted, **true, "error_m": evaluation.errors}, arguments.out)
    if evaluation.seen:
        print(
            f"The model learned from {evaluation.seen:,} of these {len(survey):,} samples, "
            "so its error on new data will be larger.",
            file=sys.stderr,
        )
    print(json.dumps(evaluation.metrics, indent=1) if arguments.json else figure_list(evaluation.metrics))
