"""Messages to people, through Apprise.

A destination's URL holds its secret. So a destination is known only by its place in the list and
its kind of service, and nothing that a library says about it is passed on.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from itertools import groupby
from math import inf
from time import monotonic, time
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.formatting import counted, joined
from motewise.service.acts import mutes, subject
from motewise.service.context import Context
from motewise.service.events import Event, Problem, when
from motewise.service.rounds.reports import Report
from motewise.service.running import in_background
from motewise.service.settings import NOTIFY, ServeSettings
from motewise.service.sinks.sink import Sink, printable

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
        """Send the news. When one reminder is due, all go with it, so they stay one message."""
        ongoing, fresh = self.journal.ongoing.values(), {event.key: event for event in news}
        self._told = {event.key: self._told.get(event.key, -inf) for event in ongoing}
        waiting = self._wanted(e for e in ongoing if not (e.acknowledged_by or e.key in fresh))
        if all(self._told[e.key] + self.settings.notify_repeat > time() for e in waiting):
            waiting = []
        if chosen := self._wanted(fresh.values()) + waiting:
            self._on_the_way = [event.key for event in chosen]
            self._sending = self._send(*compose(chosen, waiting))

    def _wanted(self, events: Iterable[Event]) -> list[Event]:
        """Those that are not muted. A destination is not told of its own failure."""
        told = [e for e in events if e.kind in _NOUNS and (e.kind, e.id) != ("problem", self.name)]
        muted = mutes(self.db) if told else ()
        return [event for event in told if subject(event) not in muted]

    def cry(self, trouble: str) -> None:
        """Tell of a trouble that keeps the working thread from storing or sending events."""
        has_failed = self._cry and self._cry.done() and not self._cry.result()
        pause = _SLOWEST_RETRY if has_failed else self.settings.notify_repeat
        if monotonic() > self._cried_at + pause:
            self._cried_at = monotonic()
            self._cry = self._send("Motewise cannot watch its sensors", trouble, "failure")

    def _send(self, title: str, body: str, kind: str) -> Future[bool]:
        def send() -> bool:
            _is_secret.set(True)
            with suppress(Exception):  # its text might hold the URL
                return bool(self._destination.notify(body, title, kind, body_format="text"))
            return False

        return in_background(send)


def compose(events: list[Event], reminders: list[Event]) -> tuple[str, str, str]:
    """The title, the body and Apprise's type of one message. A zone's events stand together."""
    events = sorted(events, key=lambda e: (e.ended is not None, [*_NOUNS].index(e.kind), e.zone))

    def headline(event: Event) -> str:
        if event.ended is not None and event.kind != "gap":
            return f"{'Withdrawn' if event.kind == 'withdrawn' else 'Resolved'}: {event.text}"
        return "Not acknowledged yet: " * (event in reminders) + event.text

    lines: list[str] = []
    for zone, group in groupby(events[:_MOST_LINES], lambda event: event.zone):
        lines += [f"Zone {zone}:"] if zone else [""] * bool(lines)
        for event in group:
            span = f"since {when(event.began)}"
            if event.ended is not None:
                span = f"from {when(event.began)} to {when(event.ended)}"
            lines.append(f"{headline(event)} ({span}).")
    if rest := [*dict.fromkeys(event.id for event in events[_MOST_LINES:])]:
        lines.append(f"There is also news of {joined(rest, _MOST_NAMES)}.")
    counts = Counter((_NOUNS[event.kind], event.ended is not None) for event in events)
    title = joined([counted(n, noun) + " resolved" * ended for (noun, ended), n in counts.items()])
    if len(events) == 1:
        title = headline(events[0])
    elif len(zones := {event.zone for event in events}) == 1 and any(zones):
        title += f" in {zones.pop()}"
    body = "\n".join(map(printable, lines)).encode()[:_LONGEST_BODY].decode(errors="ignore")
    kind = "failure" if events[0].ended is None else "success"
    return f"Motewise: {printable(title)}"[:_LONGEST_TITLE], body, kind
