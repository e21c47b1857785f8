"""Downloading the public data sets."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from tqdm import tqdm

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.io.files.archive import unpack
from csiloc.io.files.limits import MAX_ARCHIVE_BYTES, check_room, check_size

RECEIPT = "fetched.json"
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Dataset:
    title: str
    credit: str
    url: str
    size: int | None = None
    md5: str | None = None


DATASETS = {
    "ctw2019": Dataset(
        "IEEE CTW 2019 indoor positioning competition",
        "Arnold, Hoydis and ten Brink, arXiv:1810.04126; CC BY 4.0",
        "https://data.ieeemlc.org/dist/01/CTW2019_Dataset_h5.zip",
        3_961_470_982,
        "9b545ea7a494aea9106aaf603b9ec989",
    ),
    "uci-2.4ghz": Dataset(
        "2.4 GHz Indoor Channel Measurements (UCI 480)",
        "AlHajri, Ali and Shubair, DOI 10.24432/C5T60D; CC BY 4.0",
        "https://archive.ics.uci.edu/static/public/480/2%2B4%2Bghz%2Bindoor%2Bchannel%2Bmeasurements.zip",
    ),
}


def fetch(name: str, folder: Path | str, url: str | None = None) -> Path:
    """Download a data set and unpack it as `folder`, which appears whole or not at all. Returns `folder`.

    `url` names a mirror, whose file must have the same checksum. A folder that was fetched before is left as it is.
    """
    if name not in DATASETS:
        raise CsilocError(f"Unknown data set '{name}'. The known ones are: {', '.join(DATASETS)}.")
    dataset, folder = DATASETS[name], Path(folder)
    if (folder / RECEIPT).is_file():
        if (earlier := json.loads((folder / RECEIPT).read_bytes()).get("name")) != name:
            raise CsilocError(f"{folder} already holds the data set '{earlier}'. Choose another folder.")
        return folder
    url = url or dataset.url
    if urlsplit(url).scheme not in ("http", "https"):
        raise CsilocError(f"{url} is not an http or https address.")
    with replacing(folder, RECEIPT) as draft:
        archive = draft.with_name(f"{draft.name}.zip")
        md5 = _download(url, archive, dataset)
        try:
            unpack(archive, draft)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CsilocError(f"{url} did not give a whole zip file: {error}.") from None
        receipt = {"name": name, "title": dataset.title, "credit": dataset.credit, "md5": md5}
        (draft / RECEIPT).write_text(json.dumps(receipt | {"md5_checked": bool(dataset.md5)}, indent=1) + "\n")
    return folder


def _download(url: str, target: Path, dataset: Dataset) -> str:
    """Returns the file's MD5."""
    digest, received = hashlib.md5(usedforsecurity=False), 0
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response, target.open("wb") as file:
            size = response.length
            if size and dataset.size and size != dataset.size:
                raise CsilocError(f"{url} has {size:,} bytes, not {dataset.size:,}, so its checksum cannot match.")
            check_size(url, size or 0, MAX_ARCHIVE_BYTES)
            check_room(url, size or 0, target.parent)
            with tqdm(desc="Downloading", total=size, unit="B", unit_scale=True, disable=None) as bar:
                while data := response.read(2**20):
                    received += file.write(data)
                    check_size(url, received, MAX_ARCHIVE_BYTES)
                    digest.update(data)
                    bar.update(len(data))
    except (OSError, HTTPException) as error:
        raise CsilocError(f"{url} could not be downloaded: {error}") from None
    if size and received != size:
        raise CsilocError(f"The download of {url} broke off after {received:,} of {size:,} bytes.")
    if dataset.md5 and digest.hexdigest() != dataset.md5:
        raise CsilocError(f"{url} has the MD5 checksum {digest.hexdigest()}, not {dataset.md5}.")
    return digest.hexdigest()
