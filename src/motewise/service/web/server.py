"""The web server: the live page and its acts, `/healthz` and `/metrics`."""

import ipaddress
import socket
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.live_store import reading_from
from motewise.service.broker.link import is_loopback
from motewise.service.loop import Loop
from motewise.service.running import in_background
from motewise.service.settings import ServeSettings
from motewise.service.web.acting import Acting
from motewise.service.web.metrics import metrics
from motewise.service.web.past import past_events
from motewise.service.web.state import page_state

_METRICS = "text/plain; version=0.0.4"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def answers_to(header: str, settings: ServeSettings) -> bool:
    """Another site can point its own name at this computer, so names must be known ones."""
    with suppress(ValueError):
        name = urlsplit(f"//{header}").hostname or ""
        known = {host.lower() for host in (settings.host, *settings.allowed_hosts)}
        if is_loopback(name) or name in known:
            return True
        ipaddress.ip_address(name)
        return not is_loopback(settings.host)
    return False


@contextmanager
def serving_page(loop: Loop) -> Iterator[str]:
    """Serve from another thread for the length of a block, which gets the page's URL."""
    host, port = loop.settings.host, loop.settings.port
    try:
        family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InputError(
            f"cannot serve the page on {host}:{port}: {reason}; choose another port or host"
        ) from None
    if not is_loopback(host):
        log.warning(f"anyone who can reach {host} can read the page")
    config = uvicorn.Config(
        _application(loop),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        limit_concurrency=200,
    )
    server, url = uvicorn.Server(config), f"http://{name}:{listener.getsockname()[1]}"
    work = in_background(lambda: server.run([listener]))
    try:
        yield url
    finally:
        server.should_exit = server.force_exit = True
        wait([work], 5)


def _application(loop: Loop) -> BaseHTTPMiddleware:
    async def health(request: Request) -> Response:
        """It needs no worker thread, so slow maps never hold it up."""
        return JSONResponse(found := loop.watch.health(), 200 if found["ok"] else 503)

    def state(request: Request) -> Response:
        return JSONResponse(page_state(loop, request.query_params) | {"acting": acting.mode})

    def events(request: Request) -> Response:
        with reading_from(loop.store.path) as db:
            return JSONResponse(past_events(db, request.query_params))

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response: Response = PlainTextResponse(
            "Unknown host name; see the allowed_hosts setting.", 400
        )
        if answers_to(request.headers.get("host", ""), loop.settings):
            response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def refuse(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": str(error)}, 400)

    acting = Acting(loop)
    routes = [
        Route("/healthz", health),
        Route("/state.json", state),
        Route("/events.json", events),
        Route("/act", acting.answer, methods=["POST"]),
        Route("/metrics", lambda _: Response(metrics(loop), media_type=_METRICS)),
        Mount("/", StaticFiles(packages=[("motewise.service.web", "assets")], html=True)),
    ]
    return BaseHTTPMiddleware(
        Starlette(routes=routes, exception_handlers={InputError: refuse}), guard
    )
