"""What a way of access is given, the bursts of alarms and the turns of readings, and gives back."""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints
from motewise._runtime.compiling import jitable
from motewise._runtime.errors import require_at_most
from motewise.alarm.simulate.world import World
from motewise.streams import generator

MAX_WAKINGS = 50_000_000
SENT, DEFERRED, COLLIDED, SENSES, PILOT, CONTEXT, SENDS, LISTENS, ACKED = range(9)
"""What a device does. The first three are what becomes of a reading's turn."""
ACTIVITIES = (
    "Normal: answers a poll",
    "Quiet: defers its answer",
    "Normal: its answer collides",
    "1: senses the alarm",
    "2: sends its pilot",
    "3a: receives the context",
    "3b: sends the alarm",
    "3b: stays silent",
    "4: hears the ACK",
)
"""The same in words, after the paper's phases."""
NO_TRACE = np.zeros((1, 3), int)
"""A trace has rows of a time, a device and what it does. Its first entry counts the later rows."""


class Bursts(NamedTuple):
    """Alarms. The a-th woke `woken[starts[a]:starts[a + 1]]`; each such entry is a waking."""

    first: int  # the number of the first alarm in its run
    starts: Ints  # (alarms + 1,)
    woken: Ints  # (wakings,)
    times: Floats  # (alarms,): ms on the network's clock
    noticed: Floats  # (wakings,): ms after the alarm
    events: Ints  # (wakings,): a mask of the alarm's events that the device sensed
    undetected: float = 0.0  # the share of events that woke nobody, and so are left out

    @classmethod
    def of(cls, world: World, first: int, sizes: Ints, woken: Ints) -> "Bursts":
        """Alarms of one event each at time 0, noticed within the radio's spread of detection."""
        rng = generator(world.settings.seed, "detection", first)
        noticed = rng.uniform(0, world.settings.radio.detection_ms, len(woken))
        starts = np.append(0, sizes.cumsum())
        return cls(first, starts, woken, np.zeros(len(sizes)), noticed, np.ones_like(woken))

    @property
    def alarms(self) -> Ints:
        """(wakings,): the alarm of each."""
        return np.repeat(np.arange(len(self.times)), np.diff(self.starts))

    def only(self, kept: Bools) -> "Bursts":
        """Without some wakings, and without the alarms that are left with none."""
        alarms, sizes = np.unique(self.alarms[kept], return_counts=True)
        parts = self.woken[kept], self.times[alarms], self.noticed[kept], self.events[kept]
        return Bursts(self.first, np.append(0, sizes.cumsum()), *parts)

    def latencies(self, arrivals: Array) -> Floats:
        """(wakings,): ms after the alarm, from ms on the network's clock, where 0 is never."""
        return np.where(arrivals, arrivals - self.times[self.alarms], np.inf)

    def first_arrivals(self, arrivals: Floats) -> Floats:
        """(alarms,): when each event had been reported, from each waking's own arrival."""
        firsts = [
            np.fmin.reduceat(np.where(self.events >> bit & 1, arrivals, np.nan), self.starts[:-1])
            for bit in range(int(self.events.max()).bit_length())
        ]
        return np.asarray(np.fmax.reduce(firsts))


def draw_bursts(world: World, first: int, times: Floats, most_wakings: float = np.inf) -> Bursts:
    """The world's alarms from number `first` on.

    They stop short of `times` once `most_wakings` are reached.
    """
    blocks, made, wakings = [], 0, 0
    while made < len(times) and wakings < most_wakings:
        blocks.append(block := world.alarms(first + made, min(len(times) - made, made + 16)))
        made, wakings = made + block.size, wakings + len(block.woken)
        require_at_most(wakings, MAX_WAKINGS, "wakings of a device by a simulated alarm")
    parts = ((np.diff(one.starts), one.woken, one.events, one.undetected) for one in blocks)
    sizes, woken, events, missed = map(np.concatenate, zip(*parts, strict=True))
    bursts, at_once = Bursts.of(world, first, sizes, woken), world.settings.at_once
    return bursts._replace(
        times=times[:made],
        events=events if at_once > 1 else bursts.events,
        undetected=float(missed.sum() / (missed.sum() + made * at_once)),
    )


class Turns(NamedTuple):
    """When and where readings are to be sent, in order of slot. Each array is (turns,)."""

    slots: Ints
    devices: Ints
    fates: Ints
    channels: Ints
    opened: Ints  # the slot in which its round began

    def sending(self, first: int, last: int) -> Ints:
        """The turns that are still to be taken from slot `first` to slot `last`."""
        start, stop = self.slots.searchsorted((first, last + 1))
        return np.asarray(start + np.flatnonzero(self.fates[start:stop] == SENT))


NO_TURNS = Turns(*np.empty((5, 0), int))


class Deliveries(NamedTuple):
    """What became of each waking."""

    arrivals: Floats  # ms from the alarm until the device's own message had arrived; or infinite
    charges: Floats  # microcoulombs


@jitable
def note(trace: Ints, time: int, device: int, activity: int) -> None:
    """Add a row to a trace, if it has room."""
    row = trace[0, 0] + 1
    if row < len(trace):
        trace[0, 0], trace[row, 0], trace[row, 1], trace[row, 2] = row, time, device, activity


def ranks(groups: Ints) -> Ints:
    """Each entry's place in its group, from 0. The groups are sorted."""
    return np.arange(len(groups)) - groups.searchsorted(groups)
