"""Touchstone files, each one sweep. The rules are those of the IBIS Open Forum's specification, version 2.1."""

import io
import re
from pathlib import Path

from csiloc.errors import CsilocError, require
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.formats.vna.sweeps import choose_traces, sweep
from csiloc.io.options import HERTZ, ReadOptions
from csiloc.io.text.delimited import SPACES_AND_MINUS, open_text
from csiloc.survey import Survey

OPTIONS = ((HERTZ, "ghz"), (("s", "y", "z", "g", "h"), "s"), (("db", "ma", "ri"), "ma"))
"""What the option line may state, in any order, and what holds where it does not."""
TWO_PORT_ROW = 9


def claims(path: Path) -> bool:
    return bool(re.fullmatch(r"\.(s\d{1,3}p|ts)", path.suffix.lower()))


def read(path: Path, options: ReadOptions) -> Survey:
    # Not skrf.Network, which first tries to unpickle the file.
    parser = require("skrf.io.touchstone", "vna").Touchstone
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)
    with open_text(path, options) as file:
        lines = [line.partition("!")[0].translate(SPACES_AND_MINUS).strip() for line in file]
    try:
        stream = io.StringIO("\n".join(_regular(path, list(filter(None, lines)))))
        stream.name = path.name
        network = parser(stream)
    except CsilocError:
        raise
    except (ValueError, IndexError, TypeError, AttributeError, MemoryError) as error:
        raise CsilocError(f"{path} is not a complete Touchstone file: {error}") from None
    if not len(network.f) or network.s_flat.shape[1] < network.rank * (network.rank + 1) // 2:
        raise CsilocError(f"{path} lacks the values of a {network.rank}-port sweep.")
    if network.frequency_nb not in (None, len(network.f)):
        raise CsilocError(f"{path} declares {network.frequency_nb} frequencies, but has {len(network.f)}.")
    ports = range(network.rank)
    traces = {f"S{i + 1}{'_' * (max(i, j) > 8)}{j + 1}": network.s[:, i, j] for i in ports for j in ports}
    names = choose_traces(path, list(traces), options)
    return sweep(path, network.f, {name: traces[name] for name in names})


def _regular(path: Path, lines: list[str]) -> list[str]:
    """The lines in the one form that scikit-rf reads rightly."""
    # Values are separated by blanks, so without a point a comma is the decimal mark.
    comma = " " if any("." in line for line in lines if line[0] not in "#[") else "."
    lines = [line if line[0] == "[" else line.replace(",", comma).replace(";", " ") for line in lines]
    option_lines = [_option_line(path, line) for line in [line for line in lines if line[0] == "#"][:1]]
    lines = [line for line in lines if line[0] != "#"]
    if any(re.match(r"\[matrix format\]\s*(upper|lower)", line, re.IGNORECASE) for line in lines):
        # Half a matrix has no order, and scikit-rf would fill in the wrong half.
        lines = [line for line in lines if "data order]" not in line.lower()]
        lines.insert(1, "[Two-Port Data Order] 12_21")
    elif path.suffix.lower() == ".s2p" and all(len(line.split()) == TWO_PORT_ROW for line in lines):
        # It takes what follows a step down in frequency for noise data.
        lines.sort(key=lambda line: float(line.split()[0]))
    return option_lines + lines


def _option_line(path: Path, line: str) -> str:
    text = line[1:].lower()
    resistance = re.search(r"\br((?:\s*[\d.][\d.e+-]*)+)", text)
    words = (text.replace(resistance[0], " ") if resistance else text).split()
    if unknown := [word for word in words if not any(word in known for known, _ in OPTIONS)]:
        raise CsilocError(f"{path} has '{unknown[0]}' in its option line, which Touchstone does not know.")
    stated = [next((word for word in words if word in known), default) for known, default in OPTIONS]
    return f"# {' '.join(stated)} r {resistance[1] if resistance else 50}"
