import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace

from csiloc.errors import CsilocError
from csiloc.io.fetch import fetch
from csiloc.io.public import PUBLIC_SURVEYS
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", choices=list(PUBLIC_SURVEYS), help=f"One of {', '.join(PUBLIC_SURVEYS)}."
    )
    parser.add_argument("--url", help="A mirror to download from. Its file must have the same checksum.")


def run(arguments: Namespace) -> None:
    project, name = Project.find(), arguments.name
    survey, raw = PUBLIC_SURVEYS[name], f"data/raw/{name}"
    folder = os.path.relpath(fetch(name, project.root / raw, arguments.url))
    print(f"{survey.title} ({survey.credit}) is in {folder}.")
    if survey.train:
        print(f"To train, and then to test on later days, run:\n  csiloc train {folder}/{survey.train} --name {name}")
        print(f"  csiloc evaluate models:/{name}@champion {folder}/{survey.test}")
    else:
        print(f"For its paper's protocol, run:\n  csiloc train {folder} --preset {name}")
    if not project.has_pipeline:
        print("DVC does not track it, since this folder is no project. `csiloc init .` makes it one.")
        return
    if subprocess.run([sys.executable, "-P", "-m", "dvc", "add", raw], cwd=project.root, stdout=sys.stderr).returncode:
        raise CsilocError(f"`dvc add {raw}` failed. The download is kept.")
    print(f"Or add this under `surveys` in params.yaml, and run `dvc repro`:\n  {survey_entry(name)}")


def survey_entry(name: str) -> str:
    """DVC takes a dot in a key for a level of nesting, so the survey's name has none."""
    train = PUBLIC_SURVEYS[name].train
    return f"{name.replace('.', '')}: {{data: data/raw/{name}{f'/{train}' if train else f', preset: {name}'}}}"
