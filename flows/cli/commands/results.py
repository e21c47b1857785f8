from argparse import ArgumentParser, Namespace

from csiloc.errors import CsilocError
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    from csiloc.registry.records import Record
    from csiloc_flows.params import PARAMS, Params
    from csiloc_flows.results import REPORT, RESULTS, error_table

    root = Project.find().root
    folders = {name: root / RESULTS / name / "model" for name in Params.load(root / PARAMS).surveys}
    if not (summaries := {name: Record.read(folder).summary for name, folder in folders.items() if folder.exists()}):
        raise CsilocError("There are no results yet. Run `dvc repro`, or `dvc pull`.")
    print(f"Reports: {', '.join(str(RESULTS / name / REPORT) for name in summaries)}\n\n{error_table(summaries)}")
