"""The first slots on a real radio, where a strong frame survives weak ones.

Each slot is annealed in turn on the alarms that the others miss. Each visit has fresh fading and a
larger share of one sample, so the noise falls with the heat.
"""

import math

import numpy as np

from motewise._runtime.arrays import Bools
from motewise.alarm.plan.patterns import Tries
from motewise.alarm.plan.search.backlog import Uplinks
from motewise.alarm.plan.search.drawing import Sample, draw_messages
from motewise.alarm.plan.search.scenes import Scenes

_MESSAGES = 1e6  # in the sample for 60 devices, if each has one link
_MOST_MESSAGES, _MOST_LINKS = 8e6, 4e7  # bound the memory
_VISITS, _FIRST_SHARE = 8, 0.05
_ONE_CELL_VISITS = 20  # with only silence to move to, the search is slow to leave a poor plan
_SWEEPS, _MOST_SWEEPS = 2, 8  # a visit has more if the other slots leave it few alarms
_HOTTEST, _COLDEST = 0.035, 0.003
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
    visits = _VISITS + 2 * (slots - 1) if slots * uplinks.channels > 1 else _ONE_CELL_VISITS
    most = min(scale * _MESSAGES, _MOST_MESSAGES) / math.sqrt(uplinks.width)
    most = min(most, _MOST_LINKS / uplinks.width)
    # Each device alone is among the alarms, so that none is silenced for want of evidence.
    everyone = np.arange(len(free))
    alone = Sample(np.arange(len(free) + 1), everyone, everyone)
    sample = Sample.joined([draw_messages(scenes, most, rng), alone])
    whole = uplinks.backlog(sample, rng)
    shares = np.geomspace(_FIRST_SHARE, 1, visits - slots + 1)
    heats = np.geomspace(_HOTTEST, _COLDEST, visits + 1)
    for visit, share in enumerate(np.pad(shares, (0, slots - 1), "edge")):
        backlog = whole.only((rng.random(sample.size) < share).take(whole.alarms))
        others = np.delete(chosen, visit % slots, axis=0)
        for senders in others:
            backlog = backlog.missed(senders)
        sweeps = int(_SWEEPS * share * len(whole.devices) / (1 + len(backlog.devices)))
        sweeps = min(max(sweeps, _SWEEPS), _MOST_SWEEPS)
        cooling = np.geomspace(heats[visit], heats[visit + 1], sweeps)
        cooling[-1] *= visit < visits - slots  # each slot's last visit ends frozen
        allowed = free * uplinks.other_than(others)
        backlog.play(chosen[visit % slots], allowed, cooling, _OWN_WEIGHT, miss_weight=1.0)
    sent, devices = np.nonzero((chosen >= 0) & free)
    return Tries(devices, sent, chosen[sent, devices])
