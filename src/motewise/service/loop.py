"""The service's one working thread: receive, store, acknowledge, poll, publish."""

import sqlite3
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.progress import log
from motewise.sensing.center.center import FusionCenter
from motewise.service.broker.link import Link, Message
from motewise.service.gateways.messages import Gateway, UnusableError, iso_time
from motewise.service.rounds.clock import Clock, EmulatedClock, Round
from motewise.service.rounds.reports import Report, Totals
from motewise.service.rounds.rounds import Rounds
from motewise.service.store.store import Store

OUTCOMES = {
    "fresh": None,
    "duplicate": None,
    "ignored": None,
    "retained": None,
    "late": "is from a past round, so it is only history; it was slow, or its clock is behind",
    "future": "is dated in the future; check that device's clock",
    "undated": "has no time and waited at the broker; it is stored, but not used",
    "malformed": "is not JSON with a number and a readable time",
    "oversized": "is larger than gateway.largest_payload",
    "null": "has no value; check --field",
    "not_finite": "has a value that is NaN or infinite",
    "unknown_device": "is from no sensor in the table",
    "emulated": "is an emulator's; to take those, add --emulated",
    "dropped": "was lost, as too many came while the store could not be written",
}
"""What can become of a message, with the warning that the first such message gets."""

_PATIENCE, _RETRY_SECONDS, _STALLED_SECONDS = 0.02, 0.5, 120
_VIEW_SECONDS, _STALEST_VIEW = 0.2, 2.0
_MOST_HELD, _MOST_HELD_BYTES, _BATCH = 50_000, 2**26, 1000


@dataclass(frozen=True)
class View:
    """A copy of the loop's state that other threads may read."""

    report: Report | None = None
    center: FusionCenter | None = None
    trend: tuple[tuple[Floats, Bools], ...] = ()
    totals: Totals = field(default_factory=Totals)
    fits: int = 0


