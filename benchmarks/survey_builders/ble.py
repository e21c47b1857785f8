"""One BLE beacon heard by 12 sensors: standing at marked points for the training set, and on walks for the test set."""

from pathlib import Path

import pandas as pd

import csiloc
from csiloc import Survey
from csiloc.io.public.repository import RepositorySurvey

COLUMNS = {0: "time", 1: "sensor", 3: "rssi", 4: "x", 5: "y"}
"""The logs have no header. Those of a point end at the signal strength."""
SECONDS_AT_A_POINT = 60
WALK_SUFFIX = "_all_sensors.mbd"


def _readings(logs: list[Path], columns: int) -> pd.DataFrame:
    """With the second that each falls in, counted from the first. A level of 0 dBm or more is a sensor's fault."""
    options = {"header": None, "usecols": list(COLUMNS)[:columns], "dtype": {1: str}, "float_precision": "round_trip"}
    table = pd.concat(pd.read_csv(log, **options) for log in logs).rename(columns=COLUMNS).query("rssi < 0")
    return table.assign(second=(table.time - table.time.min()) // 1).sort_values("second", kind="stable")


def _scans(visits: list[pd.DataFrame], file: Path) -> Survey:
    """The mean of each second of each visit, placed to 0.1 mm. csiloc reads the readings once they have a header."""
    table = pd.concat(visit.assign(visit=number) for number, visit in enumerate(visits))
    table["scan"] = table.groupby(["visit", "second"]).ngroup()
    table[["x", "y"]] = table.groupby("scan")[["x", "y"]].transform("mean")
    table.drop(columns=["visit", "second", "time"]).to_csv(file, index=False)
    scans = csiloc.read(file)
    time = table.groupby("scan").time.mean().to_numpy()
    return Survey(
        rssi=scans.rssi[:, scans.array_names.argsort()], position=scans.position.round(4), time=time, group=scans.group
    )


def _points_and_walks(folder: Path) -> dict[str, Survey]:
    logs: dict[tuple[str, ...], list[Path]] = {}
    for log in sorted(folder.glob("hst/*/*.mbd")):
        logs.setdefault((log.parent.name, *log.stem.split("_")[1:3]), []).append(log)  # sensor10_X_Y_Z.mbd
    points = [
        _readings(own, 3).query(f"second < {SECONDS_AT_A_POINT}").assign(x=float(x), y=float(y))
        for (_, x, y), own in logs.items()
    ]
    walks = [
        _readings([log], 5).assign(group=log.name.removesuffix(WALK_SUFFIX)) for log in sorted(folder.glob("trk/*.mbd"))
    ]
    return {"train": _scans(points, folder / "points.csv"), "test": _scans(walks, folder / "walks.csv")}


BLE = RepositorySurvey(
    "BLE signal strengths from one beacon to 12 sensors",
    "Daniş et al., Pervasive and Mobile Computing 81, 2022; CC0",
    "https://github.com/philotuxo/Position-Annotated-BLE-RSSI-Dataset",
    "77474b69dc7d73fc5b07b74d7b4b65f3235a663e",
    ("hst/set_?/*.mbd", f"trk/*{WALK_SUFFIX}"),
    "sha256:3944ddcf054bb25b3fd9dd3baee529c0b038e54a460726ec3f2b5082de696a6e",
    _points_and_walks,
)
