"""A whole plan: the first slots, the later ones, and the roll call."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.alarm.plan.patterns import Tries
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.first import first_slots
from motewise.alarm.plan.search.later import MOST_LATER_SLOTS, later_slots, roll_call
from motewise.alarm.plan.search.scenes import Scenes
from motewise.streams import generator

_SPARE_LOSS = 0.25  # real links are planned as if this lossy, so that weak ones get spare tries


class Timetable(NamedTuple):
    """Who sends where, and which slots serve what."""

    tries: Tries
    slots: int
    """The first slots, which are planned for an alarm's first message."""
    roll_call: int | None
    """The slot, from 0, at which the roll call begins, if there is one."""

    def patterns(self, devices: int) -> Ints:
        return self.tries.patterns(devices, self.slots)


class Kept(NamedTuple):
    """An earlier plan, to which devices are added."""

    timetable: Timetable
    free: Bools  # (devices,): those that it lacks


def with_first_slots(
    scenes: Scenes, uplinks: Uplinks, kept: Kept, scale: float, seed: int
) -> Timetable:
    """A timetable with the free devices' tries in its first slots, from samples of alarms."""
    timetable, rng = kept.timetable, generator(seed, "first slots")
    added = first_slots(scenes, uplinks, timetable.tries, kept.free, timetable.slots, scale, rng)
    return timetable._replace(tries=Tries.joined([timetable.tries, added]))


def with_later_slots(
    scenes: Scenes, uplinks: Uplinks, kept: Kept, scale: float, seed: int
) -> Timetable:
    """A timetable with the free devices' later tries, and their places in the roll call."""
    (tries, slots, start), free = kept
    if not free.any():
        return kept.timetable
    if uplinks.network.radio.is_physical:
        uplinks = replace(uplinks, packet_loss=max(uplinks.packet_loss, _SPARE_LOSS))
    room = range(slots, slots + MOST_LATER_SLOTS if start is None else start)
    tries = later_slots(scenes, uplinks, tries, free, room, scale, generator(seed, "later slots"))
    end = max(slots, tries.length)
    # Those with the fewest tries so far are the likeliest to be waiting still.
    called = np.argsort(np.bincount(tries.devices, minlength=len(free)), kind="stable")
    tries = roll_call(tries, uplinks, called[free[called]], end)
    return Timetable(tries, slots, end if start is None else start)
