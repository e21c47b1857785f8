"""Starting the Prefect and MLflow servers on loopback, and finding those that `csiloc ui` has started."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from typing import IO

from csiloc.errors import CsilocError
from csiloc.files import replacing
from csiloc.registry.project import Project
from csiloc_flows.services.child import GRACE_SECONDS

LOOPBACK = "127.0.0.1"
START_SECONDS = 600


@dataclass(frozen=True)
class Ports:
    """Those that `csiloc ui` last used. Links between runs are written with them."""

    mlflow: int = 5000
    prefect: int = 4200

    @classmethod
    def of(cls, project: Project) -> "Ports":
        file = project.state / "ports.json"
        return cls(**json.loads(file.read_bytes())) if file.exists() else cls()

    def remember(self, project: Project) -> None:
        with replacing(project.state / "ports.json") as draft:
            draft.write_text(json.dumps(asdict(self)))


def address(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


def own_mlflow() -> str | None:
    """The address of the user's own tracking server, if one is set."""
    given = os.environ.get("MLFLOW_TRACKING_URI", "")
    return given.rstrip("/") if given.startswith(("http://", "https://")) else None


def own_prefect() -> str | None:
    """The address of the user's own Prefect server, if one is set."""
    given = os.environ.get("PREFECT_API_URL", "").rstrip("/").removesuffix("/api")
    return given if given and given != os.environ.get("CSILOC_PREFECT") else None


def configure_prefect(project: Project, port: int | None) -> None:
    """Keep Prefect's state in the project and its telemetry off. It reads these when it is first imported."""
    home = project.state / "prefect"
    home.mkdir(parents=True, exist_ok=True)
    os.environ |= {
        "DO_NOT_TRACK": "1",
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        # Failures reach the user as one message, and the UI keeps the whole log.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
        # A user's file in the working folder must not hide a package from the processes started here.
        "PYTHONSAFEPATH": "1",
    }
    if port:
        direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK)))
        os.environ |= {"PREFECT_API_URL": f"{address(port)}/api", "CSILOC_PREFECT": address(port), "no_proxy": direct}


def listen(port: int = 0) -> socket.socket:
    """Bound here and handed to the child, so that the address is known at once and no one else can take it."""
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise CsilocError(f"Port {port} cannot be used ({error}). Give --mlflow-port or --prefect-port.") from None


@dataclass(frozen=True)
class Child:
    role: str
    port: int
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def wait_until_ready(self) -> None:
        """The request waits in the socket's queue until the child answers it, or dies."""
        connection = HTTPConnection(LOOPBACK, self.port, timeout=START_SECONDS)
        try:
            connection.request("GET", "/api/health" if self.role.startswith("prefect") else "/health")
            connection.getresponse().read()
        except OSError:
            raise self.failure() from None
        finally:
            connection.close()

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
    with file.open("a+b") as log:
        with listener:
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
            yield Child(role, port, process, log)
        finally:
            try:
                process.communicate()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
