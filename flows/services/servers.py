"""Starting the Prefect and MLflow servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import IO

from csiloc.errors import CsilocError
from csiloc.registry.project import Project
from csiloc_flows.services.addresses import LOOPBACK, address
from csiloc_flows.services.child import GRACE_SECONDS

START_SECONDS = 600


def configure_prefect(project: Project, port: int | None) -> None:
    """Point Prefect at the project's server on `port`, or leave it to the user's own, with their profile.

    Prefect reads these when it is first imported.
    """
    os.environ |= {
        "DO_NOT_TRACK": "1",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        # Failures reach the user as one message, and the UI keeps the whole log.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
        # A user's file in the working folder must not hide a package from the processes started here.
        "PYTHONSAFEPATH": "1",
    }
    if port is None:
        return
    home = project.state / "prefect"
    home.mkdir(parents=True, exist_ok=True)
    os.environ |= {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{address(port)}/api",
        "CSILOC_PREFECT": address(port),
        "no_proxy": ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK))),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        # Or it imports every installed integration, to see whether their blocks have changed.
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
    }


def listen(port: int = 0) -> socket.socket:
    """Bound here and handed to the child, so that the address is known at once and no one else can take it."""
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise CsilocError(f"Port {port} cannot be used ({error}). Give --mlflow-port or --prefect-port.") from None


@dataclass(frozen=True)
class Child:
    role: str
    asked: HTTPConnection
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def wait_until_ready(self) -> None:
        """The first request waits in the socket's queue until the child answers it, or dies."""
        try:
            self.asked.getresponse().read()
        except OSError:
            raise self.failure() from None

    def failure(self) -> CsilocError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines()
        last = next((line for line in reversed(lines) if "Error" in line), "it left no message. Is the disk full?")
        return CsilocError(f"The {self.role} server stopped: {last}")


@contextmanager
def child(role: str, project: Project, listener: socket.socket) -> Iterator[Child]:
    """Start one of `services.child`'s roles without waiting for it, and end it with all that it started."""
    port, descriptor = listener.getsockname()[1], listener.fileno()
    file = project.state / f"{role}.log"
    # Another run's server may be writing to the one that is there.
    file.unlink(missing_ok=True)
    with file.open("a+b") as log, closing(HTTPConnection(LOOPBACK, port, timeout=START_SECONDS)) as asked:
        with listener:
            # Prefect builds its routes as it seeks one, and this is its last. Asked now, it does so while we import.
            asked.request("GET", "/api/ready" if role.startswith("prefect") else "/health")
            process = subprocess.Popen(
                [sys.executable, "-m", "csiloc_flows.services.child", role, str(project.root), str(descriptor)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=project.root,
                pass_fds=[descriptor],
                # Ctrl-C must not reach the server before the flow has told it how it ended.
                start_new_session=True,
            )
        try:
            yield Child(role, asked, process, log)
        finally:
            try:
                process.communicate()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
