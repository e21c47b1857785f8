"""Phones' Wi-Fi scans along walks on three floors, with a file for each walk."""

from pathlib import Path

import numpy as np

import csiloc
from csiloc import Survey
from csiloc.io.public.repository import RepositorySurvey


def _walks(folder: Path) -> Survey:
    scans = csiloc.read(folder, pattern="{group}.csv", rssi_variable="[0-9]*", unheard=-100)
    zone = np.char.add("floor", scans.zone)
    survey = Survey(rssi=scans.rssi, position=scans.position, time=scans.time, group=scans.group, zone=zone)
    return survey.select(scans.group.argsort(kind="stable"))


WIFINE = RepositorySurvey(
    "WiFine: Wi-Fi signal strengths along walks on three floors",
    "Khassanov et al., SII 2021; MIT",
    "https://github.com/IS2AI/WiFine",
    "53b4b72be259fa7c954662845d53adcfe94d2951",
    ("train/*.csv", "test/*.csv"),
    "sha256:9fbc5511020b408cbbc923762b3757c795fc6e8c8cd0d7de8653d1ce5cbbddc6",
    lambda folder: {side: _walks(folder / side) for side in ("train", "test")},
)
