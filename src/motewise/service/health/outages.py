"""The times when the service did not listen, and what was lost in them."""

import time
from math import inf

from motewise.service.broker.link import Link, Message
from motewise.service.events import Event, Journal
from motewise.service.health.findings import Problem, length, when
from motewise.service.rounds.clock import Clock
from motewise.service.rounds.open_round import Hearing
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

_SAVE_SECONDS, _NOTICE_SECONDS = 10.0, 86_400.0
_PROBLEM_ROUNDS, _PROBLEM_SECONDS = 3, (15.0, 300.0)
"""A loss that is the broker's doing counts as a problem for so long, within these limits."""

_FOR_QOS_1 = {
    "zigbee2mqtt": "Set `qos: 1` under `device_options` in Zigbee2MQTT",
    "chirpstack": "Set `qos = 1` under `[integration.mqtt]` in ChirpStack",
    "things-stack": "The Things Stack has no other; its storage integration keeps them",
}


class Outages:
    """Times are this computer's, except in `ear`."""

    def __init__(
        self, link: Link, store: Store, journal: Journal, clock: Clock, settings: ServeSettings
    ) -> None:
        self._link, self._store, self._journal = link, store, journal
        self._clock, self._settings = clock, settings
        before = store.fact("session") or {}
        heard = store.db.execute("SELECT max(heard) FROM sensors").fetchone()[0]
        self.ear = Hearing(inf, before.get("gap_end", -inf))
        self.listened_until: float = before.get("until", -inf)
        if heard and not settings.emulated:
            self.listened_until = max(self.listened_until, heard)
        self._client_id: str = before.get("client_id", store.fact("client_id"))
        self._is_lossy: bool = before.get("is_lossy", False)
        """The gateway publishes at QoS 0."""
        self._messages, self._seconds = before.get("rate", (0, 0.0))
        self._row, self._saved_at = store.last_row(), -inf
        self._connection = self._new_sessions = self._lost = 0
        self._began = -inf
        self._latest = {e.id: e for e in reversed(journal.recent) if e.kind == "gap"}

    def hear(self, messages: list[Message]) -> None:
        """Take note of messages that held readings."""
        if live := [message for message in messages if not (message.retained or message.backlog)]:
            self._messages += len(live)
            is_lossy = any(not message.packet for message in live)
            if is_lossy != self._is_lossy:
                self._is_lossy, self._saved_at = is_lossy, -inf

    def tend(self) -> bool:
        """Call it when all that has come is stored. True if an outage has just ended."""
        link, now = self._link, time.time()
        if link.problem or link.in_backlog or self._clock.read() is None:
            self.ear.since = inf
            return False
        if has_ended := self.ear.since == inf or link.connection != self._connection:
            self._account(now)
        else:
            self._seconds += now - self.listened_until
        if lost := link.sequence.lost - self._lost:
            began = self._began if now - self.ear.since < _SAVE_SECONDS else self.listened_until
            self._report(
                "overflow", max(began, 0), now, lost,
                f"the broker's queue overflowed, and about {lost:,} messages were lost. "
                "For Mosquitto, raise max_queued_messages",
            )  # fmt: skip
            self._lost += lost
        self.listened_until, self._row = now, self._store.last_row()
        if now > self._saved_at + _SAVE_SECONDS:
            self.save()
        return has_ended

    def save(self) -> None:
        if self._connection:
            session = {
                "client_id": self._client_id,
                "until": self.listened_until,
                "gap_end": self.ear.gap_end,
                "rate": (self._messages, self._seconds),
                "is_lossy": self._is_lossy,
            }
            with self._store.transaction():
                self._store.set_facts(session=session)
            self._saved_at = time.time()

    def findings(self, round_length: float) -> tuple[list[Problem], list[str]]:
        shortest, longest = _PROBLEM_SECONDS
        rounds = 0 if self._settings.emulated else _PROBLEM_ROUNDS * round_length
        problems, notices = [], []
        for cause, event in self._latest.items():
            age = time.time() - (event.ended or 0)
            if cause in ("session", "overflow") and age < min(max(rounds, shortest), longest):
                problems.append(Problem(cause, event.text, blinds=False))
            elif age < _NOTICE_SECONDS:
                notices.append(event.text)
        return problems, notices

    def _account(self, now: float) -> None:
        link, start = self._link, self.listened_until
        is_new = link.connection != self._connection
        end = max(start, link.connected_at) if is_new else now
        if start > -inf:
            with self._store.transaction():
                self._store.spread_undated(self._row, start, end)
            self._row = self._store.last_row()
        if is_new and start > -inf:
            self._report_gap(start, end)
        self._client_id, self._began = link.session.client_id, start
        self._connection, self._new_sessions = link.connection, link.new_sessions
        self.ear.since, self._saved_at = self._clock.now(), -inf

    def _report_gap(self, start: float, end: float) -> None:
        link, gateway = self._link, self._settings.gateway
        missed = round(self._messages * (end - start) / self._seconds) if self._seconds else None
        count = f", about {missed:,} messages" if missed and missed > 1 else ""
        span = f"any readings in the {length(end - start)} from {when(start)} are missing{count}"
        is_fresh = link.new_sessions != self._new_sessions
        if is_fresh and link.session.client_id != self._client_id:
            cause, text = "client_id", f"{span}: the client id, and so the session, is new"
        elif is_fresh and gateway.qos:
            advice = "For Mosquitto, set persistence true"
            cause, text = "session", f"the broker lost our session, so {span}. {advice}"
        elif self._is_lossy and 2 * link.queued_at_qos_0 <= (missed or 0):
            advice = _FOR_QOS_1.get(gateway.preset, "Publish and subscribe at QoS 1")
            cause, text = "qos", f"{span}: the gateway publishes at QoS 0. {advice}"
        else:
            return
        self._report(cause, start, end, missed, text)

    def _report(self, cause: str, start: float, end: float, count: int | None, text: str) -> None:
        self._journal.record(event := Event("gap", cause, "", start, end, count, text))
        self._latest[cause], self.ear.gap_end = event, self._clock.now()
