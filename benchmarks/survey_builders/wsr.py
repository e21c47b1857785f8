"""A robot's drives along ten arcs, tracked by motion capture; and two poorer surveys that are cut from them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

import csiloc
from csiloc import Survey
from csiloc.io.channels.joining import concatenate
from csiloc.io.public.repository import RepositorySurvey

RAW = "Dataset/2D-Displacement_raw_data"
RECORDINGS = {"los_a": "LOS_Set_A", "los_b": "LOS_Set_B", "nlos_a": "NLOS_Set_A"}
TRANSMITTERS = ("00:21:6a:3f:17:5a", "00:21:6a:30:d2:3c", "00:21:6a:b2:6e:fa")
CENTER_FREQUENCY = 5.54e9
WINDOW, MAX_GAP = 0.012, 0.2
"""Seconds: the span of a sample's three packets, and the longest gap in the track that is interpolated."""
STEP = 3
"""Every third sample is kept, which leaves 40 a second."""
RECORD_BYTES, ORDER_BYTE, CHAIN_ORDER = 233, 18, 0b100100
UNIT_POWER = -60
"""The level in dBm at which a subcarrier's power, summed over the antennas, is 1 on average."""
SPOT_SPACING, SPOT_RADIUS, SPOT_PACKETS = 0.3, 0.01, 40


def _links(log: Path) -> list[Survey]:
    """Each transmitter's packets, by receive chain.

    The card swaps its two weak antennas between two chains, and the reader would undo that. The published figures
    were measured on the chains as logged, so the log's record of the swap is cleared first.
    """
    data = np.fromfile(log, np.uint8)
    data[ORDER_BYTE::RECORD_BYTES] = CHAIN_ORDER
    data.tofile(log)
    return [csiloc.read(log, transmitter=address, center_frequency=CENTER_FREQUENCY) for address in TRANSMITTERS]


def _scaled(link: Survey) -> np.ndarray:
    """By the signal strength alone. The reader divides by the noise as well."""
    csi = link.channels().astype(complex)
    power = np.square(abs(csi)).sum(2).mean(-1)
    return (csi * np.sqrt(10 ** ((link.rssi - UNIT_POWER) / 10) / power)[..., None, None]).astype(np.complex64)


def _drive(log: Path, number: int) -> Survey:
    """Each packet of the first transmitter with the nearest of the others, at the robot's position of that moment."""
    links = _links(log)
    rows = [np.searchsorted((link.time[1:] + link.time[:-1]) / 2, links[0].time) for link in links]
    times = np.column_stack([link.time[own] for link, own in zip(links, rows, strict=True)])
    time = times.mean(1)
    file = log.with_name(f"{log.stem.replace('csi_rx', 'rx_trajectory')}_.csv")
    track = np.loadtxt(file, delimiter=",", usecols=(0, 2, 3))
    known, *axes = track[track[:, 0].argsort(kind="stable")].T
    gap = np.diff(known, prepend=-np.inf, append=np.inf)[np.searchsorted(known, time)]
    return Survey(
        np.concatenate([_scaled(link)[own] for link, own in zip(links, rows, strict=True)], 1),
        position=np.column_stack([np.interp(time, known, axis) for axis in axes]).astype(np.float32),
        frequency=links[0].frequency,
        time=time,
        group=np.full(len(time), number),
    ).select((np.ptp(times, axis=1) < WINDOW) & (gap < MAX_GAP))


def _recordings(folder: Path) -> dict[str, Survey]:
    """Each recording, and `all` three together. The last drive along each arc is the test set."""
    sides: dict[str, dict[str, Survey]] = {"train": {}, "test": {}}
    for index, (name, subfolder) in enumerate(RECORDINGS.items()):
        # A folder holds one arc, and a log's name is its time.
        logs = dict(
            enumerate(sorted(folder.glob(f"{RAW}/{subfolder}/*/csi_rx_*"), key=lambda log: log.name), 1000 * index)
        )
        survey = concatenate({log.name: _drive(log, number) for number, log in logs.items()})
        survey = replace(survey, environment=np.full(len(survey), name)).select(slice(None, None, STEP))
        survey = replace(survey, csi=survey.channels())
        is_test = np.isin(survey.group, list({log.parent: number for number, log in logs.items()}.values()))
        sides["train"][name], sides["test"][name] = survey.select(~is_test), survey.select(is_test)
    return {
        f"{name}_{side}": survey
        for side, parts in sides.items()
        for name, survey in (parts | {"all": concatenate(parts)}).items()
    }


def _alone(parts: Mapping[str, Survey]) -> dict[str, Survey]:
    return {name: replace(part, environment=None) for name, part in parts.items() if not name.startswith("all")}


def _standing(drives: Survey) -> Survey:
    """Points are marked from the last sample backwards. Each takes some of the packets that were heard close by."""
    marks, free = [], np.ones(len(drives), bool)
    while free.any():
        marks.append(drives.position[np.flatnonzero(free)[-1]])
        free &= np.linalg.norm(drives.position - marks[-1], axis=1) >= SPOT_SPACING
    is_near = np.linalg.norm(drives.position - np.array(marks)[:, None], axis=-1) < SPOT_RADIUS
    steps = 1 + is_near.sum(1, keepdims=True) // SPOT_PACKETS
    mark, sample = np.nonzero(is_near & ((is_near.cumsum(1) - 1) % steps == 0))
    return Survey(drives.select(sample).channels(), position=np.array(marks)[mark], frequency=drives.frequency)


def spots(parts: Mapping[str, Survey]) -> dict[str, Survey]:
    """As if surveyed standing still. The test drives pass between the points."""
    return {name: _standing(part) if name.endswith("train") else part for name, part in _alone(parts).items()}


def onelink(parts: Mapping[str, Survey]) -> dict[str, Survey]:
    """As one cheap receiver has it: the magnitudes of the first antenna, from the first transmitter."""
    return {name: replace(part, csi=abs(part.channels()[:, :1, :1])) for name, part in _alone(parts).items()}


WSR = RepositorySurvey(
    "Intel 5300 channels from three transmitters to a tracked robot",
    "Jadhav et al., arXiv:2109.12205; BSD 2-Clause",
    "https://github.com/Harvard-REACT/WSR-Toolbox-Dataset",
    "7c8cb67c8dff9553e39f65552c0de4bf427ba42c",
    tuple(f"{RAW}/{name}/*/{files}" for name in RECORDINGS.values() for files in ("csi_rx_*", "rx_trajectory_*")),
    "sha256:29f02ddd82ec595512f84bb1337da0f24b21d8295f9116d63f4541e34ee56bf2",
    _recordings,
)
