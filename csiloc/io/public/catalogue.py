"""The public data sets that `csiloc fetch` offers."""

from dataclasses import dataclass

from csiloc.io.public.fingerprints import UJIINDOORLOC
from csiloc.io.public.polyu import POLYU_CSI
from csiloc.io.public.repository import RepositorySurvey


@dataclass(frozen=True)
class ZippedSurvey:
    """A zip to download, which csiloc reads as it is. Its `checksum` is written `algorithm:digest`."""

    title: str
    credit: str
    url: str
    checksum: str | None = None
    size: int | None = None


PUBLIC_SURVEYS: dict[str, RepositorySurvey | ZippedSurvey] = {
    "ujiindoorloc": UJIINDOORLOC,
    "polyu-csi": POLYU_CSI,
    "ctw2019": ZippedSurvey(
        "IEEE CTW 2019 indoor positioning competition",
        "Arnold, Hoydis and ten Brink, arXiv:1810.04126; CC BY 4.0",
        "https://data.ieeemlc.org/dist/01/CTW2019_Dataset_h5.zip",
        "md5:9b545ea7a494aea9106aaf603b9ec989",
        3_961_470_982,
    ),
    "uci-2.4ghz": ZippedSurvey(
        "2.4 GHz Indoor Channel Measurements (UCI 480)",
        "AlHajri, Ali and Shubair, DOI 10.24432/C5T60D; CC BY 4.0",
        "https://archive.ics.uci.edu/static/public/480/2%2B4%2Bghz%2Bindoor%2Bchannel%2Bmeasurements.zip",
    ),
}
