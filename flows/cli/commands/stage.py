from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    stages = parser.add_subparsers(dest="stage", required=True)
    stages.add_parser("plan")
    stages.add_parser("simulate").add_argument("name")
    stages.add_parser("train").add_argument("name")
    stages.add_parser("register").add_argument("names", nargs="*")
    stages.add_parser("study").add_argument("name")


def run(arguments: Namespace) -> None:
    from csiloc_flows.params import Params
    from csiloc_flows.stages import pipeline

    names = [arguments.name] if "name" in arguments else getattr(arguments, "names", [])
    getattr(pipeline, arguments.stage)(Params.load(), *names)
