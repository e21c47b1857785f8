"""Running the application on a socket, beside the threads that feed it."""

import signal
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from threading import Event, Thread
from typing import Any

import uvicorn

from csiloc.errors import CsilocError
from csiloc_flows.live.app import application
from csiloc_flows.live.hosts import OwnHosts
from csiloc_flows.live.service import Service
from csiloc_flows.services.middleware import same_origin_only

GRACE_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise CsilocError(f"Cannot listen on port {port} of {host} ({error}). Give --port or --host.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer's body waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"


def guarded(service: Service, names: Iterable[str], is_loopback: bool) -> Any:
    return same_origin_only(application(service), OwnHosts(names, is_loopback))


def serve(
    service: Service, listener: socket.socket, names: Iterable[str], jobs: Sequence[Callable[[], None]], stop: Event
) -> None:
    """Until a signal comes, or a job fails. The jobs end once `stop` is set."""
    server = uvicorn.Server(
        uvicorn.Config(
            guarded(service, names, is_loopback(listener)),
            log_level="error",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
    )
    failures: list[Exception] = []

    def run(job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            failures.append(error)
            server.should_exit = True

    threads = [Thread(target=run, args=(job,), daemon=True) for job in jobs]
    # Having shut down, uvicorn raises the signal again.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for thread in threads:
            thread.start()
        server.run([listener])
    stop.set()
    for thread in threads:
        thread.join(GRACE_SECONDS)
    if failures:
        raise failures[0]
