"""The service's one working thread: receive, store, acknowledge, poll, publish."""

import sqlite3
import threading
import time
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.sensing.center.center import FusionCenter
from motewise.service.broker.dialing import Session
from motewise.service.broker.held import Held
from motewise.service.broker.link import Message
from motewise.service.broker.outbox import Outgoing
from motewise.service.events import Journal
from motewise.service.gateways.applying import Applier
from motewise.service.gateways.discovery import Discovery
from motewise.service.gateways.messages import EMULATED, Gateway, UnusableError
from motewise.service.gateways.topics import subscription, topic_for
from motewise.service.gateways.zigbee2mqtt import Bridge
from motewise.service.health.findings import Health, Problem
from motewise.service.health.outages import Outages
from motewise.service.health.presence import Presence
from motewise.service.health.reception import Reception
from motewise.service.health.watch import examine, present_health
from motewise.service.network import Stated, build_network
from motewise.service.outputs.home_assistant import BIRTH_TOPIC
from motewise.service.outputs.outputs import Outputs
from motewise.service.rounds.clock import Clock, EmulatedClock, Round
from motewise.service.rounds.intake import Arrival
from motewise.service.rounds.reports import Report
from motewise.service.rounds.rounds import Rounds
from motewise.service.running import in_background
from motewise.service.settings import ServeSettings
from motewise.service.store.store import Store

_PATIENCE, _RETRY_SECONDS, _WATCH_SECONDS = 0.02, 0.5, 0.2
_VIEW_SECONDS, _STALEST_VIEW, _VIEW_SHARE = 0.2, 2.0, 0.05
"""On a large network, showing must not crowd out receiving: it gets such a share of the time."""

_STALEST_ALERT, _ALERT_SHARE = 0.3, 0.3
_BATCH = 1000


class View(NamedTuple):
    """A copy of the loop's state that other threads may read."""

    report: Report | None = None
    center: FusionCenter | None = None
    trend: tuple[tuple[float, Floats], ...] = ()


