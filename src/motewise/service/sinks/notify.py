"""Messages to people, through Apprise.

A destination's URL holds its secret. So a destination is known only by its place in the list and
its kind of service, and nothing that a library says about it is passed on.
"""

import logging
import os
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from itertools import groupby
from math import inf
from time import monotonic, time
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.formatting import counted, duration, joined
from motewise.service.acts import mutes, subject
from motewise.service.context import Context
from motewise.service.events import Event, Problem, when
from motewise.service.rounds.reports import Report
from motewise.service.running import in_background
from motewise.service.settings import NOTIFY, ServeSettings
from motewise.service.sinks.sink import Sink

GATHER_SECONDS = 0.8
"""The first news waits so long for the rest of its burst."""

_FIRST_RETRY, _SLOWEST_RETRY = 1.0, 30.0
_MOST_LINES, _MOST_NAMES, _LONGEST_TITLE, _LONGEST_BODY = 15, 200, 200, 3500
_NOUNS = {
    "alert": "alert",
    "unknown": "unknown sensor",
    "problem": "service problem",
    "gap": "gap",
    "withdrawn": "withdrawn alert",
}
"""The kinds of event that people are told of, the gravest first."""

_is_secret = ContextVar("is_secret", default=False)
"""While it is set, the libraries that see a URL log nothing."""

for _name in ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry"):
    logging.getLogger(_name).addFilter(lambda _: not _is_secret.get())


def destinations(settings: ServeSettings) -> list[Any]:
    """An `Apprise` for each URL of the settings, and then for each in the environment."""
    texts = [*(url.get_secret_value() for url in settings.notify), os.environ.get(NOTIFY, "")]
    if not (texts := [*dict.fromkeys(filter(str.strip, texts))]):
        return []
    from apprise import Apprise

    found, token = Apprise(), _is_secret.set(True)
    try:
        for number, text in enumerate(texts, 1):
            if not found.add(text):
                place = NOTIFY if text == os.environ.get(NOTIFY) else f"notify's entry {number}"
                raise InputError(
                    f"{place} is no URL that Apprise can use, such as ntfys://HOST/TOPIC or "
                    "mailtos://USER:PASSWORD@DOMAIN; it is not shown, as it may hold a secret"
                )
        return [Apprise(each) for each in found]
    finally:
        _is_secret.reset(token)


class Notifier(Sink):
    """One destination. It sends from another thread, so a slow one holds up nothing else.

    After a failure it reads the same news from the store again, with whatever has come since.
    """

    _sending: Future[bool] | None = None
    _cry: Future[bool] | None = None
    _news_at, _retry_at, _pause, _cried_at = inf, 0.0, 0.0, -inf

    def __init__(self, context: Context, number: int, destination: Any) -> None:
        self.name, self._destination = f"notify-{number}", destination
        super().__init__(context)
        self._label = f"destination {number} ({destination[0].service_name})"
        last = self.store.fact(self.name) or 0
        self._told = {event.key: last for event in self.journal.ongoing.values()}
        """When each event that is going on was last delivered."""

    def problems(self) -> list[Problem]:
        text = f"messages to {self._label} are not getting through, and will be sent when they can"
        return [Problem(text, self.name, blinds=False)] * bool(self._pause)

    def catch_up(self, report: Report | None) -> None:
        if self._sending and self._sending.done():
            if self._sending.result():
                self.store.remember(**{self.name: time()})
                self._told |= dict.fromkeys(self._on_the_way, time())
                self._pause = 0.0
                self.keep()
            else:
                self._pause = min(2 * self._pause or _FIRST_RETRY, _SLOWEST_RETRY)
                self._sent, self._retry_at = self._kept, monotonic() + self._pause
            self._sending = None
        if self.is_behind():
            self._news_at = min(self._news_at, monotonic())
        is_gathering = monotonic() < self._news_at + GATHER_SECONDS < inf
        if not (self._sending or is_gathering or monotonic() < self._retry_at):
            self._news_at = inf
            super().catch_up(report)

    def events(self, news: list[Event], report: Report | None) -> None:
        """Send the news, and with it a reminder of each alarm that nobody has acknowledged."""
        ongoing, due = self.journal.ongoing.values(), time() - self.settings.notify_repeat
        self._told = {event.key: self._told.get(event.key, -inf) for event in ongoing}
        waiting = [e for e in ongoing if not e.acknowledged_by and self._told[e.key] < due]
        # Of an event's changes the last one speaks. A destination knows of its own failure.
        latest = {event.key: event for event in (*waiting, *news)}.values()
        chosen = [e for e in latest if e.kind in _NOUNS and subject(e) + e.id != self.name]
        muted = mutes(self.store.db) if chosen else {}
        if chosen := [event for event in chosen if subject(event) not in muted]:
            reminded = {e.key for e in waiting} - {e.key for e in news}
            self._on_the_way = [event.key for event in chosen]
            self._sending = self._send(*compose(chosen, reminded))

    def cry(self, trouble: str) -> None:
        """Tell of a trouble that keeps the working thread from storing or sending events."""
        has_failed = self._cry and self._cry.done() and not self._cry.result()
        if monotonic() > self._cried_at + (
            _SLOWEST_RETRY if has_failed else self.settings.notify_repeat
        ):
            self._cried_at = monotonic()
            self._cry = self._send("Motewise cannot watch its sensors", trouble, "failure")

    def _send(self, title: str, body: str, kind: str) -> Future[bool]:
        def send() -> bool:
            _is_secret.set(True)
            with suppress(Exception):  # its text might hold the URL
                return bool(self._destination.notify(body, title, kind, body_format="text"))
            return False

        return in_background(send)


def compose(events: list[Event], reminded: set[int | None]) -> tuple[str, str, str]:
    """The title, the body and Apprise's type of one message. A zone's events stand together."""
    kinds = list(_NOUNS)
    events = sorted(events, key=lambda e: (e.ended is not None, kinds.index(e.kind), e.zone))
    lines: list[str] = []
    for zone, group in groupby(events[:_MOST_LINES], lambda event: event.zone):
        lines += [f"Zone {zone}:"] if zone else [""] * bool(lines)
        for event in group:
            span = f"since {when(event.began)}"
            if event.ended is not None:
                span = f"from {when(event.began)}, for {duration(event.ended - event.began)}"
            lines.append(f"{_headline(event, reminded)} ({span}).")
    if rest := [event.id for event in events[_MOST_LINES:]]:
        lines.append(f"There is also news of {joined([*dict.fromkeys(rest)], _MOST_NAMES)}.")
    counts = Counter((event.kind, event.ended is not None) for event in events)
    title = joined(
        [counted(n, _NOUNS[kind]) + " over" * over for (kind, over), n in counts.items()]
    )
    if len(events) == 1:
        title = _headline(events[0], reminded)
    elif len(zones := {event.zone for event in events}) == 1 and any(zones):
        title += f" in {zones.pop()}"
    title, *lines = ("".join(c if c.isprintable() else "?" for c in t) for t in (title, *lines))
    body = "\n".join(lines).encode()[:_LONGEST_BODY].decode(errors="ignore")
    kind = "failure" if events[0].ended is None else "success"
    return f"Motewise: {title}"[:_LONGEST_TITLE], body, kind


def _headline(event: Event, reminded: set[int | None]) -> str:
    if event.ended is not None and event.kind != "gap":
        return f"{'Withdrawn' if event.kind == 'withdrawn' else 'Over'}: {event.text}"
    return "Not acknowledged yet: " * (event.key in reminded) + event.text
