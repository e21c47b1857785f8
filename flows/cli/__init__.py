"""The `csiloc` command. Only the chosen command's module is imported, so that `--help` is quick."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from io import TextIOWrapper
from typing import Any

from csiloc.errors import CsilocError
from csiloc_flows import collect_rarely

COMMANDS = {
    "init": "Make a project folder with a DVC pipeline",
    "fetch": "Download a public data set into data/raw",
    "inspect": "Say what a survey holds, and what is wrong with it",
    "train": "Train, score and register a model",
    "assemble": "Build an ensemble from registered members, with no retraining",
    "predict": "Give the position of each sample",
    "track": "Follow moving devices, in a recording or live",
    "serve": "Answer requests over HTTP, and show the devices on a live map",
    "export": "Write a model as a package that pip installs on a small machine",
    "evaluate": "Measure a model's error on a labelled survey",
    "check": "Say whether the radio environment has changed since the survey",
    "study": "Run one of the papers' experiments",
    "results": "Show the errors of the pipeline's models",
    "ui": "Start the MLflow and Prefect UIs, and serve the scheduled retraining and checks",
    "rollback": "Make the previous champion the model in use again",
    "promote": "Make a version the champion (the model in use), with no comparison",
    "stage": "Run one stage of the pipeline, as dvc.yaml does",
}


class ShortUsage(argparse.HelpFormatter):
    """Leaves the three dozen reading flags out of the usage line, where they would hide a command's own."""

    def add_usage(self, usage: str | None, actions: Iterable[argparse.Action], *rest: Any, **named: Any) -> None:
        super().add_usage(usage, [each for each in actions if not each.dest.startswith("read.")], *rest, **named)


def parser_for(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="csiloc",
        description="Turn a survey of radio measurements into an indoor localizer.",
        epilog="Start with `csiloc inspect DATA`, then `csiloc train DATA --out model`. "
        "`csiloc COMMAND --help` lists a command's options.",
    )
    return with_commands(parser, COMMANDS, chosen)


def with_commands(
    parser: argparse.ArgumentParser, names: Iterable[str], chosen: str | None, **defaults: str
) -> argparse.ArgumentParser:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in names:
        command = commands.add_parser(
            name, help=COMMANDS[name], description=f"{COMMANDS[name]}.", allow_abbrev=False, formatter_class=ShortUsage
        )
        command.set_defaults(**defaults)
        if name == chosen:
            module = import_module(f"csiloc_flows.cli.commands.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(
    words: list[str] | None = None, parser_for: Callable[[str | None], argparse.ArgumentParser] = parser_for
) -> int:
    words = sys.argv[1:] if words is None else words
    # MLflow logs a traceback for each failure that it also raises.
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    collect_rarely()
    if isinstance(sys.stdout, TextIOWrapper):
        # A name that the output's encoding lacks must not cost the user the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parser_for(next(iter(words), None)).parse_args(words)
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (CsilocError, OSError) as error:
        print(f"csiloc: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("csiloc: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
