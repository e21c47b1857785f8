import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.errors import CsilocError
from csiloc.files import check_replaceable
from csiloc_flows.cli.arguments import add_model, add_without, load_model
from csiloc_flows.cli.reading import add_data, notify, read_data


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_data(parser)
    add_without(parser)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON, in metres.")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="MODEL_DIR",
        help="Save a copy of the model that ignores the --without arrays and has its radius calibrated on DATA.",
    )


def run(arguments: Namespace) -> None:
    from csiloc.reporting.check import labelled

    if arguments.out:
        _check_out(arguments)
    localizer = load_model(arguments)
    survey = read_data(arguments, localizer)
    result = localizer.check(survey)
    if arguments.out:
        calibrates = not arguments.without or bool(localizer.model.sites and labelled(localizer.model, survey))
        saved = localizer.recalibrated(survey) if calibrates else localizer
        saved.save(arguments.out)
        factor = saved.model.calibration / localizer.model.calibration
        notify(
            f"Saved {arguments.out}, with {f'radii {factor:.2f} times as large' if calibrates else 'the same radii'}."
        )
    print(json.dumps(result.to_dict(), indent=1) if arguments.json else result)


def _check_out(arguments: Namespace) -> None:
    out = arguments.out.resolve()
    for what, given in (("model", arguments.model), ("data", arguments.data)):
        if out.is_relative_to(source := Path(given).expanduser().resolve()) or source.is_relative_to(out):
            raise CsilocError(f"{arguments.out} overlaps the {what}, which is left alone. Choose another path.")
    check_replaceable(out, "model.json")
