"""What the MAC's parts hand each other: the turns of polled devices, and one alarm."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Protocol

import numpy as np

from motewise._runtime.arrays import Floats, Ints


class Fate(IntEnum):
    """What becomes of a turn."""

    SENT = 0
    DEFERRED = 1
    COLLIDED = 2
    DEAD = 3


class Activity(StrEnum):
    """What a device does in a slot. Phases 1 to 5 are the paper's."""

    SENSES = "1: senses the alarm"
    PILOT = "2: sends its pilot"
    CONTEXT = "3a: receives the context"
    SENDS = "3b: sends the alarm"
    LISTENS = "3b: stays silent"
    ACKED = "4: hears the ACK"
    QUIET = "Quiet: defers its answer"
    ANSWERS = "Normal: answers a poll"
    COLLIDES = "Normal: its answer collides"


@dataclass(frozen=True)
class Turns:
    """When and where polled devices are to answer. Each array is (polls,)."""

    devices: Ints
    slots: Ints
    channels: Ints
    fates: Ints

    def sending(self, first: int, last: int) -> Ints:
        """The turns that are still to be taken from slot `first` to slot `last`."""
        due = (self.slots >= first) & (self.slots <= last)
        return np.flatnonzero(due & (self.fates == Fate.SENT))


NO_TURNS = Turns(*(np.empty(0, np.int64) for _ in range(4)))


@dataclass
class Episode:
    """One alarm, from the moment it is sensed until all are back in the Normal state."""

    number: int
    woken: Ints
    first_slot: int
    last_slot: int
    """The last one that ends by the deadline."""
    charge: Floats
    """(devices,): microcoulombs, added to in place."""
    delivered_in: int | None = None
    over: int = 0
    """The first slot after it: phase 5."""
    events: list[tuple[int, int, Activity]] | None = field(default=None, repr=False)
    """(slot, device, activity), if a timeline is wanted."""

    def note(self, slot: int, devices: Ints, activity: Activity) -> None:
        if self.events is not None:
            self.events += [(slot, int(device), activity) for device in devices]

    def deliver(self, slot: int) -> None:
        if self.delivered_in is None:
            self.delivered_in = slot


class Access(Protocol):
    """A way for alarms and polls to share the air."""

    @property
    def holds_polls(self) -> bool:
        """Whether the gateway starts no polls during an alarm."""

    @property
    def scan_slots(self) -> int:
        """The slots that a polled device must listen before it answers."""

    @property
    def reserved_share(self) -> float:
        """The share of slots that polls may never use."""

    def timetable(self, now: int, devices: Ints) -> tuple[Ints, Ints]:
        """The slot and channel of each device's answer, from slot `now` on."""

    def play(self, alarm: Episode, turns: Turns) -> None:
        """Play the alarm to its end, and set the fates of the turns that it upsets."""
