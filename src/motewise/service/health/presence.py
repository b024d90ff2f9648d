"""The status topic, and what it shows of other services on the same broker."""

import json
import re
import threading
import time
from contextlib import suppress
from math import inf
from typing import Any

from motewise._runtime.progress import log
from motewise.service.broker.dialing import Session
from motewise.service.broker.link import Link, Message
from motewise.service.broker.outbox import Outgoing
from motewise.service.gateways.messages import UNREADABLE, iso_time
from motewise.service.health.claim import BEAT_SECONDS, REPLY_SECONDS, Claim
from motewise.service.health.findings import Health, Problem
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

_SHORTEST_PROBLEM, _TWIN_SIGHTINGS, _GOODBYE_SECONDS = 200, 3, 0.5
_DIED = Problem("offline", "the service has died, hung or lost the broker")


class Presence:
    """Of two services with one prefix or client id, the later one takes another, for good."""

    def __init__(self, settings: ServeSettings, store: Store, base: Session) -> None:
        self._settings, self._store, self._base = settings, store, base
        self._may_move = "prefix" not in settings.gateway.model_fields_set
        self.prefix: str = (self._may_move and store.fact("prefix")) or settings.gateway.prefix
        self._started, self._lock = time.time(), threading.Lock()
        self._said: Any = None
        self._said_at = self._rival_at = self._heard_until = -inf
        self._claim, self._twin_seen = Claim(), dict[int, float]()
        self.topics = {self.topic}
        """Every status topic of this run, as an earlier one's messages may still come."""
        self.link = Link(settings, self._session())

    @property
    def topic(self) -> str:
        return self.prefix and f"{self.prefix}/status"

    @property
    def may_publish(self) -> bool:
        """False while another service may have the same topics."""
        return self._claim.is_held or not self.prefix

    @property
    def has_rival(self) -> bool:
        """Another service has our prefix or client id, and the user has fixed ours."""
        return time.monotonic() < self._rival_at + 2 * BEAT_SECONDS

    def beat(self, health: Health) -> None:
        """Publish the status if it is due. Any thread may call it."""
        if self.topic and self.link.problem is None and self._lock.acquire(blocking=False):
            now, said = time.monotonic(), (health, self.link.connection, self._claim.since)
            if said != self._said or now > self._said_at + BEAT_SECONDS:
                self._said, self._said_at = said, now
                self._claim.announce(now)
                self.link.publish([self._status(health, online=True)])
            self._lock.release()

    def settle(self, heard_until: float) -> None:
        """Call it when all that had come by a monotonic time is dealt with."""
        self._heard_until = heard_until
        if self.link.problem or self.link.in_backlog:
            self._claim.interrupt()
        self._claim.settle(heard_until, time.time())

    def repeat(self) -> None:
        self._said = None

    def leave(self, reason: str) -> None:
        """A broker drops the will of a client that says goodbye."""
        if self.topic and self._lock.acquire(timeout=REPLY_SECONDS):
            self.link.publish([self._status(Health([Problem("offline", reason)], []), False)])
            deadline = time.monotonic() + _GOODBYE_SECONDS
            while len(self.link.outbox) and not self.link.problem and time.monotonic() < deadline:
                self.link.pump(0.01)

    def hear(self, message: Message) -> None:
        if message.topic != self.topic:
            return
        with suppress(*UNREADABLE):
            status, now = json.loads(message.payload), time.monotonic()
            started, since = float(status["started"]), float(status["claimed"] or inf)
            other, is_old = str(status["client_id"]), message.retained or message.backlog
            if started == self._started:
                self._claim.echo(now, self.link.outbox.retain)
            elif other == self._client_id:
                # Twins keep taking each other's session. One sighting is only an earlier run.
                seen = self._twin_seen | {message.connection: now}
                self._twin_seen = {c: t for c, t in seen.items() if t > now - BEAT_SECONDS}
                if len(self._twin_seen) >= _TWIN_SIGHTINGS and started < self._started:
                    self._give_way(other)
            elif status["online"] is not True:
                self._claim.forget(other)
                self.repeat()  # its last word has replaced ours as the retained status
            elif self._claim.hear(now, other, since, is_old):
                self._give_way(other)
            elif self._claim.is_held:
                self.repeat()

    def findings(self) -> tuple[list[Problem], list[str]]:
        problems = []
        # MQTT 3.1.1 cannot refuse a message, so only a missing echo shows that one was dropped.
        if self._settings.gateway.protocol != "5" and self._claim.is_unechoed(self._heard_until):
            text = f"the broker does not pass on {self.topic}; let this client write and read it"
            problems.append(Problem("denied", text, blinds=False))
        if self.has_rival:
            text = "another service has the same client_id or gateway.prefix; change one of them"
            problems.append(Problem("rival", text, blinds=False))
        has_moved = self.prefix != self._settings.gateway.prefix
        notice = f"another service had the usual topics, so this one's start with {self.prefix}/"
        return problems, [notice] * has_moved

    def _give_way(self, other: str) -> None:
        is_twin = other == self._client_id
        if not self._may_move or (is_twin and self._settings.client_id):
            self._rival_at = time.monotonic()
            self._claim.lose(self._rival_at, other)
            return
        number = re.search(r"-(\d+)$", self.prefix)
        prefix = f"{self._settings.gateway.prefix}-{int(number[1]) + 1 if number else 2}"
        with self._store.transaction():
            self._store.set_facts(prefix=prefix)
            if is_twin:
                self._store.take_new_client_id()
        log.warning(f"another service publishes under {self.prefix}/, so this one uses {prefix}/")
        with self._lock:
            self.prefix, self._claim, self._twin_seen = prefix, Claim(), {}
            self.topics.add(self.topic)
            self.link.start_again("moving to other topics", self._session())

    def _session(self) -> Session:
        self._client_id = self._settings.client_id or self._store.fact("client_id")
        session = self._base._replace(client_id=self._client_id)
        if not self.topic:
            return session
        will = Outgoing(self.topic, json.dumps(self._about(Health([_DIED], []), online=False)))
        return session._replace(topics=(*session.topics, self.topic), will=will)

    def _about(self, health: Health, online: bool) -> dict[str, Any]:
        claimed = self._claim.since if self._claim.is_held else None
        who = {"client_id": self._client_id, "started": self._started, "claimed": claimed}
        return {"online": online} | health.as_json() | who

    def _status(self, health: Health, online: bool) -> Outgoing:
        status = self._about(health, online) | {"time": iso_time(time.time())}
        if len(json.dumps(status)) > self.link.outbox.room(self.topic):
            status |= {
                "problems": [p[:_SHORTEST_PROBLEM] for p in status["problems"][:2]],
                "notices": [],
            }
        return Outgoing(self.topic, json.dumps(status), retain=True, urgent=True)
