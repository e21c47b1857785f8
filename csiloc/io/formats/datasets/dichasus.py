"""DICHASUS: TFRecord files of `tf.train.Example`, read without TensorFlow."""

import json
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io.channels.joining import concatenate
from csiloc.io.channels.order import in_ascending_order
from csiloc.io.channels.rows import LazyRows
from csiloc.io.files.limits import MAX_SAMPLE_VALUES, check_channels
from csiloc.io.files.source import Source
from csiloc.io.options import ReadOptions
from csiloc.io.text.units import metres
from csiloc.parallel import progress
from csiloc.survey import Survey

SUFFIXES = (".tfrecords", ".tfrecord")
POSITIONS = ("pos-tachy", "pos-lidar")
TENSOR_TYPES: dict[int, np.dtype] = {1: np.dtype("<f4"), 2: np.dtype("<f8")}
LENGTH_BYTES, CHECKSUM_BYTES = 8, 4


class _Values(NamedTuple):
    """Where a feature's numbers lie in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, file: BinaryIO) -> np.ndarray:
        file.seek(self.offset)
        return np.frombuffer(file.read(prod(self.shape) * self.dtype.itemsize), self.dtype).reshape(self.shape)


def claims_release(source: Source) -> bool:
    return any(file.suffix.lower() in SUFFIXES for file in source.files)


def read_release(source: Source, options: ReadOptions) -> Survey:
    files = [file for file in source.files if file.suffix.lower() in SUFFIXES] or source.files
    survey = concatenate({source.name(file): _read_file(file, source, options) for file in files})
    return in_ascending_order(replace(survey, simulated=source.simulated), options.subcarrier_order, str(source.path))


def _read_file(path: Path, source: Source, options: ReadOptions) -> Survey:
    first, offsets, columns, notes = _index(path, options)
    channels, subcarriers, _ = first.shape
    spec_file = next(
        (file for folder in (path.parent, source.folder) if (file := folder / "spec.json").is_file()), None
    )
    spec = json.loads(spec_file.read_bytes()) if spec_file else {}
    arrays = _assignments(spec, channels, spec_file, notes)
    shape, path = (len(offsets), *arrays.shape, subcarriers), path.absolute()
    check_channels(str(path), shape, 8)

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, *shape[1:], 2), np.float32)
        with path.open("rb") as file:
            for row, offset in zip(block, offsets[start:stop], strict=True):
                row[...] = first._replace(offset=offset).read(file)[arrays]
        return block.view(np.complex64)[..., 0]

    frequency = None
    if isinstance(bandwidth := spec.get("bandwidth"), int | float):
        frequency = (options.center_frequency or 0) + bandwidth / subcarriers * (
            np.arange(subcarriers) - subcarriers // 2
        )
    snr = columns.get("snr")
    return Survey(
        LazyRows(shape, np.complex64, fetch),
        position=columns["position"] * metres(options) if "position" in columns else None,
        frequency=frequency,
        time=columns["time"].reshape(-1) if "time" in columns else None,
        extra={"snr": snr[:, arrays.ravel()]} if snr is not None and snr.shape[1:] == (channels,) else {},
        notes=tuple(notes),
    )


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


def _index(path: Path, options: ReadOptions) -> tuple[_Values, list[int], dict[str, np.ndarray], list[str]]:
    """The first record's channels, where every record has its own, the small features, and notes."""
    found: list[tuple[int, _Values, dict[str, np.ndarray]]] = []
    lost: dict[str, list[int]] = {}
    keys = [options.position_variable] if options.position_variable else POSITIONS
    with path.open("rb", buffering=2048) as file:
        for number, span in enumerate(progress(_records(file), "Indexing"), 1):
            try:
                features = _features(file, span, {"csi", "time", "snr", *keys}) if span else {}
            except (ValueError, KeyError, IndexError, TypeError):
                features = {}
            if "csi" not in features or len(features["csi"].shape) != 3 or features["csi"].shape[2] != 2:
                lost.setdefault("damaged" if span else "cut off", []).append(number)
                continue
            csi = features.pop("csi")
            found.append((number, csi, {name: values.read(file) for name, values in features.items()}))
    if not found:
        raise CsilocError(f"{path} has no record with a `csi` tensor of shape (antennas, subcarriers, 2).")
    first = found[0][1]
    if odd := [number for number, csi, _ in found if csi[1:] != first[1:]]:
        lost[f"of another shape than {first.shape}"] = odd
        found = [entry for entry in found if entry[1][1:] == first[1:]]
    notes = [f"Left out {len(numbers)} {why}: records {listing(numbers, 5)}." for why, numbers in lost.items()]
    columns = {}
    position = next((key for key in keys if any(key in small for *_, small in found)), None)
    if options.position_variable and not position:
        raise CsilocError(f"{path} has no feature '{options.position_variable}'.")
    for name, key in (("position", position), ("time", "time"), ("snr", "snr")):
        if (example := next((small[key] for *_, small in found if key in small), None)) is not None:
            missing = np.full(example.shape, np.nan)
            columns[name] = np.array([small.get(key or "", missing) for *_, small in found])
    notes += [f"Positions are {position}."] if position else []
    return first, [csi.offset for _, csi, _ in found], columns, notes


