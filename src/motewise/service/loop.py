"""The service's one working thread: receive, store, acknowledge, poll, publish."""

import json
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import compress, takewhile
from threading import Event as Signal
from time import monotonic, time
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log, notes_once
from motewise.files.gateways.gateway import EMULATED, Found, Message, UnusableError
from motewise.service.acts import Act, Acts, set_limits
from motewise.service.alarms import Alarms
from motewise.service.applying import Applier
from motewise.service.broker.outbox import Outgoing
from motewise.service.context import Context, Part
from motewise.service.events import Event, Problem
from motewise.service.health.batteries import Batteries
from motewise.service.health.outages import Outages
from motewise.service.health.presence import Presence
from motewise.service.health.watch import Watch
from motewise.service.network import ServedNetwork, Stated
from motewise.service.rounds.clock import Round
from motewise.service.rounds.reports import MODELLED, Report
from motewise.service.rounds.rounds import LiveRounds
from motewise.service.running import in_background
from motewise.service.sinks.home_assistant import BIRTH_TOPIC, HomeAssistant
from motewise.service.sinks.log import Log
from motewise.service.sinks.sink import Sink
from motewise.service.sinks.topics import Topics
from motewise.service.store import Reading

_PATIENCE, _RETRY_SECONDS, _WATCH_SECONDS, _BATCH = 0.02, 0.5, 0.2, 1000
_VIEW_SECONDS, _STALEST_VIEW, _VIEW_SHARE = 0.2, 2.0, 0.05
"""On a large network, showing must not crowd out receiving: it gets such a share of the time."""

_FORGET_SECONDS, _MOST_STRAYS = 60.0, 1000

_UNRECORDED = ("", "starting", "session", "overflow")
"""The causes of notices, of problems that are no news, and of those that are kept as gaps."""


