"""A readings file, played as devices on a broker."""

import heapq
import secrets
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.parsing.rounds import ticks
from motewise.files.readings import held, read_network
from motewise.files.source import Readings, Source
from motewise.plant.built_in import built_in_plant
from motewise.service.broker.dialing import Session
from motewise.service.broker.link import Link
from motewise.service.broker.outbox import Outgoing
from motewise.service.gateways.messages import Gateway, iso_time
from motewise.service.gateways.topics import subscription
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
    broker: str | None = None,
    gateway: str | Mapping[str, Any] | None = None,
    rounds: int | None = None,
    speedup: float | None = None,
    loss: float | None = None,
    read: ReadOptions | None = None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Emulation:
    """Play readings as devices that answer polls, until they run out, `stop`, SIGINT or SIGTERM.

    Without `readings` it plays the built-in plant, over and over. `sensors` limits it to their ids.
    The other keywords are those of `EmulateSettings`.

    >>> import threading, motewise
    >>> (stop := threading.Event()).set()  # another thread would set it later
    >>> motewise.emulate(speedup=3600, loss=0.1, stop=stop)
    Emulation(rounds=0, polls=0, readings=0, lost=0)
    """
    named = {
        "broker": broker,
        "gateway": gateway,
        "rounds": rounds,
        "speedup": speedup,
        "loss": loss,
    }
    settings = given(named, settings, read)
    if readings is None:
        if sensors is not None:
            raise InputError("there is nothing to play for these sensors; give their readings")
        readings, settings = built_in_plant().readings, {"loop": True} | settings
    chosen, frames = EmulateSettings.parse(settings), read_network(sensors, readings, read)[1]
    fields = fields_for(list(frames), chosen.gateway) or (chosen.gateway.usual_field,)
    if len(frames) > 1 or len(fields) > 1:
        frames = {field: frames[field] for field in fields if field in frames}
    else:
        frames = dict(zip(fields, frames.values(), strict=True))
    if (count := len(next(iter(frames.values())))) < 2:
        raise InputError(f"there are {count} rounds of readings, and playing takes at least 2")
    stop = stop or threading.Event()
    emulator = _Emulator(frames, chosen, stop)
    if not stop.is_set():
        finish(in_background(emulator.run), stop)
    return emulator.done


