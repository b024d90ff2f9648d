"""What a way of access is given, the bursts of alarms and the turns of readings, and gives back."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.compiling import jitable
from motewise._runtime.limits import require_at_most
from motewise.alarm.simulate.world import World
from motewise.streams import generator

MAX_WAKINGS = 50_000_000
SENT, DEFERRED, COLLIDED = range(3)
"""What becomes of a turn."""
_MOST_LOGGED = 4096
_ACK_SHARE = 0.25  # of a slot, as a timeline draws it


class Bursts(NamedTuple):
    """Alarms. The a-th woke `woken[starts[a]:starts[a + 1]]`; each such entry is a waking."""

    first: int  # the number of the first alarm in its run
    times: Floats  # (alarms,): ms on the network's clock
    starts: Ints  # (alarms + 1,)
    woken: Ints  # (wakings,)
    noticed: Floats  # (wakings,): ms after the alarm
    events: Ints  # (wakings,): a mask of the alarm's events that the device sensed

    @classmethod
    def of(cls, world: World, first: int, times: Floats, sizes: Ints, woken: Ints) -> "Bursts":
        """Alarms of one event each, noticed within the radio's spread in detection time."""
        rng = generator(world.settings.seed, "detection", first)
        noticed = rng.uniform(0, world.settings.radio.detection_ms, len(woken))
        return cls(
            first, times, np.append(0, np.cumsum(sizes)), woken, noticed, np.ones_like(woken)
        )

    @classmethod
    def alike(cls, world: World, first: int, woken: Ints) -> "Bursts":
        """Alarms of one size, all at time 0, from a table with a row of devices for each."""
        count, size = woken.shape
        return cls.of(world, first, np.zeros(count), np.full(count, size), woken.ravel())

    @property
    def alarms(self) -> Ints:
        """(wakings,): the alarm of each."""
        return np.repeat(np.arange(len(self.times)), np.diff(self.starts))

    def only(self, kept: Bools) -> "Bursts":
        """Without some wakings, and without the alarms that are left with none."""
        alarms, sizes = np.unique(self.alarms[kept], return_counts=True)
        parts = self.woken[kept], self.noticed[kept], self.events[kept]
        return Bursts(self.first, self.times[alarms], np.append(0, np.cumsum(sizes)), *parts)

    def latencies(self, arrivals: Array) -> Floats:
        """(wakings,): ms after the alarm, from ms on the network's clock, where 0 is never."""
        return np.where(arrivals, arrivals - self.times[self.alarms], np.inf)

    def first_arrivals(self, arrivals: Floats) -> Floats:
        """(alarms,): when each event had been reported, from each waking's own arrival."""
        sensed = self.events[:, None] >> np.arange(int(self.events.max()).bit_length()) & 1 == 1
        firsts = np.minimum.reduceat(np.where(sensed, arrivals[:, None], np.inf), self.starts[:-1])
        return np.asarray(
            firsts.max(axis=1, where=np.logical_or.reduceat(sensed, self.starts[:-1]), initial=0)
        )


def draw_bursts(
    world: World, first: int, times: Floats, most_wakings: float = np.inf
) -> tuple[Bursts, float]:
    """The world's alarms from number `first` on, and the share of events that woke nobody.

    They stop short of `times` once `most_wakings` are reached.
    """
    blocks, made, wakings = [], 0, 0
    while made < len(times) and wakings < most_wakings:
        blocks.append(block := world.alarms(first + made, min(len(times) - made, made + 16)))
        made, wakings = made + block.size, wakings + len(block.woken)
        require_at_most(wakings, MAX_WAKINGS, "wakings of a device by a simulated alarm")
    sizes = np.concatenate([np.diff(block.starts) for block in blocks])
    woken = np.concatenate([block.woken for block in blocks])
    bursts = Bursts.of(world, first, times[:made], sizes, woken)
    if world.settings.at_once > 1:
        bursts = bursts._replace(events=np.concatenate([block.events for block in blocks]))
    missed = sum(int(block.undetected.sum()) for block in blocks)
    return bursts, missed / (missed + made * world.settings.at_once)


class Turns(NamedTuple):
    """When and where readings are to be sent, in order of slot. Each array is (turns,)."""

    devices: Ints
    slots: Ints
    channels: Ints
    opened: Ints  # the slot in which its round began
    fates: Ints

    @classmethod
    def in_order(cls, kept: Bools, devices: Ints, slots: Ints, *others: Ints) -> "Turns":
        """The `kept` ones of some turns, sorted and all still to be taken."""
        order = np.flatnonzero(kept)[slots[kept].argsort(kind="stable")]
        return cls._make(part[order] for part in (devices, slots, *others, 0 * slots))

    def sending(self, first: int, last: int) -> Ints:
        """The turns that are still to be taken from slot `first` to slot `last`."""
        start, stop = self.slots.searchsorted((first, last + 1))
        return np.asarray(start + np.flatnonzero(self.fates[start:stop] == SENT))


NO_TURNS = Turns(*np.empty((5, 0), np.int64))


class Activity(StrEnum):
    """What a device does. Phases 1 to 5 are the paper's."""

    SENSES = "1: senses the alarm"
    PILOT = "2: sends its pilot"
    CONTEXT = "3a: receives the context"
    SENDS = "3b: sends the alarm"
    LISTENS = "3b: stays silent"
    ACKED = "4: hears the ACK"
    QUIET = "Quiet: defers its answer"
    ANSWERS = "Normal: answers a poll"
    COLLIDES = "Normal: its answer collides"


class Deliveries(NamedTuple):
    """What became of each waking."""

    arrivals: Floats  # ms from the alarm until the device's own message had arrived; or infinite
    charges: Floats  # microcoulombs
    trace: list[tuple[float, float, int, Activity]]
    """If it was asked for: (ms on the network's clock, ms that it lasted, device, activity)."""

    def note(self, slot: int, slot_ms: float, devices: Iterable[int], activity: Activity) -> None:
        """Trace what fills a slot, or the ACK that ends one."""
        length = slot_ms * (_ACK_SHARE if activity == Activity.ACKED else 1)
        self.trace.extend(((slot + 1) * slot_ms - length, length, one, activity) for one in devices)


def new_log(wanted: bool) -> Ints:
    """Room for a compiled loop's trace. The first entry counts the rows filled after its own."""
    return np.zeros((1 + _MOST_LOGGED * wanted, 3), np.int64)


@jitable
def log_frame(log: Ints, time: int, waking: int, ack: bool) -> None:
    """Add a row to a log, if it has room."""
    row = log[0, 0] + 1
    if row < len(log):
        log[0, 0], log[row, 0], log[row, 1], log[row, 2] = row, time, waking, ack
