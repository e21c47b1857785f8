from argparse import ArgumentParser, Namespace
from pathlib import Path
from shlex import quote

from csiloc_flows.cli.arguments import add_model, load_model


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("folder", metavar="DIR", type=Path, help="A new folder, or an earlier export.")
    parser.add_argument(
        "--name", default="localizer", help="The name of the package and its command. Default: localizer."
    )


def run(arguments: Namespace) -> None:
    from csiloc_flows.live.export import export

    folder, name = arguments.folder, arguments.name
    added = export(load_model(arguments).model, folder, name)
    # pip would look for a bare name on PyPI.
    path = quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(f"Wrote {folder}. Copy it to the machine, and there run:\n  pip install {path}\n  {name} track SOURCE")
    if added:
        print(f"The model holds candidates of your own, so the export also requires {', '.join(added)}.")
