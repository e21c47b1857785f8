"""One process's claim on a project: its scratch folder, and the name by which its runs are known to be alive."""

import os
import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from csiloc.registry.code import digest
from csiloc.registry.project import Project
from csiloc_flows.params import Compute

SESSIONS, FEATURES = f"{'[0-9a-f]' * 8}-{'[0-9a-f]' * 8}", f"{'[0-9a-f]' * 32}.npy"
"""The names that csiloc gives in the work folder. Tidying removes nothing else."""


def is_held(project: Project, lock: str) -> bool:
    """Whether a live process holds the lock."""
    try:
        with project.lock(lock).acquire(timeout=0.2):
            return False
    except Timeout:
        return True


def site(project: Project) -> str:
    """Tells this project from others that share a server or a work folder."""
    return digest(socket.gethostname(), str(project.root))[:8]


@dataclass(frozen=True)
class Session:
    project: Project
    compute: Compute
    name: str

    @property
    def work(self) -> Path:
        """A folder given by the user may serve other projects too, so this one keeps to a part of it."""
        if self.compute.work is None:
            return self.project.state / "work"
        return (self.project.root / self.compute.work.expanduser() / f"csiloc-{site(self.project)}").resolve()

    @property
    def scratch(self) -> Path:
        return self.work / "sessions" / self.name

    @property
    def features(self) -> Path:
        return self.work / "features"

    def abandoned(self, owner: str, shared: bool = False) -> bool:
        """Whether the session of that name has died. On a `shared` server, other projects' sessions cannot be told."""
        if shared and not owner.startswith(site(self.project)):
            return False
        lock = f"sessions/{digest(owner)}"
        if is_held(self.project, lock):
            return False
        Path(self.project.lock(lock).lock_file).unlink(missing_ok=True)
        return True

    def tidy(self) -> None:
        """Remove dead sessions' scratch folders and, if no other is at work, the least recently used features."""
        with self.project.lock("work"):
            for folder in self.scratch.parent.glob(SESSIONS):
                if folder != self.scratch and self.abandoned(folder.name):
                    shutil.rmtree(folder, ignore_errors=True)
            if set(self.scratch.parent.glob(SESSIONS)) <= {self.scratch}:
                room = self.compute.cache_gb * 1e9
                for file in sorted(self.features.glob(FEATURES), key=os.path.getmtime, reverse=True):
                    if (room := room - file.stat().st_size) < 0:
                        file.unlink()


@contextmanager
def open_session(project: Project, compute: Compute) -> Iterator[Session]:
    session = Session(project, compute, f"{site(project)}-{secrets.token_hex(4)}")
    try:
        with project.lock(f"sessions/{digest(session.name)}"):
            ignore = project.state / ".gitignore"
            if not ignore.exists():
                ignore.write_text("*\n")
            session.scratch.mkdir(parents=True)
            session.tidy()
            yield session
    finally:
        shutil.rmtree(session.scratch, ignore_errors=True)
        session.abandoned(session.name)
        session.tidy()
