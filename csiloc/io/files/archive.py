"""Unpacking a zip within limits, and never outside its folder."""

import zipfile
from pathlib import Path, PureWindowsPath

from csiloc.errors import CsilocError
from csiloc.io.files.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_MEMBERS, check_room, check_size
from csiloc.parallel import progress


def unpack(path: Path, folder: Path) -> None:
    """Write the members under `folder`. `zipfile` makes no links, and stops a member at its declared size."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_ARCHIVE_MEMBERS:
            raise CsilocError(f"{path} has {len(members):,} members; the limit is {MAX_ARCHIVE_MEMBERS:,}.")
        size = sum(member.file_size for member in members)
        check_size(f"Unpacking {path}", size, MAX_ARCHIVE_BYTES)
        check_room(f"Unpacking {path}", size, folder)
        for member in members:
            name = PureWindowsPath(member.filename)  # Splits at either kind of slash.
            if name.anchor or ".." in name.parts:
                raise CsilocError(f"{path} has a member that points outside its folder: {member.filename!r}.")
            if member.flag_bits & 1:
                raise CsilocError(f"{path} is encrypted. Unpack it with its password first.")
            member.filename = name.as_posix() + "/" * member.is_dir()
        for member in progress(members, "Unpacking"):
            archive.extract(member, folder)
