"""Nexmon captures along the corridors of a university building, each of one access point."""

from pathlib import Path

import numpy as np
import pandas as pd

import csiloc
from csiloc import Survey
from csiloc.io.formats.wifi import nexmon
from csiloc.io.options import ReadOptions
from csiloc.io.public.repository import RepositorySurvey

SIDES = {"train": ("ref", 40), "test": ("test", 20)}
"""The publishers' name for each side, and how many evenly spaced packets of each capture are kept."""
TONES = np.r_[4:32, 33:61]
"""The 56 of the 64 bins that an 802.11ac frame of 20 MHz fills."""
HEAD_BYTES = 4096


def _access_point(capture: Path) -> tuple[str, float]:
    """Address and channel as captured. The publishers' table of them disagrees with some captures."""
    parser = nexmon.Parser(str(capture), ReadOptions())
    parser.feed(capture.read_bytes()[:HEAD_BYTES], is_last=True)
    packets = next(parser.take())
    return str(packets.sender[0]), packets.kind.center


def _authors_split(folder: Path) -> dict[str, Survey]:
    sheets = pd.read_excel(folder / "locations/location_coords.xlsx", sheet_name=None)
    captures, bands = {}, {}
    for side, (prefix, count) in SIDES.items():
        table = pd.concat(sheet.iloc[:, :3] for name, sheet in sheets.items() if name.startswith(prefix) and len(sheet))
        places = {place: (x, y) for place, x, y in table.dropna().itertuples(index=False)}
        captures[side] = []
        for file in sorted(folder.glob(f"data/{prefix}/*.pcap")):
            # As in ref_204_1_3500.pcap. The publishers give no position for two test captures.
            if position := places.get(file.stem.removeprefix(f"{prefix}_").rpartition("_")[0]):
                packets, source = csiloc.read(file), _access_point(file)
                csi = packets.select(np.linspace(0, len(packets) - 1, count).astype(int)).channels()[..., TONES]
                bands[source] = packets.frequency[TONES]
                captures[side].append((source, position, csi))
    arrays, parts = sorted(bands, key=lambda source: (source[0], -source[1])), {}
    for side, (_, count) in SIDES.items():
        sources, positions, csi = zip(*captures[side], strict=True)
        valid = np.eye(len(arrays), dtype=bool)[[arrays.index(source) for source in sources]].repeat(count, 0)
        parts[side] = Survey(
            np.where(valid[..., None, None], np.concatenate(csi), 0),
            position=np.repeat(positions, count, 0),
            frequency=np.array([bands[array] for array in arrays]),
            valid=valid,
        )
    return parts


CORRIDORS = RepositorySurvey(
    "Nexmon channels along 70 x 45 m of corridors",
    "Wang and Pasricha, IPIN 2022; BSD 3-Clause",
    "https://github.com/EPIC-CSU/csi-rssi-dataset-indoor-nav",
    "3801fd84cbf85eb309354ce6e50d7568afc5292b",
    ("data/ref/ref_*.pcap", "data/test/test_*.pcap", "locations/location_coords.xlsx"),
    "sha256:c93ac840cead117582363a737aabad9178beb08e42617114e8a6a8eb8f6bbd8a",
    _authors_split,
)
