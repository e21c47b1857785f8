"""DICHASUS (Euchner et al., 2021): TFRecord files, read and calibrated as its publishers' loader does."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.order import ascending_index
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.limits import check_channels
from csiloc.io.files.source import Source
from csiloc.io.labels.attaching import from_file
from csiloc.io.options import ReadOptions
from csiloc.io.text.units import metres
from csiloc.parallel import progress
from csiloc.survey import Survey

SUFFIXES = (".tfrecords", ".tfrecord")
POSITIONS = ("pos-tachy", "pos-lidar")
OFFSETS = "reftx-offsets-{}.json"


class _Record(NamedTuple):
    place: range
    shape: tuple[int, ...]
    small: dict[str, np.ndarray]


def claims_release(source: Source) -> bool:
    return any(file.suffix.lower() in SUFFIXES for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    files = [file for file in source.files if file.suffix.lower() in SUFFIXES] or source.files
    parts = {source.name(file): _read_file(file, source, options) for file in files}
    survey = concatenate({name: from_file(part, name) for name, part in parts.items()})
    return replace(survey, simulated=source.simulated)


def _read_file(path: Path, source: Source, options: ReadOptions) -> Survey:
    # Every read asks this format whether the files are its own, and should not pay for protobuf.
    from csiloc.io.formats.datasets.tfrecords import features

    records, columns, notes = _index(path, options)
    channels, subcarriers, _ = records[0].shape
    spec_file = _beside(path, source, "spec.json")
    spec = json.loads(spec_file.read_bytes()) if spec_file else {}
    arrays = _assignments(spec, channels, spec_file, notes)
    order = "fft" if options.subcarrier_order == "auto" else options.subcarrier_order
    notes.append(f"Subcarrier order in the file: {order}.")
    ascending = ascending_index(order, subcarriers)
    calibration = _calibration(path, source, channels, subcarriers, notes)
    shape, path = (len(records), *arrays.shape, subcarriers), path.absolute()
    check_channels(str(path), shape, 8)
    places = [record.place for record in records]

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, *shape[1:]), np.complex64)
        with path.open("rb") as file:
            for row, place in zip(block, places[start:stop], strict=True):
                file.seek(place.start)
                parts = features(file.read(len(place)), ("csi",))["csi"].astype(np.float32, copy=False)
                row[...] = parts.view(np.complex64)[arrays, :, 0].take(ascending, -1)
        return block if calibration is None else block * calibration[arrays]

    frequency = None
    if isinstance(bandwidth := spec.get("bandwidth"), int | float):
        tones = np.arange(subcarriers) - subcarriers // 2
        frequency = (options.center_frequency or 0) + bandwidth / subcarriers * tones
    snr = columns.get("snr")
    return Survey(
        LazyRows(shape, np.complex64, fetch),
        position=columns["position"] * metres(options) if "position" in columns else None,
        frequency=frequency,
        time=columns["time"].reshape(-1) if "time" in columns else None,
        extra={"snr": snr[:, arrays.ravel()]} if snr is not None and snr.shape[1:] == (channels,) else {},
        notes=tuple(notes),
    )


def _beside(path: Path, source: Source, name: str) -> Path | None:
    return next((file for folder in (path.parent, source.folder) if (file := folder / name).is_file()), None)


def _calibration(path: Path, source: Source, channels: int, subcarriers: int, notes: list[str]) -> np.ndarray | None:
    """(channels, subcarriers): the factors that undo each receiver's offsets of phase and of sampling time."""
    name = OFFSETS.format(path.stem)
    file = _beside(path, source, name) or _beside(path, source, OFFSETS.format(path.stem.removesuffix("-rev2")))
    others = list(path.parent.glob(OFFSETS.format("*"))) if file is None else []
    if len(others) == 1 and sum(own.suffix.lower() in SUFFIXES for own in path.parent.iterdir()) == 1:
        file = others[0]
    if file is None:
        notes.append(f"There is no {name}, so the antennas' phase and time offsets remain.")
        return None
    try:
        offsets = json.loads(file.read_bytes())
        phase, time = (np.array(offsets[key], float).reshape(channels, 1) for key in ("cpo", "sto"))
    except (KeyError, TypeError, ValueError):
        raise CsilocError(f"{file} does not give `cpo` and `sto` for each of the {channels} channels.") from None
    notes.append(f"The antennas were calibrated with {file.name}.")
    return np.asarray(np.exp(1j * (phase + 2 * np.pi * time * np.arange(subcarriers) / subcarriers)), np.complex64)


def _assignments(spec: dict, channels: int, file: Path | None, notes: list[str]) -> np.ndarray:
    """(arrays, antennas): the channel that each antenna is wired to."""
    if file is None:
        notes.append("There is no spec.json, so the channels were read as one array, in their stored order.")
        return np.arange(channels)[None]
    try:
        arrays = [np.hstack(array["assignments"]).astype(int) for array in spec.get("antennas") or [spec]]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise CsilocError(f"{file} does not give `assignments` for each of its `antennas`.") from None
    used = np.concatenate(arrays)
    if used.min() < 0 or used.max() >= channels:
        raise CsilocError(f"{file} assigns channels {used.min()} to {used.max()}, but the records have {channels}.")
    if len({len(array) for array in arrays}) > 1:
        notes.append("The arrays of spec.json differ in size, and were read as one.")
        return used[None]
    return np.array(arrays)


def _index(path: Path, options: ReadOptions) -> tuple[list[_Record], dict[str, np.ndarray], list[str]]:
    """The sound records, their small features as columns, and notes."""
    from csiloc.io.formats.datasets import tfrecords

    found: list[_Record] = []
    lost: dict[str, list[int]] = {}
    keys = [options.position_variable] if options.position_variable else POSITIONS
    for number, record in enumerate(progress(tfrecords.records(path), "Checking"), 1):
        if isinstance(record, str):
            lost.setdefault(record, []).append(number)
            continue
        try:
            small = tfrecords.features(record[1], {"csi", "time", "snr", *keys})
        except ValueError:
            small = {}
        shape = small.pop("csi").shape if "csi" in small else ()
        if len(shape) != 3 or shape[2] != 2:
            lost.setdefault("without a `csi` tensor of shape (antennas, subcarriers, 2)", []).append(number)
        elif found and shape != found[0].shape:
            lost.setdefault(f"of another shape than {found[0].shape}", []).append(number)
        else:
            found.append(_Record(record[0], shape, small))
    notes = [f"Left out {len(numbers)} {why}: records {listing(numbers, 5)}." for why, numbers in lost.items()]
    if not found:
        raise CsilocError(f"{path} has no usable record. {' '.join(notes)}".strip())
    position = next((key for key in keys if any(key in record.small for record in found)), None)
    if options.position_variable and not position:
        raise CsilocError(f"{path} has no feature '{options.position_variable}'.")
    columns = {}
    for name, key in (("position", position or ""), ("time", "time"), ("snr", "snr")):
        if (example := next((record.small[key] for record in found if key in record.small), None)) is not None:
            missing = np.full(example.shape, np.nan)
            columns[name] = np.array([record.small.get(key, missing) for record in found])
    return found, columns, notes + ([f"Positions are {position}."] if position else [])
