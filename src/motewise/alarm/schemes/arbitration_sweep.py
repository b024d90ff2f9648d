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

THRESHOLDS = np.array([4.0, 6.0, 8.0, 11.0, 15.0, 24.0, 64.0, np.finfo(float).max])
"""The energies, in units of the noise, above which a device may yield. The last is never."""
_LEVELS = len(THRESHOLDS)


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
    alarms_by_device: Ints  # (wakings,)
    device_starts: Ints  # (devices + 1,)
    floor: float
    power: float


class Tables(NamedTuple):
    """Working space. `tally` and `extra` are zero between devices."""

    broadcast: Floats  # (2, groups): each channel's |x|^2 without a device, and what it would add
    marks: Ints  # (2, groups): the channels that the others use, and crowd, by the device's group
    tally: Array  # of alarms, by the device's group, the levels that it passes, and the marks
    seen: Ints  # the places in `tally` that are not zero
    extra: Floats  # (groups, levels + 1, choices): the cost of sending; last, that of silence


def new_tables(groups: int, masks: int, choices: int) -> Tables:
    size = groups * _LEVELS * masks * masks
    return Tables(
        np.zeros((2, groups)),
        np.zeros((2, groups), np.int64),
        np.zeros(size, np.int32),
        np.zeros(size + 1, np.int64),
        np.zeros((groups, _LEVELS + 1, choices)),
    )


@kernel(allocates=False, forceinline=False)
def _play_others(
    design: Design, sample: Sample, alarm: int, device: int, broadcast: Floats, marks: Ints
) -> int:
    """Fill `broadcast` and `marks` for each group that `device` might join; return its waking."""
    first, last, groups = sample.starts[alarm], sample.starts[alarm + 1], marks.shape[1]
    own, own_snr, total = 0, 0.0, 1.0
    for group in range(groups):
        broadcast[0, group] = marks[0, group] = marks[1, group] = 0
    for waking in range(first, last):
        if sample.woken[waking] == device:
            own, own_snr = waking, sample.snr[waking]
        else:
            broadcast[0, design.groups[sample.woken[waking]]] += sample.snr[waking]
    for channel in range(groups - 1):
        total += broadcast[0, channel]
        fading = sample.uplink[alarm, channel]
        broadcast[0, channel] = sample.power * (total * fading > sample.floor)
        with_own = sample.power * ((total + own_snr) * fading > sample.floor)
        broadcast[1, channel] = with_own - broadcast[0, channel]
    for waking in range(first, last):
        other, snr = sample.woken[waking], sample.snr[waking]
        if other == device:
            continue
        headroom = THRESHOLDS[design.levels[other]]
        for channel in range(design.groups[other]):
            headroom -= sample.downlink[waking, channel] * (1 + snr * broadcast[0, channel])
        group = groups - 1
        while group >= 0:  # the higher the device's group, the more of its pilot the other hears
            if group < design.groups[other]:
                headroom -= sample.downlink[waking, group] * snr * broadcast[1, group]
            if headroom < 0:
                break
            marks[1, group] |= marks[0, group] & design.patterns[other]
            marks[0, group] |= design.patterns[other]
            group -= 1
    return own


@kernel(allocates=False)
def count_misses(design: Design, sample: Sample, costs: Floats, tables: Tables) -> float:
    """The expected misses. `costs[mask]` is their chance if the channels in `mask` are clear."""
    misses, marks, nobody = 0.0, tables.marks, len(design.groups)
    for alarm in range(len(sample.uplink)):
        _play_others(design, sample, alarm, nobody, tables.broadcast, marks)
        misses += costs[marks[0, 0] & ~marks[1, 0]]
    return misses


@kernel(allocates=False)
def improve(
    design: Design, sample: Sample, devices: Ints, choices: Ints, costs: Floats, tables: Tables
) -> None:
    """Move each device in turn to its best group, level and pattern among `choices`."""
    broadcast, marks, tally, seen, extra = tables
    groups, masks = marks.shape[1], len(costs)
    for device in devices:
        count = 0
        for index in range(sample.device_starts[device], sample.device_starts[device + 1]):
            alarm = sample.alarms_by_device[index]
            own = _play_others(design, sample, alarm, device, broadcast, marks)
            energy, level = 0.0, 0
            for group in range(groups):
                key = ((group * _LEVELS + level) * masks + marks[0, group]) * masks + marks[
                    1, group
                ]
                seen[count] = key
                count += tally[key] == 0
                tally[key] += 1
                if group < groups - 1:
                    heard = 1 + sample.snr[own] * broadcast[0, group]
                    energy += sample.downlink[own, group] * heard
                    level = 0
                    for lower in range(_LEVELS - 1):
                        level += energy > THRESHOLDS[lower]
        for index in range(count):
            key = seen[index]
            crowded, used, rest = key % masks, key // masks % masks, key // masks // masks
            silent = costs[used & ~crowded]
            extra[rest // _LEVELS, _LEVELS, 0] += tally[key] * silent
            for choice in range(len(choices)):
                sending = costs[(used ^ choices[choice]) & ~crowded]
                extra[rest // _LEVELS, rest % _LEVELS, choice] += tally[key] * (sending - silent)
            tally[key] = 0
        if count:
            _take_best(design, device, extra, choices)


@jitable
def _take_best(design: Design, device: int, extra: Floats, choices: Ints) -> None:
    """A device sends at the alarms of its own level and below, so their `extra` costs add up."""
    least = np.inf
    for group in range(len(extra)):
        for choice in range(len(choices)):
            cost = extra[group, _LEVELS, 0]
            for level in range(_LEVELS):
                cost += extra[group, level, choice]
                extra[group, level, choice] = 0.0
                if cost < least:
                    least = cost
                    design.groups[device], design.levels[device] = group, level
                    design.patterns[device] = choices[choice]
        extra[group, _LEVELS, 0] = 0.0
