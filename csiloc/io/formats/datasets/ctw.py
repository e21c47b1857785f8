"""The CTW 2019 release: channels, positions and SNR in a file each, as HDF5, MATLAB or NumPy."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.order import in_ascending_order
from csiloc.io.files.source import Source
from csiloc.io.formats.arrays import hdf5, matlab, numpy
from csiloc.io.formats.arrays.axes import arrange, plain_axes
from csiloc.io.formats.arrays.on_disk import FileArray
from csiloc.io.formats.arrays.orientation import rows_first
from csiloc.io.labels.attaching import from_file
from csiloc.io.options import ReadOptions
from csiloc.io.text.units import metres
from csiloc.survey import Survey

CHANNELS, POSITIONS, SNR = "h_Estimated", "r_Position", "SNR"
NAME = re.compile(rf"({CHANNELS}|{POSITIONS}|{SNR})(_CTW.*)", re.IGNORECASE)
EDITIONS = {".h5": hdf5, ".hdf5": hdf5, ".npy": numpy, ".npz": numpy, ".mat": matlab}
"""The safe editions, the quickest to read first."""

SUBCARRIERS = 924
FREQUENCY = 1.25e9 + 20e6 / 1024 * (np.arange(SUBCARRIERS) - SUBCARRIERS // 2)
LIFTED_Z = -0.51


def claims_release(source: Source) -> bool:
    return any(NAME.match(file.name) for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    sets = _channel_files(source)
    training = {tag: file for tag, file in sets.items() if "test" not in tag}
    survey = concatenate(
        {
            source.name(file): from_file(_read_set(file, options), source.name(file))
            for file in (training or sets).values()
        }
    )
    notes = list(survey.notes)
    if training and (others := [source.name(file) for tag, file in sets.items() if tag not in training]):
        notes.append(f"The test set was not read; give its file to read it: {listing(others)}.")
    frequency = FREQUENCY.copy() if survey.shape[-1] == SUBCARRIERS else None
    survey = replace(survey, frequency=frequency, simulated=source.simulated, notes=tuple(notes))
    survey = in_ascending_order(survey, options.subcarrier_order, str(source.path))
    return _without_lifted(survey, options.drop_lifted)


def _channel_files(source: Source) -> dict[str, Path]:
    """The best edition of each set, by what follows the variable in its name."""
    files = source.files
    if not source.path.is_dir() and (given := NAME.match(source.path.name)):
        is_channels = given[1].lower() == CHANNELS.lower()
        files = [source.path if is_channels else source.path.with_name(CHANNELS + given[2])]
    files = [file for file in files if file.name.lower().startswith(f"{CHANNELS}_CTW".lower()) and file.exists()]
    if not files:
        raise CsilocError(f"{source.path} has no CTW channel file: looked for {CHANNELS}_CTW_Train.h5, .mat or .npy.")
    safe = [file for suffix in EDITIONS for file in files if file.suffix.lower() == suffix]
    if not safe:
        raise CsilocError(
            f"{files[0]} is not one of CTW's safe editions: .h5, .mat or .npy. "
            "The pickle edition can run code, and is never loaded."
        )
    sets: dict[str, Path] = {}
    for file in safe:
        # The v5 and v7.3 copies of one set lie side by side.
        tag = re.sub(r"[_-]?v\d[\d._]*$", "", file.stem.lower())
        earlier = sets.setdefault(tag, file)
        if earlier.name == file.name and earlier != file and file.suffix != ".mat":
            sets[f"{tag}:{len(sets)}"] = file
    return sets


def _read_set(file: Path, options: ReadOptions) -> Survey:
    source = _open(file, CHANNELS)
    shape, is_real = source.shape, source.dtype.kind in "iuf"
    is_reversed = shape[:1] == (2,) and is_real and (shape[-1] != 2 or file.suffix in (".h5", ".hdf5"))
    is_reversed |= len(shape) == 3 and shape[0] == SUBCARRIERS != shape[-1]
    plain = plain_axes(shape[::-1] if is_reversed else shape, is_real, None) or ()
    csi = arrange(source, options.axes.split(",") if options.axes else plain[::-1] if is_reversed else plain)
    samples, _, antennas, _ = csi.shape

    tail = file.stem[len(CHANNELS) :]
    tables = {}
    for variable, widths in ((POSITIONS, (2, 3)), (SNR, (antennas,))):
        beside = [file.with_name(variable + tail + suffix) for suffix in (file.suffix, *EDITIONS)]
        if variable == POSITIONS and options.labels:
            continue
        if found := next((path for path in beside if path.exists()), None):
            tables[variable] = rows_first(_open(found, variable).load(), samples, widths, is_reversed)
            if len(tables[variable]) != samples:
                raise CsilocError(f"{file} has {samples} samples, but {found.name} has {len(tables[variable])}.")
        elif variable == POSITIONS and "test" not in tail.lower():
            raise CsilocError(
                f"{file} has no positions: looked for {POSITIONS}{tail}.h5, .mat or .npy beside it. "
                "To read the channels alone, set labels to 'none'."
            )
    position = tables[POSITIONS].astype(float) * metres(options) if POSITIONS in tables else None
    return Survey(csi, position, extra={"snr": tables[SNR]} if SNR in tables else {})


def _open(file: Path, variable: str) -> FileArray:
    found = EDITIONS[file.suffix.lower()].variables(file)
    names = [name for name in found if name.lower().startswith(variable.lower())] or list(found)
    if len(names) != 1:
        raise CsilocError(f"{file} should hold one variable, {variable}. It has: {listing(list(found)) or 'none'}.")
    return found[names[0]]()


def _without_lifted(survey: Survey, drop: bool) -> Survey:
    if survey.position is None or survey.position.shape[1] < 3:
        return survey
    lifted = survey.position[:, 2] > LIFTED_Z
    # Where most samples lie that high, this is another table in the same layout.
    if not 0 < lifted.sum() < len(survey) / 2:
        return survey
    fate = "were left out" if drop else "are kept (drop_lifted leaves them out)"
    note = (
        f"{lifted.sum()} samples, taken while the robot was being lifted (z above {LIFTED_Z} m), {fate}: "
        f"{listing(np.flatnonzero(lifted))}."
    )
    return replace(survey.select(~lifted) if drop else survey, notes=(*survey.notes, note))
