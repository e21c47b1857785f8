"""The HTTP interface, and its OpenAPI description."""

from asyncio import Semaphore, to_thread
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect

from csiloc.errors import CsilocError
from csiloc.inference.requests import MAX_SERVED_SAMPLES
from csiloc.parallel import cores
from csiloc_flows.live.board import FORGET_SECONDS, MAX_DEVICES, TooManyDevices
from csiloc_flows.live.bodies import MAX_BODY_BYTES, MAX_DEPTH
from csiloc_flows.live.service import Service

PAGES = {
    "/": ("map.html", "text/html"),
    "/docs": ("docs.html", "text/html"),
    "/map.js": ("map.js", "text/javascript"),
    "/drawing.js": ("drawing.js", "text/javascript"),
    "/docs.js": ("docs.js", "text/javascript"),
    "/elements.js": ("elements.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# An SVG plan may hold scripts, which must not run even where it is opened by itself.
PLAN_HEADERS = PAGE_HEADERS | {"Content-Security-Policy": "sandbox; default-src data: 'unsafe-inline'"}
TOO_LARGE = f"The body is larger than {MAX_BODY_BYTES // 2**20} MiB."


def _array(description: str) -> dict[str, Any]:
    return {"type": "array", "items": {}, "description": description}


def _field(kind: str | list[str], description: str) -> dict[str, Any]:
    return {"type": kind, "description": description}


REQUEST = {
    "csi": _array("(samples, arrays, antennas, subcarriers), and a last axis of [real, imaginary] if complex."),
    "rssi": _field(["object", "array"], "In dBm: {access point: level}, a list of those, or (samples, arrays)."),
    "array_names": _array("The arrays' names, where their order is not the model's."),
    "valid": _array("(samples, arrays): false where an array did not hear the packet."),
    "frequency": _array("The subcarriers' frequencies in hertz, to be checked against the model's."),
    "device": _field("string", "As in the query."),
    "time": _field(["number", "string", "array"], "As in the query."),
}
PREDICTION = {
    **{axis: _field(["number", "null"], "In metres; null for an unusable sample.") for axis in "xy"},
    "z": _field(["number", "null"], "If the survey had heights."),
    "radius": _field(["number", "null"], "In metres. The true position lies within it 90% of the time."),
    "reliable": _field("boolean", "Whether the answer is worth much more than a guess."),
    "environment": _field("string", "If the survey had several."),
    "zone": _field("string", "If the survey had zones."),
    "zone_probability": _field(["number", "null"], "That of the zone."),
}
ANSWER = {
    "model": _field("string", "The model that answered."),
    "predictions": {"type": "array", "items": {"type": "object", "properties": PREDICTION}},
}
PREDICT: dict[str, Any] = {
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "description": "The samples, as the bytes of a .npy file or as JSON. Axes of length 1 may be left out.",
            "content": {
                "application/x-npy": {"schema": {"type": "string", "format": "binary"}},
                "application/json": {"schema": {"type": "object", "properties": REQUEST}},
            },
        }
    },
    "responses": {
        200: {
            "description": "A prediction for each sample, in order.",
            "content": {"application/json": {"schema": {"type": "object", "properties": ANSWER}}},
        },
        400: {
            "description": "The request does not fit the model, or has more than "
            f"{MAX_SERVED_SAMPLES:,} samples or {MAX_DEPTH} levels of JSON. `detail` names the cause."
        },
        403: {"description": "The request came from another web origin, or named another host."},
        413: {"description": TOO_LARGE},
        422: {"description": "A query parameter has a value that is not allowed."},
        429: {"description": f"{MAX_DEVICES:,} other devices were heard in the last {FORGET_SECONDS // 60} minutes."},
    },
}


def application(service: Service) -> FastAPI:
    # FastAPI's own pages load their scripts from a CDN.
    app = FastAPI(title="csiloc", version="1", docs_url=None, redoc_url=None)
    working = Semaphore(cores())

    @app.post("/predict", summary="Locate samples, or track a device", **PREDICT)
    async def predict(
        request: Request,
        device: Annotated[
            str | None, Query(description="Continue this device's track, and show it on the map.")
        ] = None,
        time: Annotated[
            str | None,
            Query(description="When the device's samples were taken, in seconds: one, or one for each. Default: now."),
        ] = None,
        per: Annotated[Literal["sample", "burst"], Query(description="`burst` fuses the samples into one.")] = "sample",
    ) -> Response:
        body = await _body(request)
        stated = {name: value for name, value in (("device", device), ("time", time)) if value is not None}
        try:
            async with working:
                return JSONResponse(await to_thread(service.answer, body, stated, per))
        except CsilocError as error:
            raise HTTPException(429 if isinstance(error, TooManyDevices) else 400, str(error)) from None

    @app.get("/devices", summary="Each device's latest position and its trail")
    async def devices(
        since: Annotated[int, Query(description="An earlier answer's `change`, to get only what is new.")] = 0,
    ) -> Response:
        state = {"load_id": service.served.floor["load_id"], "notices": list(service.notices)}
        return JSONResponse(state | service.board.since(since))

    @app.get("/floor", summary="The surveyed places, by environment and zone")
    async def floor() -> Response:
        return JSONResponse(service.served.floor)

    @app.get("/health", summary="Whether the server answers, with which model, and what that takes")
    async def health() -> Response:
        served = service.served
        layout = served.model.layout
        takes = (
            {"csi": layout.shape, "complex": layout.is_complex} if layout.has_channels else {"rssi": layout.shape[:1]}
        )
        return JSONResponse({"status": "ok", "model": served.name, "sample": takes, "array_names": layout.array_names})

    for number, plan in enumerate(service.plans):
        _add_file(app, f"/plans/{number}", plan.image, plan.media_type, PLAN_HEADERS)
    for path, (name, media_type) in PAGES.items():
        _add_file(app, path, (files(__package__) / "static" / name).read_bytes(), media_type, PAGE_HEADERS)
    return app


def _add_file(app: FastAPI, path: str, content: bytes, media_type: str, headers: dict[str, str]) -> None:
    async def file(request: Request) -> Response:
        return Response(content, media_type=media_type, headers=headers)

    app.add_route(path, file, include_in_schema=False)


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, TOO_LARGE)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                raise HTTPException(413, TOO_LARGE)
            chunks.append(chunk)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut off.") from None
    return b"".join(chunks)
