"""What time it is, by this computer or by an emulator, and when the service was listening."""

import json
from contextlib import suppress
from math import floor, inf
from time import time
from typing import NamedTuple, Self

from motewise.files.gateways.gateway import UNREADABLE, Message, parse_time
from motewise.sensing.limits.excursions import LONE_GAP
from motewise.service.events import Problem

_EMULATOR_SECONDS, _USUAL_ROUND = 5.0, 60.0


class Round(NamedTuple):
    """Its start in seconds since 1970, and its length in seconds. `Round()` is before any."""

    time: float = -inf
    length: float = inf

    def __bool__(self) -> bool:
        return self.time > -inf


class Tick(NamedTuple):
    """An emulator's word that a round is open, or the service's reply with its own round.

    It travels as a JSON list.
    """

    round: Round
    beat: str
    """Names the tick, so that the reply can."""
    playing: bool = True
    """False when the emulator leaves, and no poll would be answered."""

    @classmethod
    def parse(cls, message: Message) -> Self | None:
        """None for a retained or unreadable message."""
        with suppress(*UNREADABLE):
            (start, length), beat, playing = json.loads(message.payload)
            if not message.retained and 0 < length < inf:
                return cls(Round(parse_time(start), length), beat, playing)
        return None


class Clock:
    """This computer's clock. Rounds start at whole multiples of the interval since 1970."""

    topic = ""
    """Where an emulator's ticks come, if it sets the time."""
    unanswered: Tick | None = None
    """An emulator's tick that awaits its reply."""
    is_running = True

    listening_since = -inf
    """The service has listened without a break since then; infinite while it does not."""
    listened_until = -inf
    """By this computer's clock. Nothing that waited at the broker is older."""
    gap_end = -inf
    """Reports before then may have been lost."""

    def __init__(self, interval: float) -> None:
        self.interval = interval

    def read(self, message: Message | None = None) -> Round:
        """The round in which a message arrived, or else the present one."""
        return Round(self.round_of(message.arrival if message else self.now()), self.interval)

    def now(self) -> float:
        """Seconds since 1970."""
        return time()

    def round_of(self, past: float) -> float:
        """The start of the round that held a past time."""
        return round(floor(past / self.interval) * self.interval, 6)

    def problem(self, is_connected: bool) -> Problem | None:
        return None

    @property
    def lone_gap(self) -> float:
        """The gap to expect of a sensor that has not shown its pace.

        Rounds of under a minute are the user's word that the sensors are quick.
        """
        return LONE_GAP if self.interval >= _USUAL_ROUND else self.interval


class EmulatedClock(Clock):
    """Stands still between an emulator's ticks."""

    _round = Round()

    def __init__(self, topic: str) -> None:
        self.topic, self.interval = topic, 0

    def read(self, message: Message | None = None) -> Round:
        if message and message.topic == self.topic and (tick := Tick.parse(message)):
            self._round, _, self.is_running = self.unanswered = tick
            self._ticked_at = message.arrival
        return self._round

    def now(self) -> float:
        return self._round.time

    def round_of(self, past: float) -> float:
        return past

    def problem(self, is_connected: bool) -> Problem | None:
        if not self._round:
            return Problem("waiting for `motewise emulate` to start its clock", "starting")
        if not self.is_running or (is_connected and time() > self._ticked_at + _EMULATOR_SECONDS):
            return Problem("the emulator has stopped", "emulator")
        return None
