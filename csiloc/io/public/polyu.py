"""Intel 5300 logs from eight places in an office of the Hong Kong Polytechnic University, over five months."""

import csv
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from csiloc.io import read
from csiloc.io.public.repository import RepositorySurvey
from csiloc.survey import Survey

PLACES = [(0, 0), (0, 0.2), (0.2, 0.2), (0.2, 0), (0.25, 1.4), (0.05, 1.4), (0.05, 1.6), (0.25, 1.6)]
"""Places 1 to 8, in metres, read off the publishers' drawing: two grids of 20 cm, about 1 m apart."""
PACKETS = 20
"""Of each log, evenly spaced, since its several hundred are nearly alike."""
FIRST_DAYS = {"train": "2020-11-17", "january": "2021-01-12", "spring": "2021-03-15"}
ROUND_SECONDS, PLACE_SECONDS, PACKET_SECONDS = 1200, 120, 0.1
"""The logs' clocks count from the card's last start. These nominal steps put a day's packets in order, and no more."""


def _by_season(folder: Path) -> dict[str, Survey]:
    with (folder / "Others/datasetSummary.csv").open(encoding="utf-8-sig") as table:
        days = {row[2]: datetime.strptime(row[0], "%Y/%m/%d") for row in csv.reader(table) if "/" in row[0]}
    logs = read(folder / "01_rawdata", streams=2)
    files, starts, counts = np.unique(logs.columns["file"], return_index=True, return_counts=True)
    packets = np.linspace(0, counts - 1, PACKETS, axis=1).astype(int)
    names = [Path(file).stem.split("_") for file in files]  # d02_p03_l01: day, round and place
    dates = [days[day].replace(tzinfo=UTC) for day, _, _ in names]
    rounds, places = np.array([(int(round[1:]), int(place[1:])) for _, round, place in names]).T
    began = np.array([date.timestamp() for date in dates]) + ROUND_SECONDS * rounds + PLACE_SECONDS * places
    survey = Survey(
        logs.select((starts[:, None] + packets).ravel()).channels(),
        position=np.array(PLACES)[places - 1].repeat(PACKETS, 0),
        frequency=logs.frequency,
        zone=np.repeat([f"place{place}" for place in places], PACKETS),
        group=np.repeat([f"{date:%Y-%m-%d}" for date in dates], PACKETS),
        time=(began[:, None] + PACKET_SECONDS * packets).ravel(),
        burst=np.arange(len(files)).repeat(PACKETS),
    )
    season = np.searchsorted(list(FIRST_DAYS.values()), survey.columns["group"], "right") - 1
    return {name: survey.select(season == number) for number, name in enumerate(FIRST_DAYS)}


POLYU_CSI = RepositorySurvey(
    "Intel 5300 channels at eight places in an office, on 27 days",
    "Rocamora Reyes and iVANET-PolyU, DOI 10.1016/j.eswa.2024.125802; MIT",
    "https://github.com/iVANET-PolyU/CSI_IPS_2020-21",
    "e7b4066d932febe85fe833f1b7058a18ec9805ca",
    ("01_rawdata/d??/d??_p??_l??.dat", "Others/datasetSummary.csv", "LICENSE"),
    "sha256:80a61b0977738015cf37b534ac91c4dc5776fa5258c001e28f106908fb92153b",
    _by_season,
)
