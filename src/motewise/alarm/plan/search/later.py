"""The slots after the first ones, which carry every other message.

Each slot gets the senders that clear most of the backlog in a sample of alarms. A message counts
for more the more others wait with it, since crowded alarms make the longest waits. A roll call ends
the plan: each device has a cell to itself, so all messages arrive even if every device wakes.
"""

import numpy as np

from motewise._runtime.arrays import Bools, Ints
from motewise.alarm.plan.patterns import Tries
from motewise.alarm.plan.search.backlog import Backlog, Uplinks
from motewise.alarm.plan.search.drawing import Sample, draw_messages, mean_woken
from motewise.alarm.plan.search.playing import NEVER, arrival_slots, playing_cost
from motewise.alarm.plan.search.scenes import Scenes

_MESSAGES = 8e4  # in a backlog, for 60 devices in small crowds
_SMALL_CROWD = 32
_MOST_REDRAWN, _MOST_DRAWN = 3, 1.5e7  # as a multiple of that, and in all
_STALE = 1 / 3  # of a backlog is left when it is drawn anew, before the plan fits it too well
_CROWDING = 2.5  # a message weighs as its alarm's backlog, to this power
_HEATS = np.array([0.05, 0.0, 0.0])
_LEFT_TO_ROLL_CALL = 0.002  # of all messages
_BEATS_ROLL_CALL = 1.5  # a slot must clear this many times what one of the roll call would
_SPARE_SLOTS, _SLOTS_A_MESSAGE = 12, 5  # or else links at the edge of range would take them all
_BUILDINGS = 4


def later_slots(
    scenes: Scenes,
    uplinks: Uplinks,
    tries: Tries,
    free: Bools,
    slots: range,
    scale: float,
    rng: np.random.Generator,
) -> Tries:
    """`tries` with those of the `free` devices added, in as many of `slots` as are worth it."""
    woken = mean_woken(scenes)
    crowd = float(scenes.weights @ woken**2 / (scenes.weights @ woken))
    # A message is priced in each slot that it waits, so a crowd gets a smaller sample.
    links = uplinks.width * max(1.0, crowd / uplinks.channels)
    size = scale * _MESSAGES / max(playing_cost(uplinks.network), links / _SMALL_CROWD)
    parts, last = [tries], _last_channels(tries.where(tries.slots < slots.start), len(free))
    share, left = 1.0, 0.0
    for slot in slots[: _SPARE_SLOTS + int(_SLOTS_A_MESSAGE * crowd / uplinks.channels)]:
        if left < _STALE:
            drawn = min(size / max(share, 1 / _MOST_REDRAWN), _MOST_DRAWN)
            sample = draw_messages(scenes, drawn, rng)
            backlog = _waiting(sample, uplinks, Tries.joined(parts), slot, rng)
            fresh = len(backlog.devices)
        share = len(backlog.devices) / max(1, len(sample.devices))
        if share < _LEFT_TO_ROLL_CALL or not free[backlog.devices].any():
            break
        chosen = tries.chosen_in(slot, len(free))
        allowed = free * uplinks.other_than(last)
        weights = np.bincount(backlog.alarms).astype(float) ** _CROWDING
        heard = backlog.play(chosen, allowed, _HEATS, weights)
        if free.all() and heard.mean() < _BEATS_ROLL_CALL * uplinks.channels / len(free):
            break
        backlog = backlog.only(~heard)
        senders = np.flatnonzero(free & (chosen >= 0))
        parts.append(Tries(senders, np.full(len(senders), slot), chosen[senders]))
        last[senders], left = chosen[senders], len(backlog.devices) / fresh
    return Tries.joined(parts)


def _waiting(
    sample: Sample, uplinks: Uplinks, tries: Tries, slot: int, rng: np.random.Generator
) -> Backlog:
    """The messages of a sample that have not arrived before `slot`, though they could."""
    network = uplinks.network
    patterns = tries.patterns(len(network.devices.ids), length=slot)
    runs = _BUILDINGS if network.shadowing_db else 1
    waits = []
    for part in sample.parts(runs):
        medium = network.medium(uplinks.channels, int(rng.integers(2**31)), 0, uplinks.packet_loss)
        hopeful = medium.powers[..., medium.bands].max(axis=(1, 2)) >= network.radio.sensitivity_mw
        audible = part.only(hopeful[part.devices])
        waits.append(audible.only(arrival_slots(medium, audible, patterns, slot, rng) == NEVER))
    return uplinks.backlog(Sample.joined(waits), rng).hopeful()


def roll_call(tries: Tries, uplinks: Uplinks, free: Bools, start: int) -> Tries:
    """`tries` and, from slot `start` on, a cell of its own for each `free` device in turn."""
    # Those with the fewest tries so far are the likeliest to be waiting still.
    called = np.argsort(np.bincount(tries.devices, minlength=len(free)), kind="stable")
    called = called[free[called]]
    next_slots, cells = [start] * uplinks.channels, []
    for mask in uplinks.other_than(_last_channels(tries, len(free)))[called].tolist():
        slot, channel = min((at, each) for each, at in enumerate(next_slots) if mask >> each & 1)
        cells.append((slot, channel))
        next_slots[channel] += 1
    return Tries.joined([tries, Tries(called, *np.array(cells, np.int64).reshape(-1, 2).T)])


def _last_channels(tries: Tries, devices: int) -> Ints:
    """The channel of each device's latest try, or -1."""
    order, last = np.argsort(tries.slots, kind="stable"), np.full(devices, -1)
    last[tries.devices[order]] = tries.channels[order]
    return last
