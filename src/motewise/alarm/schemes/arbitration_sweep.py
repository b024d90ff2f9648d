"""The kernels of `arbitrated`'s design: one device's best choice against a sample of alarms.

The sample needs no complex numbers. On a channel where a device sends no pilot, with E and E'
independent unit exponentials, and energies in units of the noise:

    the gateway hears     |s|^2 = E (1 + the sum of the senders' SNRs)
    it broadcasts         |x|^2 = power if |s|^2 > floor, and else 0
    the device hears    |s_v|^2 = E' (1 + SNR_v |x|^2)
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise.network.receiver import add_sender

THRESHOLDS = np.array([4.0, 6.0, 8.0, 11.0, 15.0, 24.0, 64.0, np.finfo(float).max])
"""The energies, in units of the noise, above which a device may yield. The last is never."""
_LEVELS = len(THRESHOLDS)
MOST_GROUPS = 6  # so that there are 32 broadcasts
_REPEATS = (2**32 - 1) // (2**2 ** np.arange(MOST_GROUPS) - 1)


class Design(NamedTuple):
    """The first slot of every device, each array (devices,)."""

    groups: Ints
    levels: Ints  # places in `THRESHOLDS`
    patterns: Ints


class Sample(NamedTuple):
    """Alarms, and the exponentials of their pilots. A waking is one device at one alarm."""

    starts: Ints  # (alarms + 1,)
    woken: Ints  # (wakings,)
    snr: Floats  # (wakings,)
    uplink: Array  # (alarms, groups - 1): E
    downlink: Array  # (wakings, groups - 1): E'
    device_starts: Ints  # (devices + 1,), into the next two
    alarms_by_device: Array  # (wakings,)
    wakings_by_device: Array  # (wakings,)
    floor: float
    power: float
    # What one design makes of them, from `enter`. A broadcast is a mask of its channels.
    pilots: Floats  # (alarms, groups): the summed SNRs of each group
    sends: Array  # (wakings,), uint32: bit b is set if the device sends after broadcast b
    patterns: Array  # (wakings,), uint16


class Tables(NamedTuple):
    """What the devices have learnt so far, and working space that is zero between them."""

    tally: Array  # of alarms, by the device's group, the levels that it passes, and the channels
    seen: Ints  # the places in `tally` that are not zero
    extra: Array  # (devices, groups, levels + 1, choices): the cost of sending; last, of silence


def new_tables(devices: int, groups: int, masks: int, choices: int) -> Tables:
    size = groups * _LEVELS * masks * masks
    extra = np.zeros((devices, groups, _LEVELS + 1, choices), np.float32)
    return Tables(np.zeros(size, np.int32), np.zeros(size + 1, np.int64), extra)


@kernel(allocates=False)
def enter(design: Design, sample: Sample) -> None:
    """Let a sample's devices follow a design."""
    sample.pilots.fill(0.0)
    for alarm in range(len(sample.uplink)):
        for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
            _follow(design, sample, alarm, waking)


@jitable
def _follow(design: Design, sample: Sample, alarm: int, waking: int) -> None:
    device = sample.woken[waking]
    group, threshold = design.groups[device], THRESHOLDS[design.levels[device]]
    sample.pilots[alarm, group] += sample.snr[waking]
    sends = 0
    for broadcast in range(1 << group):
        energy = 0.0
        for channel in range(group):
            energy += _energy(sample, waking, channel, broadcast)
        sends |= int(energy <= threshold) << broadcast
    # It does not listen on the other channels, so the bits repeat.
    sample.sends[waking] = sends * _REPEATS[group]
    sample.patterns[waking] = design.patterns[device]


@jitable
def _energy(sample: Sample, waking: int, channel: int, broadcast: int) -> float:
    heard = sample.snr[waking] * sample.power * (broadcast >> channel & 1)
    return float(sample.downlink[waking, channel] * (1 + heard))