class Loop(Part):
    """Joins a link to the rounds. No message is acknowledged before it is in the store."""

    report: Report | None = None
    """The latest, which other threads may read."""
    polls = closed_rounds = _sessions = 0
    _retry_at = _viewed_at = _view_seconds = _watched_at = _forget_at = 0.0
    _viewed_events: object = None

    def __init__(self, context: Context, stated: Stated, applier: Applier | None) -> None:
        super().__init__(context)
        self.applier, found = applier, self.store.fact("found") or {}
        self.gateway.found = {name: Found(*facts) for name, facts in found.items()}
        self._batteries, self._notes = Batteries(context), dict[str, Any]()
        self._submitted = deque[tuple[Callable[[], Any], Future[Any]]]()
        birth = BIRTH_TOPIC * self.settings.home_assistant
        topics = self.gateway.subscription(), self.clock.topic, birth
        self._presence = presence = Presence(context, [*filter(None, topics)])
        self._outages, self.watch = Outages(context), Watch(presence)
        self.reception = self.watch.reception
        self.sinks: list[Sink] = [Log(context), Topics(presence)]
        if self.settings.home_assistant:
            self._home = HomeAssistant(presence)
            self.sinks.append(self._home)
        self._acts, self.outside = Acts(presence, self.restate), dict[str, Problem]()
        """The problems that are not found anew at each look, by any name."""
        self._build(None, stated._replace(schedule=applier.schedule if applier else None))

    @property
    def alarms(self) -> Alarms:
        return self.rounds.alarms

    def run(self, stop: Signal) -> None:
        reason, is_over = "the service has failed", Signal()
        keeper = in_background(lambda: self._keep_alive(is_over))
        try:
            while not stop.is_set():
                listening_at = monotonic()
                self.link.receive(_PATIENCE)
                while dropped := self.link.inbox.dropped:
                    self.reception.count("dropped", dropped.pop())
                self.watch.stepped_at = monotonic()
                if monotonic() >= self._retry_at:
                    self._try_step(listening_at)
            reason = "the service was stopped"
        finally:
            is_over.set()
            keeper.result()
            self._presence.leave(reason)
            with suppress(sqlite3.Error):
                self._outages.save()
                self._catch_up()
            self.rounds.close()
            self.link.close()

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Have the working thread, which alone may use the store, do something. Any thread may."""
        self._submitted.append((work, future := Future[Any]()))
        return future

    def act(self, act: Act) -> Future[str]:
        """Have an operator's act carried out. Any thread may."""
        return self.submit(lambda: self._acts.do(act, self.rounds.network))

    def _hear_act(self, message: Message) -> None:
        """An act waits for the readings that came before it."""
        self.submit(lambda: self._acts.hear(message, self.rounds.network))

    def restate(self, **changes: Any) -> None:
        """Change parts of what the user `Stated`, such as the limits, on the working thread.

        After an `InputError` all stays as it was.
        """
        self._build(self.rounds, self._stated._replace(**changes))

    def _keep_alive(self, is_over: Signal) -> None:
        """A long step must neither cost the connection nor pass for health."""
        while not is_over.wait(_WATCH_SECONDS):
            if monotonic() > self.watch.stepped_at + _RETRY_SECONDS:
                self.link.pump()
            self._presence.beat(self.watch.health())

    def _try_step(self, heard_until: float) -> None:
        problem = ""
        try:
            self._step(heard_until)
        except sqlite3.Error as error:
            problem = f"cannot write the store ({error}), so nothing is acknowledged or polled"
            self._retry_at = monotonic() + _RETRY_SECONDS
            self.link.expect_backlog()
        if bool(problem) != bool(self.watch.store_problem):
            log.warning(problem or "the store can be written again")
        self.watch.store_problem = problem

    def _step(self, heard_until: float) -> None:
        link, clock, presence = self.link, self.clock, self._presence
        if (sessions := link.new_sessions) != self._sessions:
            with self.db:
                self.db.execute("DELETE FROM deliveries")  # a new session's packet ids are new too
            self._sessions = sessions
        while waiting := link.inbox.messages[:_BATCH]:
            # A service that is a whole round behind catches up first, and skips the model's turn.
            if (first := clock.read(waiting[0])) == clock.read() or not self.rounds.current:
                self._advance(first)
            rest = takewhile(partial(self._goes_with, first), waiting[1:])
            self._take([waiting[0], *rest])
            self.watch.stepped_at = monotonic()
            self.alarms.judge()
            self._catch_up()
        while self._submitted:
            work, future = self._submitted.popleft()
            try:
                future.set_result(work())
            except (InputError, sqlite3.Error) as error:
                future.set_exception(error)
        presence.settle(heard_until)
        link.caught_up()
        if self._outages.tend():
            presence.said = None  # the echo of a new status shows whether the queue overflowed
        self._advance(clock.read())
        rounds = self.rounds
        rounds.tend()
        # An undated answer that came behind a backlog could not be told from it.
        if link.is_live and (current := rounds.current):
            self._poll(current)
            if presence.may_publish:
                self._send(rounds.early_report())
                # An emulator waits for a refit too, which in real time would end within the round.
                is_ready = rounds.center and not any(fits.busy for fits in rounds.refits)
                if is_ready and (tick := clock.unanswered):
                    reply, clock.unanswered = json.dumps(tick._replace(round=current)), None
                    link.publish([Outgoing(f"{clock.topic}/reply", reply, self.layout.qos)])
        if monotonic() >= self._watched_at + _WATCH_SECONDS:
            self._watched_at = monotonic()
            rounds.watch()
            self._examine()
        self._refresh()
        if (age := self.settings.retention) and monotonic() >= self._forget_at:
            has_more = self.store.forget(self.now() - age)
            self._forget_at = monotonic() + (_WATCH_SECONDS if has_more else _FORGET_SECONDS)
            self.journal.refresh()

    def _goes_with(self, first: Round, message: Message) -> bool:
        """A batch has one round and one network."""
        is_news = message.topic in (self.clock.topic, *self.gateway.listings)
        return not is_news and self.clock.read(message) == first

    def _build(self, before: LiveRounds | None, stated: Stated) -> None:
        """A center's sensors are fixed, so a changed network starts again from the store."""
        store, gateway = self.store, self.gateway
        # A device that was registered again is found under both names, and the later one holds.
        named = {device.identity or name: name for name, device in gateway.found.items()}
        gateway.found = {name: gateway.found[name] for name in named.values()}
        aliases = store.follow_renames(gateway.found)
        stated = stated._replace(set_limits=set_limits(self.db))
        with notes_once(self._notes):  # the limits are read again for each device that is found
            network = ServedNetwork(
                stated, gateway, self.settings, store.fact("applied") or (), aliases
            )
        store.enrol(network)
        if not (before and network.equals(before.network)):
            self.rounds = LiveRounds(self.context, network)
            self._changed = True
            if before:
                before.close()
                log.info(f"now serving {len(network.ids):,} devices: {', '.join(network.units)}")
        self._stated, self._found = stated, gateway.found
        self.outside.pop("network", None)
        if self.applier:
            self.applier.serve(self.context, self.rounds.network)

    def _poll(self, current: Round) -> None:
        rounds, gateway, network = self.rounds, self.gateway, self.rounds.network
        group = gateway.topic(self.layout.poll_topic)
        rounds.polling.are_refused = group in self.link.outbox.refusals
        is_on_time = self.clock.read().time <= current.time <= self.now()
        if self.clock.is_running and is_on_time and (names := rounds.polls()):
            rows = [network.rows[name] for name in names]
            for row in rows:
                fields = compress(network.fields, network.measures[:, row])
                poll = gateway.poll(network.ids[row], fields, time() + rounds.polling.timeouts[row])
                # The broker's answer to the first stands for all, which need not wait for theirs.
                qos = self.layout.qos * (row == rows[0])
                self.link.publish([Outgoing(*poll, qos, group=group)])
            self.reception.polled(network.on_demand[rows].sum())
            self.polls, self._changed = self.polls + len(names), True

    def _advance(self, new: Round) -> None:
        if new.time > self.rounds.current.time:
            if report := self.rounds.open(new):
                self.closed_rounds += 1
                self._follow(report)
            self._send(report)
            self._changed = True

    def _take(self, batch: list[Message]) -> None:
        messages = []
        for message in batch:
            if message.topic in self._presence.topics:
                self._presence.hear(message)
            elif message.topic in self._presence.act_topics:
                self._hear_act(message)
            elif message.topic == BIRTH_TOPIC and self.settings.home_assistant:
                self._home.forget()
            elif message.topic != self.clock.topic:
                messages.append(message)
        before, strays = self.rounds, self.reception.strays.copy()
        self._learn_of_devices(messages)
        if self.rounds is not before:
            messages[:0], strays = strays, []
        arrivals, skipped = [], []
        for message in messages:
            try:
                arrivals += self._decode(message, strays)
            except UnusableError as reason:
                skipped.append((str(reason), message))
        readings = self.rounds.take(arrivals) if arrivals else []
        self.link.acknowledge(batch)
        self.store.deliveries += len(batch)
        self.reception.strays = strays[-_MOST_STRAYS:]
        for outcome in skipped:
            self.reception.count(*outcome)
        for reading in readings:
            self.reception.count(reading.status.replace("replayed", "cached"), reading.message)
            self.rounds.conduct.hear(reading)
        self._outages.hear([reading.message for reading in readings])
        self._batteries.hear(messages, self.rounds.network)
        self._changed |= bool(arrivals)

    def _learn_of_devices(self, messages: list[Message]) -> None:
        self.gateway.hear(messages, self._stated.is_open)
        if self.applier:
            self.applier.hear(messages)
        if self.gateway.found is not self._found:
            try:
                self.restate()
            except InputError as error:
                text = f"cannot take the devices that were found: {error}"
                self.outside["network"] = Problem(text, "network", blinds=False)
                self._found = self.gateway.found

    def _decode(self, message: Message, strays: list[Message]) -> list[Reading]:
        """Raises `UnusableError`. A reading of no known sensor joins the `strays`."""
        sensor = self.rounds.network.senders.get(message.topic)
        if sensor == "" or (not sensor and self.gateway.ignores(message.topic)):
            raise UnusableError("ignored")
        if EMULATED in message.payload and not self.clock.topic:
            raise UnusableError("emulated")
        if sensor:
            return self.rounds.intake.decode(sensor, message)
        with suppress(UnusableError):
            self.gateway.decode(message.payload, self.rounds.network.fields)
            strays.append(message)
        raise UnusableError("ignored" if self._stated.is_open else "unknown_device")

    def _refresh(self) -> None:
        pause = min(max(_VIEW_SECONDS, self._view_seconds / _VIEW_SHARE), _STALEST_VIEW)
        is_news = self._changed or self.journal.ongoing is not self._viewed_events
        began = monotonic()
        if is_news and began >= self._viewed_at + pause and (report := self.rounds.report()):
            self._follow(report)
            self.report, self._changed, self._viewed_events = report, False, self.journal.ongoing
            self._viewed_at = monotonic()
            self._view_seconds = self._viewed_at - began

    def _examine(self) -> None:
        """Find the service's own problems, and keep them as events."""
        found = [
            *self.watch.examine(self.rounds, self.report),
            *self.outside.values(),
            *(problem for sink in self.sinks for problem in sink.problems()),
            *self._outages.problems(),
        ]
        if self.applier:
            if not self.link.problem:
                self.applier.tend()
            found += map(Problem, self.applier.notices())
        self.watch.found, now = found, time()
        events = [
            Event("problem", cause, "", now, None, None, text)
            for text, cause, _ in self.watch.problems()
            if cause not in _UNRECORDED
        ]
        self.journal.follow(["problem"], events, now)
        for event in events:
            # The list of unused limits shrinks as devices are found.
            if event.id == "limits" and (old := self.journal.ongoing[event[:3]]).text != event.text:
                self.journal.record(old._replace(text=event.text))
        self._catch_up()

    def _follow(self, report: Report) -> None:
        """Keep a report's warnings and faults as events, and tell of those that changed."""
        now = report.time if self.clock.topic else self.now()
        self.journal.follow(MODELLED, report.events(now), now)
        self._catch_up(report)

    def _catch_up(self, report: Report | None = None) -> None:
        for sink in self.sinks:
            sink.catch_up(report or self.report)

    def _send(self, report: Report | None) -> None:
        for sink in self.sinks:
            if report and sink.is_open():
                sink.estimates(report)
