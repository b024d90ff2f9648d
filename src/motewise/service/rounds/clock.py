"""What time it is: by this computer, or by an emulator. A reading's own time never counts."""

import json
import math
import time
from contextlib import suppress
from typing import NamedTuple, Protocol, Self

from motewise.service.broker.link import Message
from motewise.service.gateways.messages import UNREADABLE, iso_time, parse_time


class Round(NamedTuple):
    """Its start in seconds since 1970, and its length in seconds."""

    time: float
    length: float


class Clock(Protocol):
    def read(self, message: Message | None = None) -> Round | None:
        """The round in which a message arrived, or else the present one; None if unknown."""

    def now(self) -> float:
        """Seconds since 1970."""

    def round_of(self, past: float) -> float:
        """The start of the round that held a past time."""


class WallClock:
    """Rounds start at whole multiples of the interval since 1970."""

    def __init__(self, interval: float) -> None:
        self._interval = interval

    def read(self, message: Message | None = None) -> Round:
        return Round(self.round_of(message.arrival if message else self.now()), self._interval)

    def now(self) -> float:
        return time.time()

    def round_of(self, past: float) -> float:
        return round(math.floor(past / self._interval) * self._interval, 6)


class Tick(NamedTuple):
    """An emulator's word that a round is open, or the service's reply with its own round."""

    round: Round
    beat: str
    """Names the tick, so that the reply can."""
    playing: bool = True
    """False when the emulator leaves, and no poll would be answered."""

    def text(self) -> str:
        when = {"time": iso_time(self.round.time), "seconds": self.round.length}
        return json.dumps(when | {"beat": self.beat, "playing": self.playing})

    @classmethod
    def parse(cls, message: Message) -> Self | None:
        """None for a retained or unreadable message."""
        with suppress(*UNREADABLE):
            tick = json.loads(message.payload)
            if not message.retained and 0 < (length := float(tick["seconds"])) < math.inf:
                current = Round(parse_time(tick["time"]), length)
                return cls(current, str(tick["beat"]), bool(tick["playing"]))
        return None


class EmulatedClock:
    """Stands still between an emulator's ticks."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.tick: Tick | None = None
        self.owes_reply, self.ticked_at = False, -math.inf

    def read(self, message: Message | None = None) -> Round | None:
        if message and message.topic == self.topic and (tick := Tick.parse(message)):
            self.tick, self.owes_reply, self.ticked_at = tick, True, message.arrival
        return self.tick.round if self.tick else None

    def now(self) -> float:
        return self.tick.round.time if self.tick else -math.inf

    def round_of(self, past: float) -> float:
        return past