class _Emulator:
    """Rounds are numbered on past the file's end, where it starts again at a later time."""

    def __init__(
        self, frames: dict[str, pd.DataFrame], settings: EmulateSettings, stop: threading.Event
    ) -> None:
        self.done, readings = Emulation(), next(iter(frames.values()))
        self._settings, self._stop, self._ids = settings, stop, list(readings.columns)
        self._values = np.dstack([held(frame).to_numpy(float) for frame in frames.values()])
        self._times = ticks(pd.DatetimeIndex(readings.index)) / 1e6
        step = float(np.median(np.diff(self._times)))
        self._span = self._times[-1] - self._times[0] + step
        self._speedup = settings.speedup or step
        self._gateway = Gateway(settings.gateway, self._ids, list(frames))
        self._polled_by = {self._gateway.poll_topics[name]: at for at, name in enumerate(self._ids)}
        self._replies = f"{settings.clock_topic}/reply"
        polls = subscription(settings.gateway, settings.gateway.poll_topic)
        self._link = Link(settings, Session((polls, self._replies)))
        self._random = generator(settings.seed, "emulator")
        self._number = int(settings.history_share * len(readings))
        self._on_the_way: list[tuple[float, str, str]] = []
        self._began, self._beat, self._repeat, self._repeated = 0.0, "", "", 0.0
        self._unheard = False
        """Whether readings have gone out since the last tick."""
        self._service_at = -np.inf

    def run(self) -> None:
        settings = self._settings
        first = iso_time(self._time(self._number))
        log.info(f"playing {len(self._ids):,} devices from {first}")
        with closing(self._link):
            while not (self._stop.is_set() or self.done.rounds == settings.rounds or self._ended):
                self._tick()
                if self._service_at > self._time(self._number):
                    self._skip_to_service()
                elif not self._stop.is_set():
                    self._play()
            self._on_the_way.clear()
            self._tick(playing=False)  # closes the last round
            self._drain()

    @property
    def _ended(self) -> bool:
        return self._number >= len(self._times) and not self._settings.loop

    def _time(self, number: int) -> float:
        laps, row = divmod(number, len(self._times))
        return round(float(self._times[row] + laps * self._span), 6)

    def _skip_to_service(self) -> None:
        """A service's time never goes back, so a restarted emulator joins it where it is."""
        laps, rest = divmod(self._service_at - self._times[0] - 1e-4, self._span)
        row = np.searchsorted(self._times - self._times[0], rest)
        self._number = max(self._number + 1, int(laps * len(self._times) + row))
        reached = f"the service has already reached {iso_time(self._service_at)}"
        if self._ended:
            raise InputError(f"{reached}, past the last reading; give it a new store, or set loop")
        log.info(f"{reached}; going on from there")

    def _play(self) -> None:
        start, end = self._time(self._number), self._time(self._number + 1)
        if every := self._settings.report_every:
            for column in range(self._number % every, len(self._ids), every):
                self._measure(column)
        while (left := self._began + (end - start) / self._speedup - time.monotonic()) > 0:
            if not self._listen(min(left, _PATIENCE)):
                return
        self._deliver(end)
        while self._settings.wait and self._unheard and not self._stop.is_set():
            self._tick()  # the answers may call for further polls
            self._deliver(end)
        self._number, self.done.rounds = self._number + 1, self.done.rounds + 1
        if self.done.rounds == _QUIET_ROUNDS and not (self.done.polls or every):
            log.warning(
                "no poll has come; give the service the same gateway and sensors, or if it "
                "only listens, set report_every to 1 here"
            )

    def _tick(self, playing: bool = True) -> None:
        """Announce the round. A service's reply comes after every poll that it has for now."""
        settings, start = self._settings, self._time(self._number)
        self._drain()
        self._beat, self._unheard = secrets.token_hex(6), False
        text = Tick(Round(start, self._time(self._number + 1) - start), self._beat, playing).text()
        self._send(settings.clock_topic, text)
        self._began = sent = self._repeated = time.monotonic()
        self._repeat = text
        while settings.wait and self._beat and self._listen(_PATIENCE):
            self._began, now = self._repeated, time.monotonic()
            if now > sent + _REMIND_SECONDS:
                hint = (
                    " (with files, it must be set to `emulated`)"
                    if self._service_at == -np.inf
                    else ""
                )
                log.info(f"waiting for `motewise serve`{hint}")
                sent = np.inf

    def _drain(self) -> None:
        while (self._link.problem or len(self._link.outbox)) and self._listen(_PATIENCE):
            pass

    def _listen(self, patience: float) -> bool:
        """Answer polls for a moment. False once it is time to stop."""
        for message in self._link.receive(patience):
            if message.topic == self._replies and (reply := Tick.parse(message)):
                self._service_at = reply.round.time
                self._beat = "" if reply.beat == self._beat else self._beat
            elif message.topic in self._polled_by and not message.retained:
                self.done.polls += 1
                if self._survives():
                    self._measure(self._polled_by[message.topic])
        # The repeats show that the emulator lives. At QoS 0 they fill no absent service's queue.
        is_due = self._repeat and time.monotonic() > self._repeated + _REPEAT_SECONDS
        if is_due and not len(self._link.outbox):
            self._link.publish([Outgoing(self._settings.clock_topic, self._repeat, 0)])
            self._repeated = time.monotonic()
        now = self._time(self._number) + (time.monotonic() - self._began) * self._speedup
        self._deliver(min(now, self._time(self._number + 1)))
        return not self._stop.is_set()

    def _survives(self) -> bool:
        lost = self._random.random() < self._settings.loss
        self.done.lost += lost
        return not lost

    def _measure(self, column: int) -> None:
        values = self._values[self._number % len(self._times), column]
        now = self._time(self._number)
        if np.isfinite(values).any() and self._survives():
            due = now + self._random.exponential(self._settings.delay)
            topic = self._gateway.reading_topics[self._ids[column]]
            heapq.heappush(
                self._on_the_way, (due, topic, self._gateway.encode(values.tolist(), now))
            )

    def _deliver(self, before: float) -> None:
        while self._on_the_way and self._on_the_way[0][0] < before:
            _, topic, payload = heapq.heappop(self._on_the_way)
            self._send(topic, payload)
            self.done.readings, self._unheard = self.done.readings + 1, True

    def _send(self, topic: str, payload: str) -> None:
        self._link.publish([Outgoing(topic, payload, self._settings.gateway.qos, lasting=True)])
