"""UCI's "2.4 GHz Indoor Channel Measurements": <environment>/Loc_RRCC/<sweep>.csv, on a 12.5 cm grid."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import same_grid
from csiloc.io.channels.rows import Spool, joined
from csiloc.io.files.source import Source
from csiloc.io.formats.vna import exports as vna
from csiloc.io.options import ReadOptions
from csiloc.parallel import map_threads
from csiloc.survey import Rows, Survey

PLACE = re.compile(r"Loc_(\d\d)(\d\d)")
GRID_STEP = 0.125
HEADER = b"freq[Hz];re:Trc1_S11;im:Trc1_S11;re:Trc2_S21;im:Trc2_S21;"
BATCH = 32


class _Run(NamedTuple):
    """Sweeps on one frequency grid; or one file, and what is wrong with it."""

    files: list[Path]
    frequency: np.ndarray | None = None
    csi: Rows | None = None
    fault: str = ""


def claims_release(source: Source) -> bool:
    return any(_place(file) for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    places = {file: place for file in source.files if (place := _place(file))}
    if not places:
        raise CsilocError(f"{source.path} has no sweeps: looked for <environment>/Loc_RRCC/*.csv.")
    files, spool = list(places), Spool()
    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    runs = [run for runs in map_threads(partial(_read, spool, options), batches, "Reading") for run in runs]

    grids: list[np.ndarray] = []
    counts: Counter[int] = Counter()
    numbers = [None if run.frequency is None else _number(grids, run.frequency) for run in runs]
    for run, number in zip(runs, numbers, strict=True):
        counts.update({} if number is None else {number: len(run.files)})
    if not counts:
        raise CsilocError(runs[0].fault)
    usual = counts.most_common(1)[0][0]
    good = [run for run, number in zip(runs, numbers, strict=True) if number == usual]
    bad = [
        source.name(file) for run, number in zip(runs, numbers, strict=True) if number != usual for file in run.files
    ]
    notes = (
        [f"Left out {len(bad)} sweeps that are damaged, cut off or on other frequencies: {listing(bad)}."]
        if bad
        else []
    )
    files = [file for run in good for file in run.files]
    kept = [places[file] for file in files]
    bursts = {place: number for number, place in enumerate(dict.fromkeys(kept))}
    return Survey(
        joined([run.csi for run in good if run.csi is not None]),
        position=np.array([place[1:] for place in kept]) * GRID_STEP,
        frequency=grids[usual],
        environment=np.array([place[0] for place in kept]),
        file=np.array([source.name(file) for file in files]),
        burst=np.array([bursts[place] for place in kept]),
        simulated=source.simulated,
        notes=tuple(notes),
    )


def _number(grids: list[np.ndarray], frequency: np.ndarray) -> int:
    """The place of this frequency grid among those seen so far."""
    if not any(same_grid(grid, frequency) for grid in grids):
        grids.append(frequency)
    return next(i for i, grid in enumerate(grids) if same_grid(grid, frequency))


def _place(file: Path) -> tuple[str, int, int] | None:
    """The environment, row and column that a sweep's folders name."""
    *_, environment, folder, name = ("", "", *file.absolute().parts)
    found = PLACE.fullmatch(folder) if name.lower().endswith(".csv") else None
    return (environment, int(found[1]), int(found[2])) if found else None


def _read(spool: Spool, options: ReadOptions, files: list[Path]) -> list[_Run]:
    if not options.s_parameter and (parsed := _parse_untouched(files)):
        return [_Run(files, parsed[0], spool.add(parsed[1]))]
    runs = []
    for file in files:
        try:
            sweep = vna.read(file, options)
            runs.append(_Run([file], sweep.frequency, spool.add(np.asarray(sweep.csi))))
        except CsilocError as error:
            runs.append(_Run([file], fault=str(error)))
    return runs


def _parse_untouched(files: list[Path]) -> tuple[np.ndarray, np.ndarray] | None:
    """The frequencies and channels of many files in one call, if all are just as the analyser wrote them."""
    import pyarrow as pa
    from pyarrow import csv

    texts = [
        memoryview(data)[at + len(HEADER) :] for file in files if (at := (data := file.read_bytes()).find(HEADER)) >= 0
    ]
    columns = {"f0": pa.float64(), "f3": pa.float64(), "f4": pa.float64()}
    try:
        table = csv.read_csv(
            pa.BufferReader(b"\n".join(texts)),
            csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            csv.ParseOptions(delimiter=";", quote_char=False),
            csv.ConvertOptions(column_types=columns, include_columns=list(columns), null_values=[]),
        )
        frequency, real, imaginary = (
            np.from_dlpack(column.combine_chunks()).reshape(len(files), -1) for column in table.columns
        )
    except (ValueError, KeyError):
        return None
    if (frequency != frequency[0]).any() or not (np.diff(frequency[0]) > 0).all():
        return None
    return frequency[0].copy(), np.stack([real, imaginary], -1, dtype=np.float32).view(np.complex64)[
        :, None, None, :, 0
    ]
