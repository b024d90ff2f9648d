"""Who may act through the page.

No other site's page may: a browser names the site that asks, and sends JSON to another site only
with a permission that is never given. Where other computers can reach the page, a password is
needed too.
"""

import asyncio
import os
import sqlite3
from hmac import compare_digest
from urllib.parse import unquote_to_bytes, urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from motewise.service.acts import Act
from motewise.service.broker.link import is_loopback
from motewise.service.loop import Loop
from motewise.service.settings import PAGE_PASSWORD

WRONG_PASSWORD_SECONDS = 1.0
"""Each wrong password holds up all further tries for so long."""

_LARGEST_ACT = 20_000
_OF_A_PROXY = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"}


class Acting:
    """Its `mode` is `open`, `password`, or `closed` if a password is needed and none is set."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._turn = loop, asyncio.Lock()
        self._password = os.fsencode(os.environ.get(PAGE_PASSWORD, ""))
        is_private = is_loopback(loop.settings.host) and not loop.settings.allowed_hosts
        self.mode = "password" if self._password else "open" if is_private else "closed"

    async def answer(self, request: Request) -> Response:
        """Carry out a posted act, and say what was `done` or give the `error`."""
        if reason := await self._refusal(request):
            return JSONResponse({"error": reason}, 403)
        try:
            done = await asyncio.wrap_future(self._loop.act(Act.read(await request.body())))
        except sqlite3.Error as error:
            return JSONResponse({"error": f"the store cannot be written: {error}"}, 503)
        return JSONResponse({"done": done})

    async def _refusal(self, request: Request) -> str:
        headers = request.headers
        own = f"//{headers.get('host')}"
        site = urlsplit(headers.get("origin", own))
        proxies = [host.lower() for host in self._loop.settings.allowed_hosts]
        is_ours = site.netloc == urlsplit(own).netloc or site.hostname in proxies
        if not is_ours or headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return "only the service's own page may act"
        is_json = headers.get("content-type", "").startswith("application/json")
        if not (is_json and 0 < int(headers.get("content-length", 0)) <= _LARGEST_ACT):
            return f"send an act as application/json, in at most {_LARGEST_ACT:,} bytes"
        if not self._password and (self.mode == "closed" or _OF_A_PROXY & {*headers}):
            return f"other computers can reach this page, so set {PAGE_PASSWORD} to act on it"
        given = unquote_to_bytes(headers.get("x-password", ""))
        async with self._turn:
            if self._password and not compare_digest(given, self._password):
                await asyncio.sleep(WRONG_PASSWORD_SECONDS)
                return "the password is wrong"
        return ""
