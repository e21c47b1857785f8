"""A survey's files in its publisher's git repository, at a pinned commit."""

import hashlib
import io
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from csiloc.errors import CsilocError, listing
from csiloc.parallel import progress
from csiloc.survey import Survey

FILES_AT_ONCE = 100
"""Bounds the memory that is held, and lets a progress bar move."""
GIVE_UP = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
"""Otherwise git asks for a password when a repository is gone, and waits for ever on a stalled connection."""
FETCH = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags", "--filter=blob:none")


@dataclass(frozen=True)
class RepositorySurvey:
    """Measurements that are published in a git repository.

    files: globs of the paths that are needed.
    checksum: what `checksum_of` gives for those files.
    build: from a folder of those files to the survey's parts by name, such as `train` and `test`.
    """

    title: str
    credit: str
    url: str
    commit: str
    files: tuple[str, ...]
    checksum: str
    build: Callable[[Path], Mapping[str, Survey]]

    def download(self, folder: Path, mirror: str | None = None) -> None:
        """Write the files into an empty folder. `mirror` is another address of the repository, or a local clone."""
        origin = mirror or self.url
        with _repository(origin, self.commit) as repository:
            blobs = self._blobs(repository, origin)
            paths = list(blobs)
            for start in progress(range(0, len(paths), FILES_AT_ONCE), "Downloading"):
                batch = {path: blobs[path] for path in paths[start : start + FILES_AT_ONCE]}
                for path, content in _contents(repository, origin, batch):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(content)
        if (found := checksum_of(folder)) != self.checksum:
            raise CsilocError(f"The files from {origin} have the checksum {found}, not {self.checksum}.")

    def _blobs(self, repository: Path, origin: str) -> dict[str, str]:
        """Git's id for each path that is needed."""
        tree = _git(repository, f"{origin} has no commit {self.commit}", "ls-tree", "-rz", "--full-tree", self.commit)
        entries = (entry.partition("\t") for entry in os.fsdecode(tree).split("\0") if entry)
        blobs = {path: about.split()[2] for about, _, path in entries}
        matches = {glob: [path for path in blobs if fnmatchcase(path, glob)] for glob in self.files}
        if absent := [glob for glob, paths in matches.items() if not paths]:
            raise CsilocError(f"{origin} has no {listing(absent)} at commit {self.commit}.")
        return {path: blobs[path] for paths in matches.values() for path in paths}


def checksum_of(folder: Path) -> str:
    """The SHA-256 of what `sha256sum` prints for the folder's files, in the order of their paths."""
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    lines = (f"{hashlib.sha256(files[path].read_bytes()).hexdigest()}  {path}\n" for path in sorted(files))
    return f"sha256:{hashlib.sha256(''.join(lines).encode()).hexdigest()}"


@contextmanager
def _repository(origin: str, commit: str) -> Iterator[Path]:
    """A local clone as it is. Of any other, a temporary one with this commit's list of files, and no contents yet."""
    if Path(origin).is_dir():
        yield Path(origin)
        return
    with TemporaryDirectory(prefix="csiloc-") as scratch:
        repository, failure = Path(scratch), f"Commit {commit} could not be downloaded from {origin}"
        _git(repository, failure, "init", "--bare", "--quiet")
        _git(repository, failure, "remote", "add", "--", "origin", origin)
        _git(repository, failure, *FETCH, "--depth=1", "origin", commit)
        yield repository


def _contents(repository: Path, origin: str, blobs: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    """The bytes as they were committed. A checkout would be subject to the user's line endings and filters."""
    wanted, failure = "".join(f"{blob}\n" for blob in blobs.values()), f"Files could not be read from {origin}"
    if repository != Path(origin):
        try:
            _git(repository, failure, *FETCH, "--stdin", "origin", stdin=wanted)
        except CsilocError as error:
            named = [path for path, blob in blobs.items() if blob in str(error)]
            raise CsilocError(f"{origin} lacks {listing(named)}." if named else str(error)) from None
    stream = io.BytesIO(_git(repository, failure, "cat-file", "--batch", stdin=wanted))
    for path in blobs:
        if (size := stream.readline().split()[-1]) == b"missing":
            raise CsilocError(f"{origin} lacks {path}.")
        yield path, stream.read(int(size) + 1)[:-1]


def _git(repository: Path, failure: str, *arguments: str, stdin: str = "") -> bytes:
    done = subprocess.run(
        ["git", "-C", repository, *arguments], input=stdin.encode(), env=GIVE_UP | os.environ, capture_output=True
    )
    if done.returncode:
        raise CsilocError(f"{failure}. Git says: {' '.join(done.stderr.decode(errors='replace').split())}")
    return done.stdout
