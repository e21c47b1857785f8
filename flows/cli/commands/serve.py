from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from threading import Event

from csiloc.errors import CsilocError
from csiloc_flows.cli.arguments import add_model, load_model
from csiloc_flows.cli.commands.track import SOURCES, add_following
from csiloc_flows.cli.reading import add_read_flags, notify, read_flags


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--source",
        action="extend",
        nargs="+",
        default=[],
        metavar="SOURCE",
        help=f"Packets to show on the map. {SOURCES} A recording plays at its own speed.",
    )
    add_following(parser)
    parser.add_argument(
        "--plan",
        action="append",
        default=[],
        metavar="[NAME=]IMAGE:LEFT,BOTTOM,RIGHT,TOP",
        help="A floor plan, and the coordinates of its edges in metres. NAME is an environment or a zone.",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="The address to listen on. Default: 127.0.0.1. 0.0.0.0 lets other machines in, with no login.",
    )
    parser.add_argument("--port", type=int, default=8000, help="The port, or 0 for a free one. Default: 8000.")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="Also answer under this host name."
    )
    add_read_flags(parser, "reading a SOURCE")


def run(arguments: Namespace) -> None:
    from csiloc.live.sources import Sources
    from csiloc_flows.live import server
    from csiloc_flows.live.floor import Plan
    from csiloc_flows.live.service import Service

    if not arguments.source and (arguments.follow or read_flags(arguments)):
        raise CsilocError("--follow and the reading options apply to a --source, and there is none.")
    stop, champion = Event(), None
    if arguments.model.startswith("models:/"):
        from csiloc_flows.live.champion import Champion

        champion = Champion(arguments.model)
    model = champion.model if champion else load_model(arguments).model
    name = champion.uri if champion else getattr(arguments, "model_name", arguments.model)
    service = Service(model, name, [Plan.read(text, model) for text in arguments.plan], arguments.max_speed, notify)
    sources = Sources(arguments.source, read_flags(arguments), arguments.follow, service.report, notify)

    def feed() -> None:
        service.feed(lambda model: sources.surveys(model, replay=True, stop=stop))
        if not stop.is_set():
            service.report("The source has ended.")

    jobs: list[Callable[[], None]] = [feed] if arguments.source else []
    if champion:
        jobs.append(lambda: champion.watch(service.switch_to, service.report, stop))
    with server.listen(arguments.host, arguments.port) as listener:
        print(f"Map: {server.address(listener)}\nAPI: {server.address(listener)}/docs")
        open_to_all = "" if server.is_loopback(listener) else " Anyone who can reach this machine can see the devices."
        print(f"Serving {name}.{open_to_all} Ctrl-C stops.", flush=True)
        server.serve(service, listener, [arguments.host, *arguments.allow_host], jobs, stop)
