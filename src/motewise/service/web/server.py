"""The web server: the live page, `/healthz` and `/metrics`. Nothing on it changes anything."""

import asyncio
import ipaddress
import socket
from concurrent.futures import wait
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from prometheus_client import CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.service.broker.security import is_loopback
from motewise.service.health.watch import present_health
from motewise.service.loop import Loop
from motewise.service.running import in_background
from motewise.service.settings import ServeSettings
from motewise.service.web.metrics import Metrics
from motewise.service.web.state import Choices, PageState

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


class Page:
    """Serves from its own thread until `close`."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._settings = loop, (settings := loop.settings)
        self._state = PageState(loop)
        self._registry = CollectorRegistry()
        self._registry.register(Metrics(loop))
        routes = [
            Route("/state.json", self._state_json),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Mount("/", StaticFiles(packages=[("motewise.service.web", "assets")], html=True)),
        ]
        guard = Middleware(BaseHTTPMiddleware, dispatch=self._guard)
        config = uvicorn.Config(
            Starlette(routes=routes, middleware=[guard]),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            limit_concurrency=200,
        )
        host, listener = settings.host, _listen(settings.host, settings.port)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if not is_loopback(host):
            log.warning(f"the page has no login, and anyone who can reach {host} can read it")
        self._server = uvicorn.Server(config)
        self._work = in_background(lambda: self._server.run([listener]))

    def close(self) -> None:
        self._server.should_exit = self._server.force_exit = True
        wait([self._work], 5)

    async def _guard(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if answers_to(request.headers.get("host", ""), self._settings):
            response = await call_next(request)
        else:
            response = PlainTextResponse("Unknown host name; see the allowed_hosts setting.", 400)
        response.headers.update(_HEADERS)
        return response

    async def _health(self, request: Request) -> Response:
        health = present_health(self._loop).as_json()
        return JSONResponse(health, 200 if health["ok"] else 503)

    async def _state_json(self, request: Request) -> Response:
        choices = {name: request.query_params.get(name, "") for name in Choices._fields}
        work = in_background(lambda: JSONResponse(self._state(Choices(**choices))))
        return await asyncio.wrap_future(work)

    async def _metrics(self, request: Request) -> Response:
        text = await asyncio.wrap_future(in_background(lambda: generate_latest(self._registry)))
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        advice = "choose another port or host"
        raise InputError(f"cannot serve the page on {host}:{port}: {reason}; {advice}") from None