class Loop:
    """Joins a link to the rounds. No message is acknowledged before it is in the store."""

    def __init__(
        self, link: Link, gateway: Gateway, store: Store, rounds: Rounds, clock: Clock
    ) -> None:
        self.view = View()
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.link, self._gateway, self._store = link, gateway, store
        self._rounds, self._clock = rounds, clock
        self._emulator = clock if isinstance(clock, EmulatedClock) else None
        self._held: deque[Message] = deque()
        self._held_bytes, self._left_at_broker = 0, False
        self._unrecorded = 0
        """Messages since the last that held a reading."""
        self._store_problem: str | None = None
        self._retry_at = self._view_at = 0.0
        self._stepped_at, self._changed = time.monotonic(), True

    def problems(self) -> list[str]:
        """Why the service is not doing its job; empty if it is."""
        found = [self._store_problem, self.link.problem]
        present, current = self._clock.read(), self._rounds.current
        if time.monotonic() - self._stepped_at > _STALLED_SECONDS:
            found.append("the service has stalled")
        if present is None:
            found.append("waiting for `motewise emulate` to start its clock")
        elif current and self._clock.now() < current.time - current.length:
            found.append(f"the clock is behind the store, which is at {iso_time(current.time)}")
        elif self.view.report is None:
            found.append("fitting the first model")
        return [problem for problem in found if problem]

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._hold(self.link.receive(_PATIENCE))
            self._stepped_at = time.monotonic()
            if self._stepped_at < self._retry_at:
                continue
            try:
                self._step()
            except sqlite3.Error as error:
                problem = f"cannot write the store ({error}), so nothing is acknowledged or polled"
                if not self._store_problem:
                    log.warning(problem)
                self._store_problem, self._retry_at = problem, time.monotonic() + _RETRY_SECONDS
                self.link.expect_backlog()
            else:
                if self._store_problem:
                    log.info("the store can be written again")
                self._store_problem = None

    def _hold(self, messages: list[Message]) -> None:
        for message in messages:
            if len(self._held) < _MOST_HELD and self._held_bytes < _MOST_HELD_BYTES:
                self._held.append(message)
                self._held_bytes += len(message.payload)
            elif message.packet:
                self._left_at_broker = True
            else:
                self._count("dropped", message.topic)

    def _step(self) -> None:
        rounds, link = self._rounds, self.link
        if link.new_session:
            with self._store.transaction():
                self._store.forget_deliveries()
            link.new_session = False
        while self._held:
            self._advance(self._clock.read(self._held[0]))
            self._take(self._leading())
        if self._left_at_broker:
            self._left_at_broker = False
            link.start_again()
        link.look_for_backlog_end()
        self._advance(self._clock.read())
        rounds.tend()
        # An undated answer that came behind a backlog could not be told from it.
        if link.problem is None and not link.in_backlog:
            for name in rounds.polls() if self._may_poll() else ():
                link.publish(self._gateway.poll_topics[name], self._gateway.poll_payload(name))
                self._changed = True
            self._publish(rounds.early_report())
            self._reply()
        self._refresh()

    def _may_poll(self) -> bool:
        present, current = self._clock.read(), self._rounds.current
        tick = self._emulator.tick if self._emulator else None
        on_time = present and current and present.time <= current.time <= self._clock.now()
        return bool(on_time) and (tick is None or tick.playing)

    def _is_later(self, other: Round | None) -> bool:
        current = self._rounds.current
        return other is not None and (current is None or other.time > current.time)

    def _advance(self, new: Round | None) -> None:
        if new and self._is_later(new):
            self._publish(self._rounds.open(new))
            self._changed = True

    def _leading(self) -> list[Message]:
        """The held messages that arrived in the open round."""
        batch: list[Message] = []
        for message in self._held:
            is_tick = self._emulator and message.topic == self._emulator.topic
            if batch and (is_tick or len(batch) == _BATCH):
                break
            if batch and self._is_later(self._clock.read(message)):
                break
            batch.append(message)
        return batch

    def _take(self, batch: list[Message]) -> None:
        arrivals, skipped = [], []
        for message in batch:
            if self._emulator and message.topic == self._emulator.topic:
                continue
            try:
                payload = self._gateway.decode(message.topic, message.payload)
                if payload.emulated and not self._emulator:
                    raise UnusableError("emulated")
                arrivals.append((message, payload))
            except UnusableError as reason:
                skipped.append((str(reason), message.topic))
        deliveries = self._unrecorded + len(batch)
        for reading in self._rounds.take(arrivals, deliveries) if arrivals else ():
            self._count(reading.status, self._gateway.reading_topics[reading.payload.sensor])
        self._unrecorded = 0 if arrivals else deliveries
        self.link.acknowledge(batch)
        for _ in batch:
            self._held_bytes -= len(self._held.popleft().payload)
        for outcome, topic in skipped:
            self._count(outcome, topic)
        self._changed |= bool(arrivals)

    def _count(self, outcome: str, topic: str) -> None:
        self.counts[outcome] += 1
        if self.counts[outcome] == 1 and (warning := OUTCOMES[outcome]):
            log.warning(
                f"a message on {topic[:200]!r} {warning}. More of the kind are only counted."
            )

    def _publish(self, report: Report | None) -> None:
        if report and self.link.problem is None:
            for topic, payload in report.messages(self._gateway):
                self.link.publish(topic, payload, retain=True)

    def _reply(self) -> None:
        """Tell the emulator that all it sent has been dealt with, and which round is open.

        It waits for a refit too, which in real time would be over before the round is.
        """
        emulator, rounds = self._emulator, self._rounds
        if not (emulator and emulator.tick and emulator.owes_reply):
            return
        if rounds.current and rounds.center and not rounds.refits.busy:
            reply = emulator.tick._replace(round=rounds.current)
            self.link.publish(f"{emulator.topic}/reply", reply.text())
            emulator.owes_reply = False

    def _refresh(self) -> None:
        rounds, began = self._rounds, time.monotonic()
        if rounds.center and began >= self._view_at and (self._changed or not self.view.report):
            report, center = rounds.report(), rounds.center.copy()
            trend, fits = tuple(rounds.trend), rounds.refits.count
            self.view = View(report, center, trend, rounds.totals, fits)
            # On a large network, showing must not crowd out receiving.
            self._view_at = began + min(
                max(_VIEW_SECONDS, 20 * (time.monotonic() - began)), _STALEST_VIEW
            )
            self._changed = False
