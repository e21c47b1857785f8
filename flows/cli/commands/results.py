from argparse import ArgumentParser, Namespace

from csiloc.errors import CsilocError
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    from csiloc.registry.records import Record
    from csiloc.reporting.terminal import error_table
    from csiloc_flows.params import PARAMS, Params
    from csiloc_flows.results import REPORT, RESULTS

    project = Project.find()
    folders = {name: project.root / RESULTS / name for name in Params.load(project.root / PARAMS).surveys}
    records = {name: Record.read(folder / "model") for name, folder in folders.items() if (folder / "model").exists()}
    if not records:
        raise CsilocError("There are no results yet. Run `dvc repro`, or `dvc pull`.")
    if reports := [str(RESULTS / name / REPORT) for name in records if (folders[name] / REPORT).exists()]:
        print(f"Reports: {', '.join(reports)}\n")
    print(error_table({name: record.summary for name, record in records.items()}), flush=True)
    try:
        _compare_with_champions(project, {name: record.key for name, record in records.items()})
    except CsilocError as error:
        print(f"Whether these models are the champions is not known. {error}")


def _compare_with_champions(project: Project, keys: dict[str, str]) -> None:
    from csiloc.registry import promotion, store

    with store.explained():
        client = store.connect(project, create=False)
        for name, key in keys.items():
            if difference := promotion.difference(client, name, key):
                print(f"{name}: {difference}")
