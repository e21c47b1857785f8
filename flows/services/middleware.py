"""ASGI middleware around the two servers."""

from collections.abc import Container
from typing import Any

from csiloc.registry.project import Project
from csiloc_flows.services.addresses import Ports, address, redirect

BUSY, BUSY_PAUSES = 503, (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def same_origin_only(application: Any, hosts: Container[bytes]) -> Any:
    """Refuse what a page from another origin sends. CORS alone would hide the answer, but still act on the request."""

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import PlainTextResponse

        headers = dict(scope.get("headers", ()))
        # A page that has pointed its own name at this address gives that name as the host.
        host = headers.get(b"host", b"")
        allowed = host in hosts and headers.get(b"origin") in (None, b"http://" + host, b"https://" + host)
        # A link from the other UI is a navigation. An image or a script carries no origin, and is not one.
        allowed &= headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin") or (
            headers.get(b"sec-fetch-dest") == b"document"
        )
        if allowed or scope["type"] == "lifespan":
            await application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse("Other origins may not call this server.", 403)(scope, receive, send)

    return guarded


def redirecting(application: Any, project: Project) -> Any:
    """Send a link between the UIs on to the port that the other has now. The browser keeps the part after `#`."""

    async def redirected(scope: Any, receive: Any, send: Any) -> None:
        from starlette.responses import RedirectResponse

        for server in ("mlflow", "prefect") if scope["type"] == "http" else ():
            if scope["path"].startswith(f"{redirect(server)}/"):
                target = address(getattr(Ports.of(project), server)) + scope["path"].removeprefix(redirect(server))
                await RedirectResponse(target)(scope, receive, send)
                return
        await application(scope, receive, send)

    return redirected


def retrying_when_busy(application: Any) -> Any:
    """Prefect answers 503 when two writes meet in SQLite. Its client tries again, but a click in its UI is lost."""

    async def retrying(scope: Any, receive: Any, send: Any) -> None:
        from asyncio import sleep

        received: list[Any] = []
        for pause in BUSY_PAUSES if scope["type"] == "http" else ():
            if await _answered(application, dict(scope), _replaying(received, receive), send):
                return
            await sleep(pause)
        await application(scope, _replaying(received, receive), send)

    return retrying


def _replaying(received: list[Any], receive: Any) -> Any:
    """Gives the messages that an earlier try took, then new ones."""
    waiting = received.copy()

    async def replay() -> Any:
        if waiting:
            return waiting.pop(0)
        received.append(message := await receive())
        return message

    return replay


async def _answered(application: Any, scope: Any, receive: Any, send: Any) -> bool:
    """Try once. A busy answer is kept back, with the exception behind it."""
    busy = False

    async def send_unless_busy(message: Any) -> None:
        nonlocal busy
        if not (busy := busy or message.get("status") == BUSY):
            await send(message)

    try:
        await application(scope, receive, send_unless_busy)
    except Exception:
        if not busy:
            raise
    return not busy
