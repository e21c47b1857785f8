from argparse import ArgumentParser, Namespace

from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="The survey's name in the registry.")


def run(arguments: Namespace) -> None:
    from csiloc.registry import promotion, store
    from csiloc.registry.versions import uri

    project = Project.find()
    with store.explained():
        client = store.connect(project, create=False)
        with project.lock("promotion"):
            print(f"The champion is {uri(promotion.roll_back(client, arguments.name))}.")
