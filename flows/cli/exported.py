"""The command of an export: those of csiloc's commands that use a model, with that model given."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from csiloc_flows import cli

COMMANDS = ("track", "predict", "serve")
DISTRIBUTIONS = {"dateutil": "python-dateutil", "google": "protobuf", "serial": "pyserial", "skrf": "scikit-rf"}
"""Where pip knows a module by another name."""


def main(name: str, model: Path) -> int:
    def parser_for(chosen: str | None) -> ArgumentParser:
        parser = ArgumentParser(prog=name, description="An indoor localizer, exported by csiloc.")
        return cli.with_commands(parser, COMMANDS, chosen, model=str(model), model_name=name)

    try:
        return cli.main(parser_for=parser_for)
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        wanted = "fastapi uvicorn" if module in ("fastapi", "uvicorn") else DISTRIBUTIONS.get(module, module)
        print(f"{name}: This needs {module}, which an export leaves out. Run: pip install {wanted}", file=sys.stderr)
        return 1