def _records(file: BinaryIO) -> Iterator[range | None]:
    """The bytes of each record; None for a last one that is cut off."""
    end, position = file.seek(0, 2), 0
    while position < end:
        file.seek(position)
        start = position + LENGTH_BYTES + CHECKSUM_BYTES
        stop = start + int.from_bytes(file.read(LENGTH_BYTES), "little")
        if stop + CHECKSUM_BYTES > end or stop == start:
            yield None
            return
        yield range(start, stop)
        position = stop + CHECKSUM_BYTES


def _features(file: BinaryIO, record: range, wanted: set[str]) -> dict[str, _Values]:
    """An Example is {1: {1: repeated {1: name, 2: {1: list of bytes | 2: list of floats}}}}."""
    features = {}
    for _, entry in _fields(file, dict(_fields(file, record))[1]):
        pair = dict(_fields(file, entry))
        file.seek(pair[1].start)
        if (name := file.read(min(len(pair[1]), 256)).decode()) in wanted:
            [(kind, values)] = _fields(file, pair[2])
            if kind in (1, 2) and (content := dict(_fields(file, values)).get(1)):
                floats = _Values(content.start, (len(content) // 4,), TENSOR_TYPES[1])
                features[name] = _tensor(file, content) if kind == 1 else floats
    return features


def _tensor(file: BinaryIO, span: range) -> _Values:
    """A TensorProto is {1: type, 2: {2: repeated {1: size}}, 4: bytes | 5: floats | 6: doubles}."""
    fields = dict(_fields(file, span))
    dims = [dim for number, dim in _fields(file, fields.get(2, range(0))) if number == 2]
    shape = tuple(dict(_fields(file, dim)).get(1, range(0)).start for dim in dims)
    dtype, content = TENSOR_TYPES[fields[1].start], fields.get(4) or fields.get(5) or fields[6]
    if prod(shape) > 2 * MAX_SAMPLE_VALUES or len(content) != prod(shape) * dtype.itemsize:
        raise ValueError("the tensor's size does not fit its shape")
    return _Values(content.start, shape, dtype)


def _fields(file: BinaryIO, span: range) -> list[tuple[int, range]]:
    """A protobuf message's (field number, bytes), skipping over the bytes. A whole number n is `range(n, n)`."""
    fields, position = [], span.start
    while position < span.stop:
        file.seek(position)
        number, wire = divmod(_varint(file), 8)
        size = _varint(file) if wire in (0, 2) else {1: 8, 5: 4}[wire]
        position = file.tell() + (size if wire else 0)
        if position > span.stop or not number:
            raise ValueError("a field runs past its message")
        fields.append((number, range(position - size, position) if wire else range(size, size)))
    return fields


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number does not end")
