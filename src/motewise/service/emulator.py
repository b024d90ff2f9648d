"""A readings file, played as devices on a broker."""

import heapq
import json
import secrets
import threading
from contextlib import closing
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import iso_time
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.source import Readings, Source
from motewise.plant.built_in import built_in_plant
from motewise.readings.rounds import Rounds
from motewise.readings.times import seconds
from motewise.service.broker.link import Link
from motewise.service.broker.outbox import Outgoing
from motewise.service.network import fields_for
from motewise.service.rounds.clock import Round, Tick
from motewise.service.running import finish, in_background
from motewise.service.settings import EmulateSettings, given
from motewise.streams import generator

_PATIENCE, _REPEAT_SECONDS, _REMIND_SECONDS = 0.02, 0.5, 3.0
_QUIET_ROUNDS = 3


@dataclass
class Emulation:
    """What the devices did.

    >>> Emulation(rounds=10, polls=120, readings=110, lost=10).readings
    110
    """

    rounds: int = 0
    polls: int = 0
    readings: int = 0
    lost: int = 0
    """Polls and readings that never arrived."""


def emulate(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    read: ReadOptions | None = None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Emulation:
    """Play readings as devices that answer polls, until they run out, `stop`, SIGINT or SIGTERM.

    Without `readings` it plays the built-in plant, over and over. `sensors` limits it to their ids.
    The other keywords are those of `EmulateSettings`, such as `broker`, `speedup` and `loss`.

    >>> import threading, motewise
    >>> (stop := threading.Event()).set()  # another thread would set it later
    >>> motewise.emulate(speedup=3600, loss=0.1, stop=stop)
    Emulation(rounds=0, polls=0, readings=0, lost=0)
    """
    if readings is None:
        if sensors is not None:
            raise InputError("there is nothing to play for these sensors; give their readings")
        readings, settings = built_in_plant().readings, {"loop": True} | settings
    chosen, stop = EmulateSettings.parse(given(settings, read)), stop or threading.Event()
    emulator = _Emulator(read_rounds(sensors, readings, read)[1], chosen, stop)
    if not stop.is_set():
        finish(in_background(emulator.run), stop)
    return emulator.done


class _Emulator:
    """Rounds are numbered on past the file's end, where it starts again at a later time."""

    _tick = _beat = ""
    """The open round's announcement, and its name until the service has replied to it."""
    _unheard = False
    """Whether readings have gone out since the last tick."""
    _began = _repeated = 0.0
    _service_at = -inf

    def __init__(
        self, quantities: dict[str, Rounds], settings: EmulateSettings, stop: threading.Event
    ) -> None:
        self._settings, self._is_stopped, self.done = settings, stop.is_set, Emulation()
        self._gateway = gateway = settings.gateway.gateway()
        fields = fields_for(quantities, gateway) or [gateway.usual_field]
        first, *_ = quantities.values()
        if len(quantities) == len(fields) == 1:
            quantities = {fields[0]: first}
        self._values = {f: quantities[f].held().to_numpy(float) for f in fields if f in quantities}
        ids, self._times = list(first.frame.columns), seconds(first.times)
        if (count := len(self._times)) < 2:
            raise InputError(f"there are {count} rounds of readings, and playing takes at least 2")
        step = np.median(np.diff(self._times))
        self._span, self._speedup = np.ptp(self._times) + step, settings.speedup or step
        topics = list(gateway.senders(ids))
        self._topics = topics[: len(ids)]
        self._polled_by = {topic: at for at, topic in enumerate(topics[len(ids) :])}
        self._replies = f"{settings.clock_topic}/reply"
        polls = gateway.subscription(gateway.layout.poll_topic)
        self._link = Link(settings, polls, self._replies)
        self._random = generator(settings.seed, "emulator")
        self._on_the_way: list[tuple[float, str, str]] = []
        self._go_to(int(settings.history_share * count))

    def run(self) -> None:
        log.info(f"playing {len(self._topics):,} devices from {iso_time(self._start)}")
        with closing(self._link):
            while not (
                self._is_stopped() or self.done.rounds == self._settings.rounds or self._ended
            ):
                self._announce()
                if self._service_at > self._start:
                    self._skip_to_service()
                elif not self._is_stopped():
                    self._play()
            self._on_the_way.clear()
            self._announce(playing=False)  # closes the last round
            self._drain()

    def _go_to(self, number: int) -> None:
        laps, rows = np.divmod([number, number + 1], len(self._times))
        self._start, self._end = (self._times[rows] + laps * self._span).round(6).tolist()
        self._number, self._row, self._ended = number, rows[0], laps[0] and not self._settings.loop

    def _skip_to_service(self) -> None:
        """A service's time never goes back, so a restarted emulator joins it where it is."""
        laps, rest = divmod(self._service_at - self._times[0] - 1e-4, self._span)
        row = np.searchsorted(self._times - self._times[0], rest)
        self._go_to(max(self._number + 1, int(laps * len(self._times) + row)))
        reached = f"the service has already reached {iso_time(self._service_at)}"
        if self._ended:
            raise InputError(f"{reached}, past the last reading; give it a new store, or set loop")
        log.info(f"{reached}; going on from there")

    def _play(self) -> None:
        if every := self._settings.report_every:
            for column in range(self._number % every, len(self._topics), every):
                self._measure(column)
        while (left := self._began + (self._end - self._start) / self._speedup - monotonic()) > 0:
            if not self._listen(min(left, _PATIENCE)):
                return
        while self._deliver(self._end) and self._settings.wait and not self._is_stopped():
            self._announce()  # the answers may call for further polls
        self._go_to(self._number + 1)
        self.done.rounds += 1
        if self.done.rounds == _QUIET_ROUNDS and not (self.done.polls or every):
            log.warning(
                "no poll has come; give the service the same gateway and sensors, or if it "
                "only listens, set report_every to 1 here"
            )

    def _announce(self, playing: bool = True) -> None:
        """Send a tick. A service's reply comes after every poll that it has for now."""
        self._drain()
        self._beat, self._unheard = secrets.token_hex(6), False
        self._tick = json.dumps(
            Tick(Round(self._start, self._end - self._start), self._beat, playing)
        )
        self._send(self._settings.clock_topic, self._tick)
        self._began = sent = self._repeated = monotonic()
        while self._settings.wait and self._beat and self._listen():
            self._began = self._repeated
            if monotonic() > sent + _REMIND_SECONDS:
                hint = " (with files, it must be set to `emulated`)" * (self._service_at == -inf)
                log.info(f"waiting for `motewise serve`{hint}")
                sent = inf

    def _drain(self) -> None:
        while (self._link.problem or self._link.outbox) and self._listen():
            pass

    def _listen(self, patience: float = _PATIENCE) -> bool:
        """Answer polls for a moment. False once it is time to stop."""
        link = self._link
        link.receive(patience)
        link.acknowledge(messages := link.inbox.messages.copy())
        for message in messages:
            if message.topic == self._replies and (reply := Tick.parse(message)):
                self._service_at = reply.round.time
                self._beat = "" if reply.beat == self._beat else self._beat
            elif message.topic in self._polled_by and not message.retained:
                self.done.polls += 1
                if self._survives():
                    self._measure(self._polled_by[message.topic])
        # The repeats show that the emulator lives. At QoS 0 they fill no absent service's queue.
        if self._tick and monotonic() > self._repeated + _REPEAT_SECONDS and not link.outbox:
            link.publish([Outgoing(self._settings.clock_topic, self._tick, 0)])
            self._repeated = monotonic()
        self._deliver(min(self._start + (monotonic() - self._began) * self._speedup, self._end))
        return not self._is_stopped()

    def _survives(self) -> bool:
        self.done.lost += (lost := self._random.random() < self._settings.loss)
        return not lost

    def _measure(self, column: int) -> None:
        values = {field: cells[self._row, column] for field, cells in self._values.items()}
        if np.isfinite([*values.values()]).any() and self._survives():
            due = self._start + self._random.exponential(self._settings.delay)
            text = self._gateway.encode(values, self._start)
            heapq.heappush(self._on_the_way, (due, self._topics[column], text))

    def _deliver(self, before: float) -> bool:
        """Send the readings that are due. True if any has gone out since the last tick."""
        while self._on_the_way and self._on_the_way[0][0] < before:
            self._send(*heapq.heappop(self._on_the_way)[1:])
            self.done.readings, self._unheard = self.done.readings + 1, True
        return self._unheard

    def _send(self, topic: str, payload: str) -> None:
        self._link.publish([Outgoing(topic, payload, self._settings.gateway.qos, lasting=True)])
