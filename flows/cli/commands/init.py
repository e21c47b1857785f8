import subprocess
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csiloc.errors import CsilocError, listing

TEMPLATE = Path(__file__).parents[2] / "template"
# In the checkout each is a link to the repository's own file. Under their real names, git and DVC would obey them.
FILES = {
    "pipeline.yaml": "dvc.yaml",
    "params.yaml": "params.yaml",
    "studies.yaml": "studies/dvc.yaml",
    "dvc-config": ".dvc/config",
    "dvc-gitignore": ".dvc/.gitignore",
    "dvcignore": ".dvcignore",
    "gitignore": ".gitignore",
    "data.md": "data/README.md",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="The project's folder. It may already exist and hold data."
    )


def run(arguments: Namespace) -> None:
    folder: Path = arguments.folder
    if taken := [name for name in FILES.values() if name != ".gitignore" and (folder / name).exists()]:
        raise CsilocError(f"{folder} has {listing(taken)} already, so it is left alone.")
    if any((folder / "plans").glob("*")):
        raise CsilocError(f"{folder} has a folder `plans`, a name that the pipeline needs. Rename it first.")
    is_new = not (folder / ".git").exists()
    if (started := _git(Path(), "init", "--", str(folder))).returncode:
        raise CsilocError(f"git cannot make a repository in {folder}: {started.stderr.strip()}")
    (folder / "data/raw").mkdir(parents=True, exist_ok=True)
    for source, name in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        # Appended, to keep the rules of a .gitignore that is there.
        with (folder / name).open("ab") as file:
            file.write(b"\n" * bool(file.tell()) + (TEMPLATE / source).read_bytes())
    _git(folder, "add", "--", *FILES.values())
    print(f"Made a project in {folder}. Run `dvc repro` there.")
    if not is_new or _git(folder, "commit", "--message", "Start a csiloc project").returncode:
        print("Its files are staged in git. `dvc exp run` needs them committed.")


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True)