@jitable
def _broadcasts(sample: Sample, alarm: int, group: int, snr: float) -> tuple[int, int]:
    """The broadcast without one device of this group and SNR, and with it in the highest group."""
    total, without, highest = 1.0, 0, 0
    for channel in range(sample.uplink.shape[1]):
        total += sample.pilots[alarm, channel] - snr * (channel == group)
        without |= int(total * sample.uplink[alarm, channel] > sample.floor) << channel
        highest |= int((total + snr) * sample.uplink[alarm, channel] > sample.floor) << channel
    return without, highest


@jitable
def _others(sample: Sample, alarm: int, own: int, broadcast: int) -> tuple[int, int]:
    """The channels that all wakings but one use and crowd, after a broadcast."""
    used = crowded = 0
    for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
        sends = int(np.int64(sample.sends[waking])) >> broadcast & (waking != own)
        used, crowded = add_sender(used, crowded, int(np.int64(sample.patterns[waking])) * sends)
    return used, crowded


@kernel(allocates=False)
def count_misses(sample: Sample, costs: Floats) -> float:
    """The expected misses. `costs[mask]` is their chance if the channels in `mask` are clear."""
    misses = 0.0
    for alarm in range(len(sample.uplink)):
        used, crowded = _others(sample, alarm, -1, _broadcasts(sample, alarm, 0, 0.0)[0])
        misses += costs[used & ~crowded]
    return misses


@kernel(allocates=False)
def improve(
    design: Design, sample: Sample, devices: Ints, choices: Ints, costs: Floats, tables: Tables
) -> None:
    """Move each device in turn to its best group, level and pattern among `choices`."""
    tally, seen, groups, masks = tables.tally, tables.seen, sample.pilots.shape[1], len(costs)
    for device in devices:
        count, old_group, extra = 0, design.groups[device], tables.extra[device]
        indices = range(sample.device_starts[device], sample.device_starts[device + 1])
        for index in indices:
            alarm, own = sample.alarms_by_device[index], sample.wakings_by_device[index]
            without, highest = _broadcasts(sample, alarm, old_group, sample.snr[own])
            energy, level, used, crowded = 0.0, 0, 0, 0
            for group in range(groups):
                # The others act anew only if its pilot made a difference on the channel before.
                if group == 0 or (without ^ highest) >> group - 1 & 1:
                    used, crowded = _others(sample, alarm, own, without | highest >> group << group)
                key = ((group * _LEVELS + level) * masks + used) * masks + crowded
                seen[count] = key
                count += tally[key] == 0
                tally[key] += 1
                if group < groups - 1:
                    energy, level = energy + _energy(sample, own, group, without), 0
                    for lower in range(_LEVELS - 1):
                        level += energy > THRESHOLDS[lower]
        for key in seen[:count]:
            crowded, used, rest = key % masks, key // masks % masks, key // masks // masks
            silent = costs[used & ~crowded]
            extra[rest // _LEVELS, _LEVELS, 0] += tally[key] * silent
            for choice in range(len(choices)):
                with_own, spoilt = add_sender(used, crowded, choices[choice])
                sending = costs[with_own & ~spoilt]
                extra[rest // _LEVELS, rest % _LEVELS, choice] += tally[key] * (sending - silent)
            tally[key] = 0
        old = old_group, design.levels[device], design.patterns[device]
        if count:
            _take_best(design, device, extra, choices)
        if old != (design.groups[device], design.levels[device], design.patterns[device]):
            for index in indices:
                alarm, own = sample.alarms_by_device[index], sample.wakings_by_device[index]
                sample.pilots[alarm, old_group] -= sample.snr[own]
                _follow(design, sample, alarm, own)


@jitable
def _take_best(design: Design, device: int, extra: Array, choices: Ints) -> None:
    """A device sends at the alarms of its own level and below, so their `extra` costs add up."""
    least = np.inf
    for group in range(len(extra)):
        for choice in range(len(choices)):
            cost = np.float64(extra[group, _LEVELS, 0])
            for level in range(_LEVELS):
                cost += extra[group, level, choice]
                if cost < least:
                    least = cost
                    design.groups[device], design.levels[device] = group, level
                    design.patterns[device] = choices[choice]
