import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.files import ERRORS
from csiloc_flows.cli.arguments import add_model, add_without, check_out, load_model
from csiloc_flows.cli.commands.predict import add_per
from csiloc_flows.cli.reading import add_data, read_data


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_without(parser)
    add_data(parser)
    add_per(parser)
    parser.add_argument(
        "--tracking",
        choices=("live", "smooth"),
        help="Score each group as a moving device, from its past samples or from its whole walk.",
    )
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON, in metres.")
    parser.add_argument("--out", type=Path, metavar="ERRORS.csv", help="Also write each sample's prediction and error.")


def run(arguments: Namespace) -> None:
    from csiloc.inference.bursts import source_columns
    from csiloc.inference.model import AXES
    from csiloc.reporting.tables import write_csv
    from csiloc.reporting.terminal import figure_list

    check_out(arguments, ERRORS)
    localizer = load_model(arguments)
    survey = read_data(arguments, localizer)
    evaluation = localizer.evaluate(survey, arguments.per, arguments.tracking)
    if arguments.out:
        scored = evaluation.survey
        true = dict(zip(AXES, scored.labels().T, strict=False)) if evaluation.has_positions else {}
        true |= {name: scored.columns[name] for name in ("environment", "zone") if name in scored.columns}
        errors = {"error_m": evaluation.errors} if evaluation.has_positions else {}
        columns = {**evaluation.predicted, **{f"true_{name}": values for name, values in true.items()}, **errors}
        write_csv(columns | source_columns(scored), arguments.out)
    if evaluation.seen:
        print(
            f"The model learned from {evaluation.seen:,} of these {len(evaluation.survey):,} {arguments.per}s, "
            "so its error on new data will be larger.",
            file=sys.stderr,
        )
    print(json.dumps(evaluation.metrics, indent=1) if arguments.json else figure_list(evaluation.metrics))
