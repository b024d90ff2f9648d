"""The times when the service did not listen, and what was lost in them."""

from collections.abc import Iterator
from math import inf
from time import time

from motewise._runtime.formatting import duration
from motewise.files.gateways.gateway import Message
from motewise.files.live_store import one
from motewise.service.context import Context, Part
from motewise.service.events import Event, Problem, when

_SAVE_SECONDS, _NOTICE_SECONDS = 10.0, 86_400.0
_PROBLEM_ROUNDS, _SHORTEST_PROBLEM, _LONGEST_PROBLEM = 3, 15.0, 300.0
"""A loss that is the broker's doing is a problem for so many rounds, within these seconds."""

_SPREAD_UNDATED = """
    UPDATE readings SET time = ?1 + (?2 - ?1) * share FROM (
        SELECT rowid AS id, 1.0 * dense_rank() OVER (ORDER BY time) / (1 + (
            SELECT count(DISTINCT time) FROM readings WHERE rowid > ?3 AND status = 'undated'
        )) AS share FROM readings WHERE rowid > ?3 AND status = 'undated'
    ) WHERE readings.rowid = id
"""
"""Dates the readings after a row that waited at the broker evenly over an outage, in order."""


class Outages(Part):
    """Keeps the clock's account of when the service listened. Times are this computer's."""

    _connection = _new_sessions = _overflowed = 0
    _began = _saved_at = -inf

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        store, clock, self._row = self.store, self.clock, self.store.last_row()
        before = store.fact("session") or {}
        heard = None if clock.topic else one(store.db, "SELECT max(heard) FROM sensors")
        clock.listening_since, clock.gap_end = inf, before.get("gap_end", -inf)
        clock.listened_until = max(before.get("until", -inf), heard or -inf)
        self._client_id = before.get("client_id", store.fact("client_id"))
        self._is_lossy = before.get("is_lossy", False)
        """The gateway publishes at QoS 0."""
        self._messages, self._seconds = before.get("rate", (0, 0.0))
        gaps = self.journal.select(
            "WHERE kind = 'gap' AND changes.ended > ?", time() - _NOTICE_SECONDS
        )
        self._latest = {event.id: event for event in gaps}

    def hear(self, messages: list[Message]) -> None:
        """Take note of messages that held readings."""
        if packets := [message.packet for message in messages if not message.is_old]:
            self._messages += len(packets)
            if self._is_lossy == all(packets):
                self._is_lossy, self._saved_at = not self._is_lossy, -inf

    def tend(self) -> bool:
        """Call it when all that has come is stored. True if an outage has just ended."""
        link, clock, now, start = self.link, self.clock, time(), self.clock.listened_until
        if not (link.is_live and clock.read()):
            clock.listening_since = inf
            return False
        is_new = link.connection != self._connection
        if has_ended := is_new or clock.listening_since == inf:
            end = max(start, link.connected_at) if is_new else now
            if start > -inf:
                with self.db:
                    self.db.execute(_SPREAD_UNDATED, (start, end, self._row))
                if is_new:
                    self._report_gap(start, end)
            self._client_id, self._began, self._saved_at = link.session.client_id, start, -inf
            self._connection, self._new_sessions = link.connection, link.new_sessions
            clock.listening_since = self.now()
        else:
            self._seconds += now - start
        if lost := link.inbox.overflowed - self._overflowed:
            began = self._began if now - clock.listening_since < _SAVE_SECONDS else start
            text = (
                f"the broker's queue overflowed, and about {lost:,} messages were lost. "
                "For Mosquitto, raise max_queued_messages"
            )
            self._report(Event("gap", "overflow", "", max(began, 0), now, lost, text))
            self._overflowed += lost
        clock.listened_until, self._row = now, self.store.last_row()
        if now > self._saved_at + _SAVE_SECONDS:
            self.save()
        return has_ended

    def save(self) -> None:
        if self._connection:
            session = {
                "client_id": self._client_id,
                "until": self.clock.listened_until,
                "gap_end": self.clock.gap_end,
                "rate": (self._messages, self._seconds),
                "is_lossy": self._is_lossy,
            }
            self.store.remember(session=session)
            self._saved_at = time()

    def problems(self) -> Iterator[Problem]:
        lasts = min(max(_PROBLEM_ROUNDS * self.clock.interval, _SHORTEST_PROBLEM), _LONGEST_PROBLEM)
        for cause, event in self._latest.items():
            if (age := time() - (event.ended or 0)) < _NOTICE_SECONDS:
                is_problem = cause in ("session", "overflow") and age < lasts
                yield Problem(event.text, cause * is_problem, blinds=False)

    def _report_gap(self, start: float, end: float) -> None:
        link = self.link
        missed = round(self._messages * (end - start) / self._seconds) if self._seconds else None
        count = f", about {missed:,} messages" if missed and missed > 1 else ""
        span = f"any readings in the {duration(end - start)} from {when(start)} are missing{count}"
        is_fresh = link.new_sessions != self._new_sessions
        if is_fresh and link.session.client_id != self._client_id:
            cause, text = "client_id", f"{span}: the client id, and so the session, is new"
        elif is_fresh and self.layout.qos:
            cause = "session"
            text = f"the broker lost our session, so {span}. For Mosquitto, set persistence true"
        elif self._is_lossy and 2 * link.queued_at_qos_0 <= (missed or 0):
            cause, text = (
                "qos",
                f"{span}: the gateway publishes at QoS 0. {self.gateway.qos_advice}",
            )
        else:
            return
        self._report(Event("gap", cause, "", start, end, missed, text))

    def _report(self, gap: Event) -> None:
        self.journal.record(gap)
        self._latest[gap.id], self.clock.gap_end = gap, self.now()
