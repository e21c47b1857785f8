from argparse import ArgumentParser, Namespace

from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="The survey's name in the registry.")
    parser.add_argument("version", metavar="VERSION", help="A number, or `latest`.")


def run(arguments: Namespace) -> None:
    from csiloc.registry import promotion, store
    from csiloc.registry.versions import resolve, uri

    project = Project.find()
    with store.explained():
        client = store.connect(project, create=False)
        version = resolve(client, f"models:/{arguments.name}/{arguments.version}")
        with project.lock("promotion"):
            promotion.promote(client, version)
    print(f"The champion is {uri(version)}.")
