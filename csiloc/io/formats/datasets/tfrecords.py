"""TFRecord files of `tf.train.Example`, read without TensorFlow."""

import mmap
import struct
from collections.abc import Collection, Iterator
from math import prod
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from csiloc.io.files.limits import MAX_SAMPLE_VALUES

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
"""Before a record, its length and that one's checksum; after it, its own."""
MAX_RECORD_BYTES = 32 * MAX_SAMPLE_VALUES
TENSOR_TYPES = {1: "<f4", 2: "<f8"}
MESSAGES = {
    "Example": ["Features features 1"],
    "Features": ["repeated Entry feature 1"],
    "Entry": ["bytes key 1", "Feature value 2"],
    "Feature": ["BytesList bytes_list 1", "FloatList float_list 2"],
    "BytesList": ["repeated bytes value 1"],
    "FloatList": ["repeated float value 1"],
    "Tensor": [
        "int32 dtype 1",
        "Shape shape 2",
        "bytes content 4",
        "repeated float floats 5",
        "repeated double doubles 6",
    ],
    "Shape": ["repeated Dimension dimensions 2"],
    "Dimension": ["int64 size 1"],
}
"""The fields that are needed of TensorFlow's example.proto and tensor.proto, by their numbers there."""


def _message_classes(*names: str) -> list[Any]:
    schema = descriptor_pb2.FileDescriptorProto(name="tfrecords.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = schema.message_type.add(name=name)
        for *repeated, kind, field, number in map(str.split, fields):
            typed = {"type_name": f".{kind}"} if kind in MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            message.field.add(name=field, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Example, Tensor = _message_classes("Example", "Tensor")


def records(path: Path) -> Iterator[tuple[range, bytes] | str]:
    """Each record's place in the file and its bytes, or what is wrong with it."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position, sound_header = 0, b""
        while 0 <= position < len(data):
            file.seek(position)
            header = file.read(HEADER.size)
            length, checksum = HEADER.unpack(header.ljust(HEADER.size))
            place = range(position + HEADER.size, position + HEADER.size + length)
            # Writers other than TensorFlow may leave the checksums zero.
            is_sound = 0 < length <= MAX_RECORD_BYTES and checksum in (0, _checksum(header[:8]))
            if len(header) < HEADER.size or (is_sound and place.stop + FOOTER.size > len(data)):
                yield "cut off"
                return
            sound_header = header if is_sound else sound_header
            record = file.read(length) if is_sound else b""
            if is_sound and (not checksum or FOOTER.unpack(file.read(FOOTER.size))[0] == _checksum(record)):
                yield place, record
                position = place.stop + FOOTER.size
                continue
            yield "whose checksum is wrong"
            # Records are mostly of one length, and then start alike.
            found = data.find(sound_header, position + 1, place.stop + 2**10 if is_sound else len(data))
            position = found if sound_header and found >= 0 else place.stop + FOOTER.size if is_sound else -1


def features(record: bytes, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """Those of the wanted features that are floats or a tensor of them. A damaged record is a ValueError."""
    found = {}
    try:
        for entry in Example.FromString(record).features.feature:
            if (name := entry.key.decode()) not in wanted:
                continue
            if entry.value.float_list.value:
                found[name] = np.array(entry.value.float_list.value, np.float32)
            elif entry.value.bytes_list.value and (serialized := entry.value.bytes_list.value[0]):
                found[name] = _values(Tensor.FromString(serialized))
    except DecodeError as error:
        raise ValueError(str(error)) from error
    return found


def _values(tensor: Any) -> np.ndarray:
    shape = [dimension.size for dimension in tensor.shape.dimensions]
    if tensor.dtype not in TENSOR_TYPES or not 0 < prod(shape) <= 2 * MAX_SAMPLE_VALUES:
        raise ValueError("not a tensor of floats")
    dtype, content = TENSOR_TYPES[tensor.dtype], tensor.content
    values = np.frombuffer(content, dtype) if content else np.array(tensor.floats or tensor.doubles, dtype)
    return values.reshape(shape)


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as TensorFlow's crc32c.h does."""
    crc = google_crc32c.value(data)
    return int(((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
