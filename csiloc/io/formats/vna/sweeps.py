"""What the VNA formats share: choosing traces, and making a sweep one sample."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey


def choose_traces(path: Path, names: list[str], options: ReadOptions) -> list[str]:
    """By default S21; or all, if there is just one or they are not S-parameters."""
    default = ["S21"] if len(names) > 1 and any(re.fullmatch(r"S\d+_?\d+", name) for name in names) else names
    stated = re.sub(r"\bS(\d)_(\d)\b", r"S\1\2", (options.s_parameter or "").upper())
    wanted = stated.replace(",", " ").split() or default
    if absent := [name for name in wanted if name not in names]:
        raise CsilocError(f"{path} has no trace {absent[0]}. It has {listing(names)}; choose with s_parameter.")
    return wanted


def sweep(path: Path, frequency: np.ndarray, traces: Mapping[str, np.ndarray]) -> Survey:
    """One sample, with an antenna for each trace."""
    order = np.argsort(frequency)
    if not np.isfinite(frequency).all():
        raise CsilocError(f"{path} has a point without a frequency.")
    if (repeats := np.flatnonzero(np.diff(frequency[order]) == 0)).size:
        raise CsilocError(
            f"{path} has {frequency[order][repeats[0]]:g} Hz more than once. "
            "A file holds one sweep; or a spreadsheet has rounded the frequencies."
        )
    if len({np.iscomplexobj(values) for values in traces.values()}) > 1:
        raise CsilocError(f"Only some of {listing(list(traces))} in {path} have a phase. Choose with s_parameter.")
    values = np.stack(list(traces.values()))[None, :, order]
    with np.errstate(over="ignore"):
        csi = values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)
    named = ", ".join(filter(None, traces))
    return Survey(csi, frequency=frequency[order], notes=(f"The channel is {named}.",) if named else ())
