"""The status topic, and which of the services on one broker may publish under a prefix.

The broker gives all services their statuses in one order. So a service whose own status comes back
before any other's has the prefix, and one that hears of another first waits for it to speak again.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from time import monotonic, time
from typing import Any

from motewise._runtime.progress import log
from motewise.files.gateways.gateway import UNREADABLE, Json, Message, iso_time
from motewise.service.broker.link import Session
from motewise.service.broker.outbox import Outgoing
from motewise.service.context import Context, Part
from motewise.service.events import Problem, health_of

BEAT_SECONDS = 10.0
"""A living service repeats its status at least so often."""

ECHO_SECONDS, REPLY_SECONDS, _GOODBYE_SECONDS = 5.0, 2.0, 0.5
_SHORTEST_PROBLEM, _TWIN_SIGHTINGS, _ANYONE = 200, 3, ""
_DIED = Problem("the service has died, hung or lost the broker", "offline")


class PrefixClaim:
    """One service's claim to a prefix. Moments called `now` are on a monotonic clock."""

    since = inf
    """The Unix time from which the prefix is ours. Of two holders, the earlier keeps it."""
    echo_by, _is_echoed = inf, False
    """When our status should have come back. An ACL may keep it from ever doing so."""

    def __init__(self) -> None:
        self.awaited: dict[str, float] = {}
        """Until when each service that may hold the prefix has to say so, by client id."""

    def announce(self, now: float) -> None:
        """Our status has gone out."""
        self.echo_by = min(self.echo_by, now + ECHO_SECONDS)

    def echo(self, now: float, retains: bool) -> None:
        """Our status has come back. With nothing retained, only a reply shows another service."""
        if not (self._is_echoed or retains):
            self.awaited[_ANYONE] = now + REPLY_SECONDS
        self.echo_by, self._is_echoed = inf, True

    def hear(self, now: float, client_id: str, since: float, is_old: bool) -> bool:
        """Another service says that it is online. True if we must give way to it."""
        if self.since == inf and (is_old or not self._is_echoed):
            self.awaited[client_id] = now + 2 * BEAT_SECONDS
        return not is_old and since < self.since

    def settle(self, now: float, unix_time: float) -> None:
        """All that had come by `now` has been heard."""
        if now >= max(self.awaited.values(), default=now) and (
            self._is_echoed or now > self.echo_by
        ):
            self.since = min(self.since, unix_time)


