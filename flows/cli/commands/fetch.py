import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.errors import CsilocError
from csiloc.io.public.catalogue import PUBLIC_SURVEYS, ZippedSurvey
from csiloc.io.public.fetch import fetch
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", choices=list(PUBLIC_SURVEYS), help=f"One of {', '.join(PUBLIC_SURVEYS)}."
    )
    parser.add_argument(
        "--url",
        help="A mirror to download from, whose files must have the same checksum. For ujiindoorloc and polyu-csi it "
        "is a git repository, or the folder of a clone.",
    )


def run(arguments: Namespace) -> None:
    project, name = Project.find(), arguments.name
    survey, raw = PUBLIC_SURVEYS[name], f"data/raw/{name}"
    folder = Path(os.path.relpath(fetch(name, project.root / raw, arguments.url)))
    print(f"{survey.title}\nBy {survey.credit}\nIt is in {folder}.")
    if isinstance(survey, ZippedSurvey):
        print(f"For its paper's protocol, run:\n  csiloc train {folder} --preset {name}")
    else:
        train = folder / "train.npz"
        print(f"To train a model and see its error, run:\n  csiloc train {train} --name {name}")
        print("Then, to test it on later days:")
        for test in sorted(set(folder.glob("*.npz")) - {train}):
            print(f"  csiloc evaluate models:/{name}@champion {test}")
    if not project.has_pipeline:
        print("DVC does not track it, since this folder is no project. `csiloc init .` makes it one.")
        return
    if subprocess.run([sys.executable, "-P", "-m", "dvc", "add", raw], cwd=project.root, stdout=sys.stderr).returncode:
        raise CsilocError(f"`dvc add {raw}` failed. The download is kept.")
    print(f"Or add this under `surveys` in params.yaml, and run `dvc repro`:\n  {survey_entry(name)}")


def survey_entry(name: str) -> str:
    """DVC takes a dot in a key for a level of nesting, so the survey's name has none."""
    rest = f", preset: {name}" if isinstance(PUBLIC_SURVEYS[name], ZippedSurvey) else "/train.npz"
    return f"{name.replace('.', '')}: {{data: data/raw/{name}{rest}}}"
