import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, nullcontext
from pathlib import Path

from csiloc.files import PREDICTIONS
from csiloc_flows.cli.arguments import add_model, add_without, check_out, load_model
from csiloc_flows.cli.reading import add_read_flags, notify, read_flags

SOURCES = (
    "A recording, - for standard input, serial:PORT[:BAUD] or udp:[HOST:]PORT. "
    "Several are joined by time; NAME=SOURCE says which of the model's arrays each one is."
)


def add_following(parser: ArgumentParser) -> None:
    parser.add_argument("--follow", action="store_true", help="Keep reading a file as it grows.")
    parser.add_argument("--max-speed", type=float, metavar="M/S", help="Rule out faster motion than this.")


def configure(parser: ArgumentParser) -> None:
    add_model(parser)
    add_without(parser)
    parser.add_argument("sources", metavar="DATA", nargs="+", help=SOURCES)
    parser.add_argument("--smooth", action="store_true", help="Use the whole walk for each row, not the past alone.")
    add_following(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="Where to write the rows. Default: standard output."
    )
    add_read_flags(parser)


def run(arguments: Namespace) -> None:
    from csiloc.io.streams.sources import StreamSource
    from csiloc.live.sources import Sources, tracks
    from csiloc.reporting.tables import append_csv, write_csv

    for source in arguments.sources:
        check_out(Namespace(**vars(arguments), data=StreamSource.parse(source).address), PREDICTIONS)
    sources = Sources(arguments.sources, read_flags(arguments), arguments.follow, notify)
    out = arguments.out
    with closing(tracks(load_model(arguments).model, sources, arguments.smooth, arguments.max_speed)) as tables:
        write_csv(next(tables), out or sys.stdout)
        # Ctrl-C is how a live track usually ends, so the file must hold each row as soon as it is known.
        with out.open("a", encoding="utf-8", newline="") if out else nullcontext(sys.stdout) as stream:
            stream.flush()
            for table in tables:
                append_csv(table, stream)
                stream.flush()
