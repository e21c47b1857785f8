"""KU Leuven's ultra-dense MaMIMO release: a `.npy` file for each sample, and positions in millimetres."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.order import sort_subcarriers
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.limits import check_channels
from csiloc.io.files.source import Source
from csiloc.io.formats.arrays.numpy import open_npy
from csiloc.io.options import METRES, ReadOptions
from csiloc.survey import Survey

SAMPLE = re.compile(r"channel_measurement_(\d+)\.npy")
LABELS = ("user_positions.npy", "labels.npy")
RELEASE_SAMPLES = 252_004


def claims_release(source: Source) -> bool:
    return any(SAMPLE.fullmatch(file.name) for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    scenarios: dict[Path, dict[int, Path]] = {}
    for file in source.files:
        if found := SAMPLE.fullmatch(file.name):
            scenarios.setdefault(file.parent, {})[int(found[1])] = file
    if not scenarios:
        raise CsilocError(f"{source.path} has no samples: looked for channel_measurement_NNNNNN.npy.")
    parts = {}
    for folder, files in scenarios.items():
        scenario = folder.absolute().parent if folder.absolute().name == "samples" else folder
        survey = _read_scenario(scenario, files, source.path.is_dir(), options)
        # Scenarios differ in their antennas or their line of sight, so no position may come from mixing two.
        environment = np.full(len(survey), scenario.name) if len(scenarios) > 1 else None
        names = np.array([source.name(files[number]) for number in sorted(files)])
        parts[str(scenario)] = replace(survey, environment=environment, file=names, simulated=source.simulated)
    return concatenate(parts)


def _read_scenario(folder: Path, numbered: dict[int, Path], is_folder: bool, options: ReadOptions) -> Survey:
    numbers = sorted(numbered)
    files = [numbered[number].absolute() for number in numbers]
    first = open_npy(files[0])
    if len(first.shape) != 2 or first.dtype.kind != "c":
        raise CsilocError(f"{files[0]} is {first.dtype} {first.shape}; expected complex (antennas, subcarriers).")
    shape = (len(files), 1, *first.shape)
    check_channels(str(folder), shape, 8)

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, *shape[1:]), np.complex64)
        for row, file in zip(block, files[start:stop], strict=True):
            try:
                sample = open_npy(file)
            except (OSError, ValueError) as error:
                raise CsilocError(f"{file} cannot be read: {error}") from None
            if sample.shape != first.shape:
                raise CsilocError(f"{file} has shape {sample.shape}, but {files[0].name} has {first.shape}.")
            sample.fill([(slice(None), row[0])], 0)
        return block

    notes: list[str] = []
    csi, _ = sort_subcarriers(LazyRows(shape, np.complex64, fetch), None, options, notes)
    table = next((folder / name for name in LABELS if (folder / name).is_file()), None)
    if options.labels or not (table or is_folder):
        return Survey(csi, notes=tuple(notes))
    if table is None:
        raise CsilocError(
            f"{folder} has no positions: looked for {' and '.join(LABELS)}. "
            "To read the channels alone, set labels to 'none'."
        )
    position = open_npy(table).load()
    # A part of the release finds its positions by the numbers in its names.
    is_part = numbers[-1] < len(position) and (len(position) == RELEASE_SAMPLES or not is_folder)
    if not is_part and len(position) != len(files):
        raise CsilocError(f"{folder} has {len(files)} samples, but {table.name} has {len(position)} positions.")
    unit = options.position_unit or "mm"
    notes.append(f"Positions were read from {table.name}, in {unit}.")
    return Survey(csi, (position[numbers] if is_part else position) * METRES[unit], notes=tuple(notes))
