"""What a format's module defines. One module may be of several kinds."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, runtime_checkable

from csiloc.io.files.source import Source
from csiloc.io.formats.wifi.packets import PacketParser
from csiloc.io.options import ReadOptions
from csiloc.survey import Survey


@runtime_checkable
class FileFormat(Protocol):
    """A format in which each file stands alone."""

    def claims(self, path: Path) -> bool:
        """Whether the file is in this format."""

    def read(self, path: Path, options: ReadOptions) -> Survey:
        """One file. What was decided from its data goes in the survey's `reading`, under the option's name."""


@runtime_checkable
class CaptureFormat(Protocol):
    """A format whose parser takes bytes as they arrive, so that it can be followed live too."""

    Parser: Callable[[str, ReadOptions], PacketParser]

    def claims(self, path: Path) -> bool: ...

    def recognizes(self, start: bytes) -> bool:
        """Whether a stream that starts like this is in this format."""


@runtime_checkable
class ReleaseFormat(Protocol):
    """A format in which several files make one data set."""

    def claims_release(self, source: Source) -> bool: ...

    def read_release(self, source: Source, options: ReadOptions) -> Survey: ...
