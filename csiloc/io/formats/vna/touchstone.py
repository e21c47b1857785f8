"""Touchstone files, each one sweep."""

import io
import re
from pathlib import Path

from csiloc.errors import CsilocError, require
from csiloc.io.files.limits import MAX_TEXT_BYTES, check_size
from csiloc.io.formats.vna.sweeps import choose_traces, sweep
from csiloc.io.options import ReadOptions
from csiloc.io.text.delimited import open_text
from csiloc.survey import Survey


def claims(path: Path) -> bool:
    return bool(re.fullmatch(r"\.(s\d{1,3}p|ts)", path.suffix.lower()))


def read(path: Path, options: ReadOptions) -> Survey:
    # Not skrf.Network, which first tries to unpickle the file.
    parser = require("skrf.io.touchstone", "vna").Touchstone
    check_size(str(path), path.stat().st_size, MAX_TEXT_BYTES)
    with open_text(path, options) as file:
        lines = [line.partition("!")[0].strip() for line in file]
    text = "\n".join(lines)
    # Values are separated by blanks, so a comma can only be a decimal mark.
    stream = io.StringIO(text if "." in re.sub(r"(?m)^[#\[].*", "", text) else text.replace(",", "."))
    stream.name = path.name
    try:
        network = parser(stream)
    except (ValueError, IndexError, TypeError, AttributeError, MemoryError) as error:
        raise CsilocError(f"{path} is not a complete Touchstone file: {error}") from None
    if not len(network.f) or network.s_flat.shape[1] < network.rank * (network.rank + 1) // 2:
        raise CsilocError(f"{path} lacks the values of a {network.rank}-port sweep.")
    ports = range(network.rank)
    traces = {f"S{i + 1}{'_' * (network.rank > 9)}{j + 1}": network.s[:, i, j] for i in ports for j in ports}
    names = choose_traces(path, list(traces), options)
    return sweep(path, network.f, {name: traces[name] for name in names})
