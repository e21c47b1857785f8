import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace

from csiloc.errors import CsilocError
from csiloc.io.fetch import DATASETS, fetch
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", choices=list(DATASETS), help=f"One of {', '.join(DATASETS)}.")
    parser.add_argument("--url", help="A mirror to download from. Its file must have the same checksum.")


def run(arguments: Namespace) -> None:
    project, name = Project.find(), arguments.name
    raw = f"data/raw/{name}"
    folder = os.path.relpath(fetch(name, project.root / raw, arguments.url))
    print(f"{DATASETS[name].title} ({DATASETS[name].credit}) is in {folder}.")
    print(f"For its paper's protocol, run:\n  csiloc train {folder} --preset {name}")
    if not project.has_pipeline:
        print("DVC does not track it, since this folder is no project. `csiloc init .` makes it one.")
        return
    if subprocess.run([sys.executable, "-P", "-m", "dvc", "add", raw], cwd=project.root, stdout=sys.stderr).returncode:
        raise CsilocError(f"`dvc add {raw}` failed. The download is kept.")
    print(f"Or add this under `surveys` in params.yaml, and run `dvc repro`:\n  {survey_entry(name)}")


def survey_entry(name: str) -> str:
    """DVC takes a dot in a key for a level of nesting, so the survey's name has none."""
    return f"{name.replace('.', '')}: {{data: data/raw/{name}, preset: {name}}}"
