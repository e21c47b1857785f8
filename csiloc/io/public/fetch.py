"""Downloading a public data set."""

import json
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.io import write
from csiloc.io.files.archive import unpack
from csiloc.io.files.limits import MAX_ARCHIVE_BYTES, check_room, check_size
from csiloc.io.public.catalogue import PUBLIC_SURVEYS, ZippedSurvey
from csiloc.io.public.repository import RepositorySurvey

RECEIPT, ORIGINAL = "fetched.json", "original"
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**20


def fetch(name: str, folder: Path | str, url: str | None = None) -> Path:
    """Download a data set and unpack it as `folder`, which appears whole or not at all. Returns `folder`.

    One from a repository becomes `train.npz` and a file for each test set, beside the publisher's files in `original`.
    `url` names a mirror, whose files must have the same checksum. A folder that was fetched before is left as it is.
    """
    if name not in PUBLIC_SURVEYS:
        raise CsilocError(f"Unknown data set '{name}'. The known ones are: {', '.join(PUBLIC_SURVEYS)}.")
    survey, folder = PUBLIC_SURVEYS[name], Path(folder)
    if (folder / RECEIPT).is_file():
        if (earlier := json.loads((folder / RECEIPT).read_bytes()).get("name")) != name:
            raise CsilocError(f"{folder} already holds the data set '{earlier}'. Choose another folder.")
        return folder
    with replacing(folder, RECEIPT) as draft:
        receipt = {"name": name, "title": survey.title, "credit": survey.credit, "checksum": survey.checksum}
        if isinstance(survey, RepositorySurvey):
            survey.download(draft / ORIGINAL, url)
            for part, samples in survey.build(draft / ORIGINAL).items():
                write(samples, draft / f"{part}.npz")
            receipt |= {"repository": survey.url, "commit": survey.commit}
        else:
            _unzip(url or survey.url, draft, survey)
        (draft / RECEIPT).write_text(json.dumps(receipt, indent=1) + "\n")
    return folder


def _unzip(url: str, folder: Path, survey: ZippedSurvey) -> None:
    if urlsplit(url).scheme not in ("http", "https"):
        raise CsilocError(f"{url} is not an http or https address.")
    archive = folder.with_name(f"{folder.name}.zip")
    _download(url, archive, survey)
    try:
        unpack(archive, folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise CsilocError(f"{url} did not give a whole zip file: {error}.") from None


def _download(url: str, target: Path, survey: ZippedSurvey) -> None:
    import pooch

    def check_length(response: Any, **_: Any) -> None:
        size = int(response.headers.get("content-length", 0)) if response.status_code == 200 else 0
        if size and survey.size and size != survey.size and "content-encoding" not in response.headers:
            raise CsilocError(f"{url} has {size:,} bytes, not {survey.size:,}, so its checksum cannot match.")
        check_size(url, size, MAX_ARCHIVE_BYTES)
        check_room(url, size, target.parent)

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=CHUNK_BYTES,
        timeout=TIMEOUT_SECONDS,
        hooks={"response": check_length},
    )
    try:
        pooch.retrieve(url, survey.checksum, target.name, target.parent, downloader=downloader)
    except CsilocError:
        raise
    except (OSError, ValueError) as error:
        raise CsilocError(f"{url} could not be downloaded: {error}") from None
