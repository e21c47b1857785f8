"""What holds for every parser."""

import numpy as np
import pytest

from csiloc.io.formats import catalogue
from csiloc.io.options import ReadOptions

COUNT = 12


@pytest.fixture(params=["intel", "atheros", "nexmon", "esp32"])
def capture(request, make):
    """The format's parser, what precedes the records, and the records."""
    start, nexmon = b"", make.nexmon(make.noise(COUNT, 1, 64))
    if request.param == "nexmon":
        start, records = nexmon[:24], [bytes(row) for row in np.frombuffer(nexmon[24:], "u1").reshape(COUNT, -1)]
    elif request.param == "esp32":
        records = [make.espcsi(v, i).replace("\n", "\r\n").encode() for i, v in enumerate(make.noise(COUNT, 64))]
    else:
        tones = 30 if request.param == "intel" else 56
        records = [getattr(make, request.param)(v, i) for i, v in enumerate(make.noise(COUNT, 2, 1, tones))]
    return catalogue.load(request.param).Parser, start, records


def parsed(parser_class, data, cuts=()):
    parser, rows = parser_class("a", ReadOptions(transmitter="any")), []
    edges = [0, *sorted(cuts), len(data)]
    for number in range(len(edges) - 1):
        parser.feed(data[edges[number] : edges[number + 1]], number == len(edges) - 2)
        rows += [(time, csi.tobytes()) for part in parser.take() for time, csi in zip(part.time, part.csi, strict=True)]
    return rows, parser.losses.take()


def test_any_division_into_pieces_gives_the_same_packets(capture):
    parser, start, records = capture
    data = start + b"".join(records)
    whole, losses = parsed(parser, data)
    assert len(whole) == COUNT and not losses
    assert parsed(parser, data, range(1, len(data))) == (whole, [])


@pytest.mark.parametrize("seed", range(8))
def test_a_cut_record_costs_only_itself(capture, seed):
    parser, start, records = capture
    rng, whole = np.random.default_rng(seed), parsed(parser, start + b"".join(records))[0]
    cut = int(rng.integers(1, COUNT))
    records[cut] = records[cut][: rng.integers(40, len(records[cut]) - 40)]
    data = start + b"".join(records)
    rows, losses = parsed(parser, data, rng.integers(0, len(data), 20))
    assert rows == whole[:cut] + whole[cut + 1 :] and losses[0].startswith("Left out 1 ") and "cut off" in losses[0]


@pytest.mark.parametrize("seed", range(30))
def test_garbled_bytes_cost_only_the_packets_that_they_touch(capture, seed):
    parser, start, records = capture
    rng, data = np.random.default_rng(seed), bytearray(b"".join(records))
    for _ in range(2):
        data[len(records[0]) * int(rng.integers(1, COUNT)) + int(rng.integers(0, 80))] = int(rng.integers(256))
    assert len(parsed(parser, start + bytes(data))[0]) >= COUNT - 4
