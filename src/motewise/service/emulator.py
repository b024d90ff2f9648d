"""A readings file, played as devices on a broker."""

import heapq
import secrets
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.parsing.rounds import ticks
from motewise.files.readings import read_readings
from motewise.files.sensors import read_sensors
from motewise.files.source import Source
from motewise.plant.built_in import built_in_plant
from motewise.service.broker.link import Link
from motewise.service.gateways.messages import Gateway, iso_time
from motewise.service.rounds.clock import Round, Tick
from motewise.service.running import finish, in_background
from motewise.service.settings import EmulateSettings
from motewise.streams import generator

_PATIENCE, _REPEAT_SECONDS, _REMIND_SECONDS = 0.02, 0.5, 3.0
_QUIET_ROUNDS = 3


@dataclass
class Emulation:
    """What the devices did."""

    rounds: int = 0
    polls: int = 0
    readings: int = 0
    lost: int = 0
    """Polls and readings that never arrived."""


def emulate(
    sensors: Source | None = None,
    readings: Source | None = None,
    *,
    read: ReadOptions | None = None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Emulation:
    """Play readings as devices that answer polls, until they run out, `stop`, SIGINT or SIGTERM.

    Without `readings` it plays the built-in plant, over and over. `sensors` limits it to their ids.
    `settings` are those of `EmulateSettings`, such as `speedup=3600` or `loss=0.1`.
    """
    chosen = EmulateSettings.parse(settings)
    if readings is None:
        if sensors is not None:
            raise InputError("there is nothing to play for these sensors; give --readings FILE")
        readings, chosen = (
            built_in_plant().readings,
            EmulateSettings.parse({"loop": True} | settings),
        )
    frame = read_readings(readings, None if sensors is None else read_sensors(sensors, read), read)
    if len(frame) < 2:
        raise InputError(f"there are {len(frame)} rounds of readings, and playing takes at least 2")
    stop = stop or threading.Event()
    emulator = _Emulator(frame, chosen, stop)
    finish(in_background(emulator.run), stop)
    return emulator.done


class _Emulator:
    """Rounds are numbered on past the file's end, where it starts again at a later time."""

    def __init__(
        self, readings: pd.DataFrame, settings: EmulateSettings, stop: threading.Event
    ) -> None:
        self.done = Emulation()
        self._settings, self._stop = settings, stop
        self._values, self._ids = readings.to_numpy(float), list(readings.columns)
        self._times = ticks(pd.DatetimeIndex(readings.index)) / 1e6
        step = float(np.median(np.diff(self._times)))
        self._span = self._times[-1] - self._times[0] + step
        self._speedup = settings.speedup or step
        self._gateway = Gateway(settings.gateway, self._ids)
        self._polled_by = {self._gateway.poll_topics[name]: at for at, name in enumerate(self._ids)}
        self._replies = f"{settings.clock_topic}/reply"
        polls = self._gateway.subscription(settings.gateway.poll_topic)
        self._link = Link(settings, [polls, self._replies])
        self._random = generator(settings.seed, "emulator")
        self._number = int(settings.history_share * len(readings))
        self._on_the_way: list[tuple[float, str, str]] = []
        self._began, self._beat = 0.0, ""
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
            raise InputError(f"{reached}, past the last reading; give it a new --store, or --loop")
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
                "no poll has come; give `motewise serve` the same --gateway and sensors, or if it "
                "only listens, add --report-every 1 here"
            )

    def _tick(self, playing: bool = True) -> None:
        """Announce the round. A service's reply comes after every poll that it has for now."""
        settings, start = self._settings, self._time(self._number)
        self._drain()
        self._beat, self._unheard = secrets.token_hex(6), False
        text = Tick(Round(start, self._time(self._number + 1) - start), self._beat, playing).text()
        self._link.publish(settings.clock_topic, text, settings.gateway.qos)
        self._began = sent = repeated = time.monotonic()
        while settings.wait and self._beat and self._listen(_PATIENCE):
            if (now := time.monotonic()) > repeated + _REPEAT_SECONDS:
                # At QoS 0, so that repeats never fill an absent service's queue.
                if not self._link.unconfirmed:
                    self._link.publish(settings.clock_topic, text)
                self._began = repeated = now
            if now > sent + _REMIND_SECONDS:
                hint = " (with files, it needs --emulated)" if self._service_at == -np.inf else ""
                log.info(f"waiting for `motewise serve`{hint}")
                sent = np.inf

    def _drain(self) -> None:
        while (self._link.problem or self._link.unconfirmed) and self._listen(_PATIENCE):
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
        now = self._time(self._number) + (time.monotonic() - self._began) * self._speedup
        self._deliver(min(now, self._time(self._number + 1)))
        return not self._stop.is_set()

    def _survives(self) -> bool:
        lost = self._random.random() < self._settings.loss
        self.done.lost += lost
        return not lost

    def _measure(self, column: int) -> None:
        value, now = self._values[self._number % len(self._times), column], self._time(self._number)
        if np.isfinite(value) and self._survives():
            due = now + self._random.exponential(self._settings.delay)
            topic = self._gateway.reading_topics[self._ids[column]]
            heapq.heappush(self._on_the_way, (due, topic, self._gateway.encode(value, now)))

    def _deliver(self, before: float) -> None:
        while self._on_the_way and self._on_the_way[0][0] < before:
            _, topic, payload = heapq.heappop(self._on_the_way)
            self._link.publish(topic, payload, self._settings.gateway.qos)
            self.done.readings, self._unheard = self.done.readings + 1, True
