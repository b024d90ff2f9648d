"""The service's one working thread: receive, store, acknowledge, poll, publish."""

import json
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import compress
from threading import Event as Signal
from time import monotonic, time
from typing import Any

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import EMULATED, Found, Message, Payload, UnusableError
from motewise.service.acts import Act, Acts, set_limits
from motewise.service.alarms import Alarms
from motewise.service.applying import Applier
from motewise.service.broker.queues import Outgoing
from motewise.service.context import Context, Part
from motewise.service.events import Event, Problem
from motewise.service.health.batteries import Batteries
from motewise.service.health.conduct import Conduct
from motewise.service.health.outages import Outages
from motewise.service.health.presence import Presence
from motewise.service.health.watch import Watch
from motewise.service.network import ServedNetwork, Stated
from motewise.service.predictors import decode_report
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
    _unrecorded = 0
    """Messages since the last that held a reading."""
    _retry_at = _viewed_at = _view_seconds = _watched_at = _forget_at = 0.0
    _retired: LiveRounds | None = None
    """The rounds of the network before, whose fit must end before another starts."""

    def __init__(self, context: Context, stated: Stated, applier: Applier | None) -> None:
        super().__init__(context)
        self._stated, self.applier, found = stated, applier, self.store.fact("found") or {}
        self.gateway.found = {name: Found(*facts) for name, facts in found.items()}
        self._batteries, self._conduct = Batteries(context), Conduct(context)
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
        """The problems that are found outside the loop, by any name."""
        self._build(None, stated._replace(predictors=applier.predictors if applier else None))

    @property
    def alarms(self) -> Alarms:
        return self.rounds.alarms

    def run(self, stop: Signal) -> None:
        reason, is_over, watch = "the service has failed", Signal(), self.watch
        keeper = in_background(lambda: self._keep_alive(is_over))
        try:
            while not stop.is_set():
                listening_at = monotonic()
                self.link.receive(_PATIENCE)
                while dropped := self.link.inbox.dropped:
                    self.reception.count("dropped", dropped.pop(), self.clock.now())
                watch.stepped_at = monotonic()
                if watch.stepped_at >= self._retry_at:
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
            with self.store.db as db:
                db.execute("DELETE FROM deliveries")  # a new session's packet ids are new too
            self._sessions = sessions
        while waiting := link.inbox.messages[:_BATCH]:
            # A service that is a whole round behind catches up first, and skips the model's turn.
            first = clock.read(waiting[0])
            if clock.topic or first == clock.read() or not self.rounds.current:
                self._advance(first)
            for at, message in enumerate(waiting):  # a batch has one round and one network
                is_news = message.topic in (clock.topic, *self.gateway.listings)
                if at and (is_news or clock.read(message) != first):
                    del waiting[at:]
                    break
            self._take(waiting)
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
        rounds, retired = self.rounds, self._retired
        if not (retired and any(fits.job and not fits.job.done() for fits in retired.refits)):
            self._retired = None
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
                    link.publish([Outgoing(f"{clock.topic}/reply", reply, self.gateway.layout.qos)])
        if monotonic() >= self._watched_at + _WATCH_SECONDS:
            self._watched_at = monotonic()
            self._watch()
            self._examine()
        self._refresh()
        if (age := self.settings.retention) and monotonic() >= self._forget_at:
            has_more = self.store.forget(clock.now() - age)
            self._forget_at = monotonic() + (_WATCH_SECONDS if has_more else _FORGET_SECONDS)
            self.journal.refresh()

    def _watch(self) -> None:
        before = self.journal.ongoing
        self.rounds.watch()
        self._changed |= self.journal.ongoing is not before

    def _build(self, before: LiveRounds | None, stated: Stated) -> None:
        """A center's sensors are fixed, so a changed network starts again from the store."""
        store, gateway = self.store, self.gateway
        # A device that was registered again is found under both names, and the later one holds.
        named = {device.identity or name: name for name, device in gateway.found.items()}
        gateway.found = {name: gateway.found[name] for name in named.values()}
        aliases = store.follow_renames(gateway.found)
        stated = stated._replace(set_limits=set_limits(store.db))
        network = ServedNetwork(
            stated, gateway, self.settings, store.fact("applied") or (), aliases
        )
        store.enrol(network)
        if not (before and network.equals(before.network)):
            self.rounds = LiveRounds(self.context, network)
            self._retired, self._changed = self._retired or before, True
            self._conduct.serve(network)
            if before:
                before.close()
                log.info(f"now serving {len(network.ids):,} devices: {', '.join(network.units)}")
        if self.applier:
            self.applier.serve(self.context, self.rounds.network)
        self._stated, self._found, self._clash = stated, gateway.found, list[Problem]()

    def _poll(self, current: Round) -> None:
        rounds, clock, gateway = self.rounds, self.clock, self.gateway
        group = gateway.topic(gateway.layout.poll_topic)
        rounds.polling.are_refused = group in self.link.outbox.refusals
        on_time = (
            clock.is_running and current.time <= clock.now() and not self._is_later(clock.read())
        )
        if on_time and (names := rounds.polls()):
            network, timeouts = rounds.network, rounds.polling.timeouts(current.length)
            rows = [network.rows[name] for name in names]
            # The broker's answer to the first stands for all, which need not wait for theirs.
            qos = gateway.layout.qos
            for row in rows:
                fields = compress(network.fields, network.measures[:, row])
                poll = gateway.poll(network.ids[row], fields, time() + timeouts[row])
                self.link.publish([Outgoing(*poll, qos * (row == rows[0]), group=group)])
            self.reception.polled(network.on_demand[rows].sum())
            self.polls, self._changed = self.polls + len(names), True

    def _is_later(self, other: Round | None) -> bool:
        return bool(other and not ((current := self.rounds.current) and other.time <= current.time))

    def _advance(self, new: Round | None) -> None:
        if new and self._is_later(new):
            if report := self.rounds.open(new):
                self.closed_rounds += 1
                self._follow(report)
            self._send(report)
            self._changed = True

    def _take(self, batch: list[Message]) -> None:
        gateway, messages, is_open = self.gateway, [], self._stated.is_open
        for message in batch:
            if message.topic in self._presence.topics:
                self._presence.hear(message)
            elif message.topic in self._presence.act_topics:
                self._hear_act(message)
            elif message.topic == BIRTH_TOPIC and self.settings.home_assistant:
                self._home.forget()
            elif message.topic != self.clock.topic:
                messages.append(message)
        before = self.rounds.network
        gateway.hear(messages, is_open)
        took_rule = self.applier and self.applier.hear(messages)
        if took_rule or gateway.found is not self._found:
            try:
                self._build(self.rounds, self._stated)
            except InputError as error:
                text = f"cannot take the devices that were found: {error}"
                self._found, self._clash = gateway.found, [Problem(text, "network", blinds=False)]
        network, strays = self.rounds.network, self.reception.strays
        if network is not before:
            messages[:0], strays = strays, []
        arrivals, skipped, new = [], [], []
        for message in messages:
            try:
                if not (sensor := network.senders.get(message.topic)):
                    if sensor == "" or gateway.ignores(message.topic):
                        raise UnusableError("ignored")
                    with suppress(UnusableError):
                        new += [message] * (
                            not gateway.decode(message.payload, network.fields).emulated
                        )
                    is_emulated = EMULATED in message.payload
                    raise UnusableError(
                        ("emulated" if is_emulated else "ignored") if is_open else "unknown_device"
                    )
                *earlier, last = self._decode(message.payload, sensor)
                if last.emulated and not self.clock.topic:
                    raise UnusableError("emulated")
                arrivals += [Reading(sensor, message, payload, True) for payload in earlier]
                arrivals.append(Reading(sensor, message, last))
            except UnusableError as reason:
                skipped.append((str(reason), message))
        deliveries, now = self._unrecorded + len(batch), self.clock.now()
        readings = self.rounds.take(arrivals, deliveries) if arrivals else []
        statuses = [reading.status.replace("replayed", "cached") for reading in readings]
        self._unrecorded, messages = 0 if arrivals else deliveries, [a.message for a in arrivals]
        self.link.acknowledge(batch)
        for outcome, message in (*skipped, *zip(statuses, messages, strict=True)):
            self.reception.count(outcome, message, now)
        self._outages.hear(messages)
        self.reception.strays = (strays + new)[-_MOST_STRAYS:]
        for reading in readings:
            self._conduct.hear(reading)
        self._batteries.hear(arrivals, network)
        self._changed |= bool(arrivals)

    def _decode(self, payload: bytes, sensor: str) -> list[Payload]:
        """A predictor's report says more than what a decoder may have made of it."""
        network = self.rounds.network
        if network.predicted[network.rows[sensor]]:
            with suppress(UnusableError):
                return [decode_report(payload, self.gateway, [*network.units], network.predictors)]
        return self.gateway.decode_all(payload, network.fields)

    def _refresh(self) -> None:
        rounds, began = self.rounds, monotonic()
        pause = min(max(_VIEW_SECONDS, self._view_seconds / _VIEW_SHARE), _STALEST_VIEW)
        if self._changed and began >= self._viewed_at + pause and (report := rounds.report()):
            self._follow(report)
            self.report, self._changed, self._viewed_at = report, False, monotonic()
            self._view_seconds = self._viewed_at - began

    def _examine(self) -> None:
        """Find the service's own problems, and keep them as events."""
        if (doubted := self._conduct.judge()) is not None:
            self.rounds.doubted = doubted
        found = [
            *self.watch.examine(self.rounds, self.report),
            *self._clash,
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
        now = report.time if self.clock.topic else time()
        self.journal.follow(MODELLED, report.events(now), now)
        self._catch_up(report)

    def _catch_up(self, report: Report | None = None) -> None:
        for sink in self.sinks:
            sink.catch_up(report or self.report)

    def _send(self, report: Report | None) -> None:
        for sink in self.sinks:
            if report and sink.is_open():
                sink.estimates(report)
