"""UCI's "2.4 GHz Indoor Channel Measurements": <environment>/Loc_RRCC/<sweep>.csv, on a 12.5 cm grid."""

import re
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.joining import same_grid
from csiloc.io.options import ReadOptions
from csiloc.io.rows import Spool, joined
from csiloc.io.source import Source
from csiloc.parallel import map_threads
from csiloc.survey import Rows, Survey

PLACE = re.compile(r"Loc_(\d\d)(\d\d)")
GRID_STEP = 0.125
HEADER = b"freq[Hz];re:Trc1_S11;im:Trc1_S11;re:Trc2_S21;im:Trc2_S21;"
BATCH = 64


def claims_release(source: Source) -> bool:
    return any(_place(file) for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    places = {file: place for file in source.files if (place := _place(file))}
    if not places:
        raise CsilocError(f"{source.path} has no sweeps: looked for <environment>/Loc_RRCC/*.csv.")
    files, spool = list(places), Spool()
    frequency = _parse(files[:1])[0][0]

    def read_batch(batch: list[Path]) -> Rows:
        grids, sweeps = _parse(batch)
        assert same_grid(grids[0], frequency)
        return spool.add(sweeps[:, None, None])

    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    return Survey(
        joined(map_threads(read_batch, batches, "Reading")),
        position=np.array([place[1:] for place in places.values()]) * GRID_STEP,
        frequency=frequency,
        environment=np.array([place[0] for place in places.values()]),
        simulated=source.simulated,
    )


def _place(file: Path) -> tuple[str, int, int] | None:
    """The environment, row and column that a sweep's folders name."""
    *_, environment, folder, name = ("", "", *file.absolute().parts)
    found = PLACE.fullmatch(folder) if name.lower().endswith(".csv") else None
    return (environment, int(found[1]), int(found[2])) if found else None


def _parse(files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa
    from pyarrow import csv

    bodies = [file.read_bytes().partition(HEADER)[2] for file in files]
    columns = {"f0": pa.float64(), "f3": pa.float64(), "f4": pa.float64()}
    table = csv.read_csv(
        pa.BufferReader(b"\n".join(bodies)),
        csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
        csv.ParseOptions(delimiter=";", quote_char=False),
        csv.ConvertOptions(column_types=columns, include_columns=list(columns)),
    )
    frequency, real, imaginary = (column.to_numpy().reshape(len(files), -1) for column in table.columns)
    return frequency, (real + 1j * imaginary).astype(np.complex64)
