"""The public data sets that `csiloc fetch` offers."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from csiloc.errors import CsilocError


@dataclass(frozen=True)
class PublicSurvey:
    """A zip to download.

    checksum: the zip's, as `algorithm:digest`.
    prepare: checks and converts what was unpacked in a folder.
    train, test: where the data has a split, its files in that folder.
    """

    title: str
    credit: str
    url: str
    checksum: str | None = None
    size: int | None = None
    prepare: Callable[[Path], None] | None = None
    train: str = ""
    test: str = ""


POLYU_COMMIT = "e7b4066d932febe85fe833f1b7058a18ec9805ca"
POLYU_SHA256 = "a18b718953055e413bd7cbc9bc8da8d87261d3cd28ed4590b7bdf354d3b85725"
"""Of the labelled logs. GitHub does not promise that the bytes of a commit's zip stay the same."""
POLYU_PLACES = [(0, 0), (0, 0.2), (0.2, 0.2), (0.2, 0), (0.25, 1.4), (0.05, 1.4), (0.05, 1.6), (0.25, 1.6)]
"""Places 1 to 8, in metres, read off the publishers' drawing: two grids of 20 cm, about 1 m apart."""
POLYU_PACKETS, POLYU_LAST_TRAINING_DAY = 20, "d19"


def logs_digest(logs: list[Path]) -> str:
    """One SHA-256 of the files' names and contents."""
    lines = sorted(f"{log.name} {hashlib.sha256(log.read_bytes()).hexdigest()}\n" for log in logs)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _prepare_polyu(folder: Path) -> None:
    """Some packets of each log, since its 600 or so are nearly alike. The later days are the test set."""
    import numpy as np

    from csiloc.io import read, write

    raw = folder / f"CSI_IPS_2020-21-{POLYU_COMMIT}" / "01_rawdata"
    if (digest := logs_digest(list(raw.glob("d*/d*_p*_l*.dat")))) != POLYU_SHA256:
        raise CsilocError(f"The downloaded logs have the SHA256 checksum {digest}, not {POLYU_SHA256}.")
    logs = read(raw, pattern="{group}_p{}_l{zone}.dat", exclude="*_background*", streams=2)
    _, starts, counts = np.unique(logs.columns["file"], return_index=True, return_counts=True)
    survey = logs.select(np.unique(np.linspace(starts, starts + counts - 1, POLYU_PACKETS).astype(int)))
    # The logs' times count from the card's last start, and so say nothing across files.
    survey = replace(
        survey,
        csi=survey.channels(),
        position=np.array(POLYU_PLACES)[survey.columns["zone"].astype(int) - 1],
        burst=np.unique(survey.columns["file"], return_inverse=True)[1],
        time=None,
    )
    is_earlier = survey.columns["group"] <= POLYU_LAST_TRAINING_DAY
    write(survey.select(is_earlier), folder / "train.npz")
    write(survey.select(~is_earlier), folder / "test.npz")


PUBLIC_SURVEYS = {
    "ujiindoorloc": PublicSurvey(
        "UJIIndoorLoc: Wi-Fi signal strengths in three buildings",
        "Torres-Sospedra et al., IPIN 2014, DOI 10.24432/C5MS59; CC BY 4.0",
        "https://archive.ics.uci.edu/static/public/310/ujiindoorloc.zip",
        "sha256:893512b82dfd7a7c345d84195b1c8019fbca0fa0d7820ce491ce5aa45ec3782f",
        1_463_759,
        train="UJIndoorLoc/trainingData.csv",
        test="UJIndoorLoc/validationData.csv",
    ),
    "polyu-csi": PublicSurvey(
        "Intel 5300 channels at eight places in an office, on 27 days",
        "Rocamora Reyes and iVANET-PolyU, DOI 10.1016/j.eswa.2024.125802; MIT",
        f"https://github.com/iVANET-PolyU/CSI_IPS_2020-21/archive/{POLYU_COMMIT}.zip",
        prepare=_prepare_polyu,
        train="train.npz",
        test="test.npz",
    ),
    "ctw2019": PublicSurvey(
        "IEEE CTW 2019 indoor positioning competition",
        "Arnold, Hoydis and ten Brink, arXiv:1810.04126; CC BY 4.0",
        "https://data.ieeemlc.org/dist/01/CTW2019_Dataset_h5.zip",
        "md5:9b545ea7a494aea9106aaf603b9ec989",
        3_961_470_982,
    ),
    "uci-2.4ghz": PublicSurvey(
        "2.4 GHz Indoor Channel Measurements (UCI 480)",
        "AlHajri, Ali and Shubair, DOI 10.24432/C5T60D; CC BY 4.0",
        "https://archive.ics.uci.edu/static/public/480/2%2B4%2Bghz%2Bindoor%2Bchannel%2Bmeasurements.zip",
    ),
}
