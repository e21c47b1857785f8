"""The `csiloc` command. Only the chosen command's module is imported, so that `--help` is quick."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from io import TextIOWrapper

from csiloc.errors import CsilocError
from csiloc_flows import collect_rarely

COMMANDS = {
    "init": "Make a new project, in which `dvc repro` runs",
    "fetch": "Download a public data set into the project's raw data",
    "inspect": "Say what a survey holds, and what is wrong with it",
    "train": "Train, score and register a model",
    "assemble": "Build an ensemble from registered members, with no retraining",
    "predict": "Locate each sample",
    "track": "Follow moving devices, in a recording or live",
    "serve": "Answer requests over HTTP, and show the devices on a live map",
    "export": "Write a model as a package that pip installs on a small machine",
    "evaluate": "Measure a model's error on a labelled survey",
    "check": "Say whether the radio environment has changed since the survey",
    "study": "Run one of the papers' experiments",
    "results": "Show the errors of the pipeline's models",
    "ui": "Start the MLflow and Prefect UIs, and serve the scheduled retraining and checks",
    "rollback": "Give the champion alias back to the version that last held it",
    "promote": "Make a version the champion, with no comparison",
    "stage": "Run one stage of the pipeline, as dvc.yaml does",
}


def parser_for(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="csiloc", description="Turn a survey of radio channel measurements into an indoor localizer."
    )
    return with_commands(parser, COMMANDS, chosen)


def with_commands(
    parser: argparse.ArgumentParser, names: Iterable[str], chosen: str | None, **defaults: str
) -> argparse.ArgumentParser:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in names:
        command = commands.add_parser(name, help=COMMANDS[name], description=f"{COMMANDS[name]}.", allow_abbrev=False)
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
