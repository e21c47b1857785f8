"""One message for whatever a parser raises on a damaged file."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from csiloc.errors import CsilocError
from csiloc.io.files.source import head

DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
)
SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"(?i)\s*<(!doctype )?html": "a web page, as a failed download leaves",
    rb"(?s)\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar": (
        "compressed, or an archive other than a zip. Unpack it first"
    ),
    rb"SQLite format 3": "an SQLite database. Export its table as CSV",
    rb"%PDF|\x89PNG|\xff\xd8\xff": "a document or a picture",
}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        is_unreadable = isinstance(error, OSError) and bool(error.errno)
        if not is_unreadable and path.is_file() and (kind := foreign(path)) and kind not in str(error):
            raise CsilocError(f"{path} seems to be {kind}.") from error
        if isinstance(error, CsilocError):
            raise
        hint = "" if is_unreadable else " It may be cut off or damaged."
        raise CsilocError(f"{path} cannot be read: {str(error).rstrip('.')}.{hint}") from error


def foreign(path: Path) -> str | None:
    """What a file is that holds no measurements, whatever its name."""
    start = head(path, 512)
    return next((kind for signature, kind in SIGNATURES.items() if re.match(signature, start)), None)
