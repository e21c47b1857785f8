"""The field's standard Wi-Fi fingerprint sets, in the MATLAB files of Torres-Sospedra et al. (zenodo.3751042)."""

from functools import partial
from pathlib import Path

import numpy as np

from csiloc.io import read
from csiloc.io.formats.arrays import matlab
from csiloc.io.public.repository import RepositorySurvey
from csiloc.survey import Survey

URL, COMMIT = "https://github.com/darwinquezada/SURIMI", "d8fa76a3502b1697a5b03aa4639bf1991b0f6c3c"
"""The collectors' own repository. The README beside the files says how to cite each."""


def fingerprint_set(name: str, title: str, makers: str, checksum: str) -> RepositorySurvey:
    file = f"original_datasets/{name}.mat"
    credit = f"{makers}; collected by Torres-Sospedra et al., DOI 10.5281/zenodo.3751042; CC BY 4.0"
    files = (file, "original_datasets/README.md", "license")
    return RepositorySurvey(title, credit, URL, COMMIT, files, checksum, partial(_authors_split, file))


def _authors_split(file: str, folder: Path) -> dict[str, Survey]:
    parts, variables = {}, matlab.variables(folder / file)
    for part, prefix in (("train", "database.training"), ("test", "database.test")):
        labels = variables[f"{prefix}Labels"]().load()  # x, y, z, floor, building
        parts[part] = Survey(
            rssi=read(folder / file, rssi_variable=f"{prefix}Macs", unheard=100).rssi,
            position=labels[:, :3],
            zone=np.array([f"b{building:.0f}f{floor:.0f}" for floor, building in labels[:, 3:]]),
        )
    return parts


UJIINDOORLOC = fingerprint_set(
    "UJI1",
    "UJIIndoorLoc: Wi-Fi signal strengths in three buildings",
    "Torres-Sospedra et al., IPIN 2014, DOI 10.24432/C5MS59",
    "sha256:66daa21895552d83fda206112f0bc44744c069d9c44f2e1e6fe61dd59458dec2",
)
