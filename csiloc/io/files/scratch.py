"""Temporary files that last as long as the survey that reads them."""

import shutil
import weakref
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from csiloc.io.files.limits import check_room


class Scratch:
    """A temporary folder with room for `size` bytes, removed when the last reference to this object goes."""

    def __init__(self, what: str, size: int) -> None:
        check_room(what, size, Path(gettempdir()))
        self.path = Path(mkdtemp(prefix="csiloc-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
