"""The first slots on a real radio, where a strong frame survives weak ones.

Each slot is annealed in turn on a fresh sample of the alarms that the others miss.
"""

import math

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.alarm.plan.patterns import Tries
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.drawing import Sample, draw_alarms, mean_woken
from motewise.alarm.plan.search.scenes import Scenes

_MESSAGES = 1e6  # in the last sample for 60 devices, if each has one link
_MOST_MESSAGES, _MOST_LINKS = 8e6, 4e7  # bound the memory
_VISITS, _SWEEPS, _MOST_SWEEPS = 6, 6, 30
_HOTTEST, _COLDEST = 0.08, 0.003
_OWN_WEIGHT = 0.01  # of each further message beside an alarm's first; it breaks ties


def first_slots(
    scenes: Scenes,
    uplinks: Uplinks,
    fixed: Tries,
    free: Bools,
    slots: int,
    scale: float,
    rng: np.random.Generator,
) -> Tries:
    """Tries for the `free` devices in the first `slots` slots, around the `fixed` ones."""
    chosen = np.array([fixed.chosen_in(slot, len(free)) for slot in range(slots)])
    visits = _VISITS + 2 * (slots - 1)
    most = min(scale * _MESSAGES, _MOST_MESSAGES) / math.sqrt(uplinks.width)
    most = min(most, _MOST_LINKS / uplinks.width)
    counts = most * np.geomspace(0.15, 1, visits) / (scenes.weights @ mean_woken(scenes))
    heats = np.geomspace(_HOTTEST, _COLDEST, visits + 1)
    # Each device alone is among the alarms, so that none is silenced for want of evidence.
    everyone = np.arange(len(free))
    alone = Sample(np.arange(len(free) + 1), everyone, everyone)
    for visit in range(visits):
        slot = visit % slots
        others = np.delete(chosen, slot, axis=0)
        sample = Sample.joined([draw_alarms(scenes, counts[visit], rng), alone])
        backlog = uplinks.backlog(sample, rng)
        for senders in others:
            backlog.keep_missed(senders)
        sweeps = _SWEEPS * (1 + len(sample.devices)) // (1 + len(backlog.devices))
        cooling = np.geomspace(heats[visit], heats[visit + 1], min(sweeps, _MOST_SWEEPS))
        cooling[-1] *= visit < visits - slots  # each slot's last visit ends frozen
        allowed, weights = free * _unused(uplinks.usable, others), np.full(sample.size, _OWN_WEIGHT)
        backlog.play(chosen[slot], allowed, cooling, weights, miss_weight=1.0)
    sent, devices = np.nonzero((chosen >= 0) & free)
    return Tries(devices, sent, chosen[sent, devices])


def _unused(usable: Ints, others: Ints) -> Ints:
    """Masks without the channels of each device's other tries, unless it has no more."""
    unused = usable & ~np.bitwise_or.reduce(1 << others + 1 >> 1, axis=0)
    return np.where(unused, unused, usable)
