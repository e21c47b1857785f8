"""Flags that several commands share. They fill the same models as `params.yaml`."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from csiloc.files import FileKind, check_output
from csiloc.io.options import TABLES
from csiloc_flows.cli.reading import read_flags

if TYPE_CHECKING:
    from csiloc.localizer import Localizer
    from csiloc_flows.params import Compute, Job


def add_model(parser: ArgumentParser) -> None:
    """An export's command has its model already."""
    if parser.get_default("model") is None:
        parser.add_argument("model", metavar="MODEL", help="A model's folder, or a URI such as models:/NAME@champion.")


def add_without(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="ARRAY",
        help="Ignore this array or access point, given by name or index. It may be repeated.",
    )


def add_out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="MODEL_DIR", help="Also save the model and its report here.")


def load_model(arguments: Namespace) -> "Localizer":
    from csiloc.localizer import load
    from csiloc.registry.project import Project

    Project.find().offer_modules()
    return load(arguments.model).without(*getattr(arguments, "without", ()))


def add_settings(parser: ArgumentParser, with_recipe: bool = False) -> None:
    from csiloc.settings import Effort, RecipeName, SplitKind
    from csiloc_flows.params import PRESETS

    kinds = ", ".join(kind for kind in get_args(SplitKind) if kind != "file")
    if with_recipe:
        parser.add_argument("--recipe", choices=get_args(RecipeName), help="The method to train. Default: auto.")
        parser.add_argument("--effort", choices=get_args(Effort), help="How much time auto spends. Default: medium.")
    parser.add_argument(
        "--split",
        metavar="KIND|FILE",
        help=f"How to hold out test data: {kinds}; or the indices in FILE.npz or FILE.npz:NAME. Default: auto.",
    )
    parser.add_argument(
        "--seed", type=int, help="The random seed of training. The split has its own: --set split.seed=N."
    )
    parser.add_argument("--preset", choices=list(PRESETS), help="Use the recipe and split of that data set's paper.")
    parser.add_argument("--name", help="The survey's name in MLflow. Default: DATA's file name.")
    parser.add_argument("--params", type=Path, metavar="FILE", help="Start from the settings in a params.yaml.")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="Any setting, such as slopes.degree=5."
    )
    parser.add_argument("--cluster", metavar="ADDRESS", help="A Dask scheduler to send the tasks to.")


def job_from(arguments: Namespace, *under: dict[str, Any]) -> tuple["Job", "Compute"]:
    """From weakest to strongest: `under`, --params, its survey of this name, --preset, the other flags, --set."""
    from csiloc_flows.params import Compute, Job, Params, assignments

    params = Params.load(arguments.params) if arguments.params else Params()
    flags = {name: getattr(arguments, name, None) for name in ("data", "name", "preset", "recipe", "split", "seed")}
    flags["read"] = read_flags(arguments)
    if effort := getattr(arguments, "effort", None):
        flags["auto"] = {"effort": effort}
    name = arguments.name or (default_name(arguments.data) if arguments.data else under[-1]["name"])
    assigned = assignments(arguments.set)
    compute = params.compute.model_dump() | ({"cluster": arguments.cluster} if arguments.cluster else {})
    if isinstance(assigned.get("compute"), dict):
        compute |= assigned.pop("compute")
    given = {key: value for key, value in flags.items() if value is not None}
    job = Job.layered(*under, params.shared, params.surveys.get(name, {}), {"name": name}, given, assigned)
    return job, Compute.parse(compute)


def default_name(data: str) -> str:
    path = Path(data).expanduser().resolve()
    return re.sub(r"[^\w.-]+", "-", path.name if path.is_dir() else path.stem).strip("-.")[:100] or "survey"


def check_out(arguments: Namespace, kind: FileKind, flag: str = "out") -> None:
    """Refuse to write over the data, its labels, or anything but an earlier output of that kind."""
    if (out := getattr(arguments, flag)) is not None:
        stated = [getattr(arguments, f"read.{name}", None) for name in TABLES]
        check_output(out, kind, [arguments.data, *stated, *(Path(arguments.data, f"{name}.csv") for name in TABLES)])