class Presence(Part):
    """Of two services with one prefix or client id, the later one takes another, for good."""

    _topic: str
    _client_id: str
    _twin_seen: dict[int, float]
    said: Any = None
    """The last status. Setting it to None has the status sent again."""
    rival_until = _said_at = _heard_until = -inf
    """Until then, another service is taken to have a prefix or client id that the user fixed."""

    def __init__(self, context: Context, topics: list[str]) -> None:
        super().__init__(context)
        self._topics, self._usual = topics, self.layout.prefix
        self._may_move = "prefix" not in self.layout.model_fields_set
        self._started, self._lock, self.topics = time(), threading.Lock(), set[str]()
        """Every status topic of this run, as an earlier one's messages may still come."""
        self.link.session = self._session(
            (self._may_move and self.store.fact("prefix")) or self._usual
        )

    @property
    def may_publish(self) -> bool:
        """False while another service may have the same topics."""
        return self._claim.since < inf or not self.prefix

    def beat(self, health: Json) -> None:
        """Publish the status if it is due. Any thread may call it."""
        if self.prefix and not self.link.problem and self._lock.acquire(blocking=False):
            now, said = monotonic(), (health, self.link.connection, self._claim.since)
            if said != self.said or now > self._said_at + BEAT_SECONDS:
                self.said, self._said_at = said, now
                self._claim.announce(now)
                self._publish(health, online=True)
            self._lock.release()

    def settle(self, heard_until: float) -> None:
        """Call it when all that had come by a monotonic time is dealt with."""
        self._heard_until = heard_until
        if not self.link.is_live:
            self._claim.echo_by = inf  # the lack of an echo means nothing
        self._claim.settle(heard_until, time())

    def leave(self, reason: str) -> None:
        """A broker drops the will of a client that says goodbye."""
        if self.prefix and self._lock.acquire(timeout=REPLY_SECONDS):
            self._publish(health_of([Problem(reason, "offline")]), online=False)
            deadline = monotonic() + _GOODBYE_SECONDS
            while self.link.outbox and not self.link.problem and monotonic() < deadline:
                self.link.pump(0.01)

    def hear(self, message: Message) -> None:
        if message.topic != self._topic:
            return
        with suppress(*UNREADABLE):
            status, now, claim = json.loads(message.payload), monotonic(), self._claim
            started, other = float(status["started"]), str(status["client_id"])
            if started == self._started:
                claim.echo(now, self.link.outbox.retain)
            elif other == self._client_id:
                # Twins keep taking each other's session. One sighting is only an earlier run.
                seen = self._twin_seen | {message.connection: now}
                self._twin_seen = {c: t for c, t in seen.items() if t > now - BEAT_SECONDS}
                if len(self._twin_seen) >= _TWIN_SIGHTINGS and started < self._started:
                    self._give_way(other)
            elif status["online"] is not True:
                claim.awaited.pop(other, None)
                self.said = None  # its last word has replaced ours as the retained status
            elif claim.hear(now, other, float(status["claimed"] or inf), message.is_old):
                self._give_way(other)
            elif self.may_publish:
                self.said = None

    def problems(self) -> Iterator[Problem]:
        # MQTT 3.1.1 cannot refuse a message, so only a missing echo shows that one was dropped.
        if self.layout.protocol != "5" and self._heard_until > self._claim.echo_by:
            text = f"the broker does not pass on {self._topic}; let this client write and read it"
            yield Problem(text, "denied", blinds=False)
        if monotonic() < self.rival_until:
            text = "another service has the same client_id or gateway.prefix; change one of them"
            yield Problem(text, "rival", blinds=False)
        if self.prefix != self._usual:
            yield Problem(
                f"another service had the usual topics, so this one's start with {self.prefix}/"
            )

    def _give_way(self, other: str) -> None:
        is_twin = other == self._client_id
        if not self._may_move or (is_twin and self.settings.client_id):
            # Hold back for as long as the holder goes on speaking.
            self.rival_until = self._claim.awaited[other] = monotonic() + 2 * BEAT_SECONDS
            self._claim.since = inf
            return
        prefix = f"{self._usual}-{int(self.prefix[len(self._usual) + 1 :] or 1) + 1}"
        with self.db:
            self.store.set_facts(prefix=prefix)
            if is_twin:
                self.store.take_new_client_id()
        log.warning(f"another service publishes under {self.prefix}/, so this one uses {prefix}/")
        with self._lock:
            self.link.start_again("moving to other topics", self._session(prefix))

    def _session(self, prefix: str) -> Session:
        """Begin to claim a prefix."""
        self._claim, self._twin_seen = PrefixClaim(), {}
        self.prefix, self._topic = prefix, f"{prefix}/status"
        self._client_id = self.settings.client_id or self.store.fact("client_id")
        self.act_topics = [f"{prefix}/{act}" for act in ("acknowledge", "mute", "limit") if prefix]
        session = Session(self._topics, self.gateway.listings, self._client_id)
        if not prefix:
            return session
        self.topics.add(self._topic)
        will = self._status(health_of([_DIED]), False)
        return session._replace(topics=[*self._topics, *self.act_topics, self._topic], will=will)

    def _status(self, health: Json, online: bool) -> tuple[str, str]:
        """The status topic and its text, which is cut short if the broker would not take it."""
        claimed = self._claim.since if self.may_publish else None
        who = {"client_id": self._client_id, "started": self._started, "claimed": claimed}
        status = {"online": online, **health, **who}
        if len(json.dumps(status)) > self.link.outbox.room(self._topic):
            status.update(
                problems=[p[:_SHORTEST_PROBLEM] for p in health["problems"][:2]], notices=[]
            )
        return self._topic, json.dumps(status)

    def _publish(self, health: Json, online: bool) -> None:
        self.link.publish(
            [
                Outgoing(
                    *self._status(health | {"time": iso_time(time())}, online),
                    retain=True,
                    urgent=True,
                )
            ]
        )