class Loop:
    """Joins a link to the rounds. No message is acknowledged before it is in the store."""

    def __init__(
        self,
        stated: Stated,
        store: Store,
        clock: Clock,
        settings: ServeSettings,
        requests: list[dict[str, Any]],
    ) -> None:
        self.store, self.clock, self.settings, self._stated = store, clock, settings, stated
        self._emulator = clock if isinstance(clock, EmulatedClock) else None
        gateway = settings.gateway
        self.discovery = Discovery(gateway, store.fact("found") or {}, stated.is_open)
        has_bridge = gateway.is_zigbee and not settings.emulated
        self.bridge = Bridge(gateway.application, self.discovery) if has_bridge else None
        topics = [subscription(gateway, gateway.reading_topic)]
        topics += [settings.clock_topic] * settings.emulated
        topics += [BIRTH_TOPIC] * settings.home_assistant
        session = Session(tuple(topics), listings=self.bridge.listings if self.bridge else ())
        self.presence, self.journal = Presence(settings, store, session), Journal(store)
        self.link = self.presence.link
        self.outages = Outages(self.link, store, self.journal, clock, settings)
        self.reception = Reception(settings, store.last_row() > 0)
        self.applier = None
        if self.bridge and requests:
            self.applier = Applier(requests, self.bridge, self.link, store, self.journal)
        self._outputs = Outputs(self.presence, self.journal, store, settings)
        self.view, self.findings = View(), Health([Problem("starting", "starting")], [])
        self.store_problem: str | None = None
        self.network_problem: str | None = None
        self.polls = self.closed_rounds = self._sessions = 0
        self._held = Held()
        self._unrecorded = 0
        """Messages since the last that held a reading."""
        self._retry_at = self._viewed_at = self._view_seconds = self._watched_at = 0.0
        self.stepped_at, self._changed = time.monotonic(), True
        self._retired: Rounds | None = None
        self._build(None)

    def run(self, stop: threading.Event) -> None:
        reason, is_over = "the service has failed", threading.Event()
        keeper = in_background(lambda: self._keep_alive(is_over))
        try:
            while not stop.is_set():
                listening_at = time.monotonic()
                for message in self._held.add(self.link.receive(_PATIENCE)):
                    self.reception.count("dropped", message, self.clock.now())
                self.stepped_at = time.monotonic()
                if self.stepped_at >= self._retry_at:
                    self._try_step(listening_at)
            reason = "the service was stopped"
        finally:
            is_over.set()
            keeper.result()
            self.presence.leave(reason)
            with suppress(sqlite3.Error):
                self.outages.save()

    def close(self) -> None:
        self.rounds.close()
        self.link.close()

    def _keep_alive(self, is_over: threading.Event) -> None:
        """A long step must neither cost the connection nor pass for health."""
        while not is_over.wait(_WATCH_SECONDS):
            if time.monotonic() > self.stepped_at + _RETRY_SECONDS:
                self.link.pump()
            self.presence.beat(present_health(self))

    def _try_step(self, heard_until: float) -> None:
        try:
            self._step(heard_until)
        except sqlite3.Error as error:
            problem = f"cannot write the store ({error}), so nothing is acknowledged or polled"
            if not self.store_problem:
                log.warning(problem)
            self.store_problem, self._retry_at = problem, time.monotonic() + _RETRY_SECONDS
            self.link.expect_backlog()
        else:
            if self.store_problem:
                log.info("the store can be written again")
            self.store_problem = None

    def _step(self, heard_until: float) -> None:
        link = self.link
        if (sessions := link.new_sessions) != self._sessions:
            with self.store.transaction():
                self.store.forget_deliveries()
            self._sessions = sessions
        while self._held.messages:
            self._advance(self.clock.read(self._held.messages[0]))
            self._take(self._leading())
            self.stepped_at = time.monotonic()
            if self.rounds.is_urgent:
                self._refresh()
        if self._held.some_left_at_broker:
            self._held.some_left_at_broker = False
            link.start_again("messages were left at the broker")
        self.presence.settle(heard_until)
        link.look_for_backlog_end()
        if self.outages.tend():
            self.presence.repeat()  # its echo shows whether the queue overflowed
        self._advance(self.clock.read())
        if not (self._retired and any(refits.is_running for refits in self._retired.refits)):
            self._retired = None
            self.rounds.tend()
        # An undated answer that came behind a backlog could not be told from it.
        if link.problem is None and not link.in_backlog:
            self._poll()
            if self.presence.may_publish:
                self._outputs.estimates(self.rounds.early_report())
            self._reply()
        self._refresh()
        self._watch()

    def _build(self, before: Rounds | None) -> None:
        """A center's sensors are fixed, so a changed network starts again from the store."""
        found = self.discovery.found
        network = build_network(
            self._stated, found, self.settings, self.store.fact("applied") or ()
        )
        gateway = Gateway(self.settings.gateway, network.ids, network.fields)
        with self.store.transaction():
            self.store.set_facts(found=found)
        if before is None or not network.equals(before.network):
            self.store.enrol(network)
            self.rounds = Rounds(network, self.store, self.clock, self.settings, self.outages.ear)
            self._gateway, self._retired, self._changed = gateway, self._retired or before, True
            if before:
                before.close()
                log.info(f"now serving {len(network.ids):,} devices: {', '.join(network.units)}")
        self._found, self.network_problem = found, None

    def _poll(self) -> None:
        present, current, rounds = self.clock.read(), self.rounds.current, self.rounds
        tick = self._emulator.tick if self._emulator else None
        on_time = present and current and present.time <= current.time <= self.clock.now()
        group = topic_for(self.settings.gateway, self.settings.gateway.poll_topic)
        self.outages.ear.polls_refused = group in self.link.outbox.refusals
        if current and on_time and (tick is None or tick.playing) and (names := rounds.polls()):
            network, timeouts = rounds.network, rounds.polling.timeouts(current.length)
            rows, gateway = [rounds.rows[name] for name in names], self._gateway
            for name, row in zip(names, rows, strict=True):
                fields = list(compress(network.fields, network.measures[:, row]))
                text = gateway.poll_payload(name, fields, time.time() + timeouts[row])
                # The broker's answer to the first stands for all, which need not wait for theirs.
                qos = self.settings.gateway.qos * (name == names[0])
                self.link.publish([Outgoing(gateway.poll_topics[name], text, qos, group=group)])
            self.reception.polled(int(network.on_demand[rows].sum()), self.clock.now())
            self.polls, self._changed = self.polls + len(names), True

    def _is_later(self, other: Round | None) -> bool:
        current = self.rounds.current
        return other is not None and (current is None or other.time > current.time)

    def _advance(self, new: Round | None) -> None:
        if new and self._is_later(new):
            if report := self.rounds.open(new):
                self.closed_rounds += 1
                self._outputs.alerts_and_faults(report)
            self._outputs.estimates(report)
            self._changed = True

    def _leading(self) -> list[Message]:
        """The held messages that arrived in the open round."""
        batch: list[Message] = []
        for message in self._held.messages:
            is_tick = self._emulator and message.topic == self._emulator.topic
            if batch and (is_tick or len(batch) == _BATCH):
                break
            if batch and self._is_later(self.clock.read(message)):
                break
            batch.append(message)
        return batch

    def _take(self, batch: list[Message]) -> None:
        messages = self._from_devices(batch)
        arrivals, skipped, bridge = [], [], self.bridge
        for message in messages:
            try:
                payload = self._gateway.decode(message.topic, message.payload)
                if payload.emulated and not self._emulator:
                    raise UnusableError("emulated")
                repeats = (bridge.caches, bridge.is_replay(message, payload)) if bridge else ()
                arrivals.append(Arrival(message, payload, *repeats))
            except UnusableError as reason:
                if (outcome := str(reason)) == "unknown_device" and self._stated.is_open:
                    outcome = "emulated" if EMULATED in message.payload else "ignored"
                skipped.append((outcome, message))
        deliveries, now = self._unrecorded + len(batch), self.clock.now()
        self.rounds.intake.listened_until = self.outages.listened_until
        readings = self.rounds.take(arrivals, deliveries) if arrivals else []
        self._unrecorded = 0 if arrivals else deliveries
        self.link.acknowledge(batch)
        self._held.release(len(batch))
        for outcome, message in skipped:
            self.reception.count(outcome, message, now)
        for reading, arrival in zip(readings, arrivals, strict=True):
            self.reception.count(reading.status, arrival.message, now)
        self.outages.hear([arrival.message for arrival in arrivals])
        self._changed |= bool(arrivals)

    def _from_devices(self, batch: list[Message]) -> list[Message]:
        """Deal with the messages that are about the service or the network, and return the rest."""
        rest = []
        for message in batch:
            if message.topic in self.presence.topics:
                self.presence.hear(message)
            elif self._outputs.home and message.topic == BIRTH_TOPIC:
                self._outputs.home.forget()
            elif not (self._emulator and message.topic == self._emulator.topic):
                rest.append(message)
        if self.bridge:
            self.bridge.hear(rest)
        self.discovery.hear(rest)
        if (self.applier and self.applier.hear(rest)) or self.discovery.found is not self._found:
            try:
                self._build(self.rounds)
            except InputError as error:
                self._found = self.discovery.found
                self.network_problem = f"cannot take the devices that were found: {error}"
        return rest

    def _reply(self) -> None:
        """Tell the emulator that all it sent has been dealt with, and which round is open.

        It waits for a refit too, which in real time would be over before the round is.
        """
        emulator, rounds = self._emulator, self.rounds
        if not (emulator and emulator.tick and emulator.owes_reply and self.presence.may_publish):
            return
        if rounds.current and rounds.center and not any(refits.busy for refits in rounds.refits):
            reply = emulator.tick._replace(round=rounds.current).text()
            qos = self.settings.gateway.qos
            self.link.publish([Outgoing(f"{emulator.topic}/reply", reply, qos)])
            emulator.owes_reply = False

    def _refresh(self) -> None:
        rounds, began = self.rounds, time.monotonic()
        if not (rounds.center and self._changed):
            return
        pause = min(max(_VIEW_SECONDS, self._view_seconds / _VIEW_SHARE), _STALEST_VIEW)
        if rounds.is_urgent:
            pause = min(self._view_seconds / _ALERT_SHARE, _STALEST_ALERT)
        if began >= self._viewed_at + pause and (report := rounds.report()):
            self._outputs.alerts_and_faults(report)
            self.view = View(report, rounds.center.copy(), tuple(rounds.trend))
            self._changed, self._viewed_at = False, time.monotonic()
            self._view_seconds = self._viewed_at - began

    def _watch(self) -> None:
        if time.monotonic() >= self._watched_at + _WATCH_SECONDS:
            self._watched_at, self.findings = time.monotonic(), examine(self)
            self._outputs.tend(present_health(self).problems, self.view.report)
            if self.applier and self.link.problem is None:
                self.applier.tend()
