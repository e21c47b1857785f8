"""A server's own process: `python -m csiloc_flows.services.child ROLE ROOT SOCKET`.

It ends when its standard input closes, so even `kill -9` of the process that started it leaves no orphan.
"""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from time import monotonic, sleep
from typing import Any

import psutil

from csiloc.registry.project import Project
from csiloc_flows import collect_rarely, importing
from csiloc_flows.services.middleware import redirecting, same_origin_only

GRACE_SECONDS = 15


def _prefect(project: Project, with_ui: bool) -> Any:
    from csiloc_flows.services.prefect_server import application

    return application(project, with_ui)


def _mlflow(project: Project) -> Any:
    from csiloc.registry.server import application

    return application(project)


def _serve(make: Callable[[], Any], project: Project, descriptor: int) -> None:
    import uvicorn

    collect_rarely()
    listener = socket.socket(fileno=descriptor)
    hosts = {f"{name}:{listener.getsockname()[1]}".encode() for name in ("127.0.0.1", "localhost")}
    with importing():
        application = same_origin_only(redirecting(make(), project), hosts)
    config = uvicorn.Config(application, log_level="warning", lifespan="on", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _end_with_parent() -> None:
    os.read(0, 1)
    # A scheduled run's processes go first, while there is still someone to record how it ended.
    descendants = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                end(process)
        deadline = monotonic() + GRACE_SECONDS
        while any(map(_is_alive, descendants)) and monotonic() < deadline:
            sleep(0.1)
    os.killpg(0, signal.SIGTERM)
    sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def main(role: str, root: str, descriptor: str) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    project = Project(Path(root))
    if role == "schedule":
        from csiloc_flows.orchestration.schedule import serve

        serve(project, ready=lambda: _answer_once(int(descriptor)))
    elif role == "mlflow":
        _serve(lambda: _mlflow(project), project, int(descriptor))
    else:
        _serve(lambda: _prefect(project, with_ui=role == "prefect"), project, int(descriptor))


def _answer_once(descriptor: int) -> None:
    """Answer the parent's first request as a server would, to say that the work has begun."""
    with socket.socket(fileno=descriptor) as listener, listener.accept()[0] as connection:
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
