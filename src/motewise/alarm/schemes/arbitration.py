"""The offline design of `arbitrated`: each device's group, threshold and pattern.

Devices take turns to choose their best triple against simulated alarms. Each sweep meets a fresh
and larger sample, so the noise anneals the search, and nothing is fitted to one sample.

The sample needs no complex numbers. On a channel where a device sends no pilot, equations 10 and
11 give |s|^2 = E (1 + the senders' SNRs) and |s_v|^2 = E' (1 + SNR_v |s|^2), with E and E'
independent unit exponentials.
"""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Setup
from motewise.alarm.plan.search.planner import plan_site
from motewise.alarm.simulate.air import count_channels
from motewise.alarm.simulate.traffic import Traffic
from motewise.streams import generator, new_streams

_MOST_CHANNELS, _MOST_GROUPS, _MOST_CHANNELS_AT_ONCE = 8, 6, 3
# Thresholds, as multiples of the mean energy of a channel without pilots. The last never yields.
_LEVELS = np.array([4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 512.0, np.inf])
_SWEEPS = 30
_FEWEST_WAKINGS, _MOST_WAKINGS = 400, 6000  # of a mean device, in the first and the last sample
_MOST_PAIRS = 6e7  # of devices woken together, in a sample
_PAIRS_A_CALL = 4e6
# A pretended packet loss prefers two clear channels to one, which steadies the early sweeps.
_FIRST_LOSS, _LAST_LOSS = 0.1, 0.01
_TRUSTED_GAIN = 0.6


class Design(NamedTuple):
    """The first slot of every device, each array (devices,)."""

    groups: Ints
    levels: Ints
    patterns: Ints
    link_snr: Floats


class _Sample(NamedTuple):
    """Alarms, and the exponentials of their pilots. A waking is one device at one alarm."""

    starts: Ints  # (alarms + 1,)
    woken: Ints  # (wakings,)
    uplink: Array  # (alarms, groups - 1)
    downlink: Array  # (wakings, groups - 1)
    alarms_by_device: Ints  # (wakings,)
    device_starts: Ints  # (devices + 1,)


def design_arbitration(setup: Setup) -> tuple[Ints, Floats, Ints]:
    """Groups and thresholds (devices,), and patterns (devices, slots).

    Where pilots tell too little, as at a low SNR, this is a plain plan and nobody yields.
    """
    search = _Search(setup)
    design = search.optimise()
    thresholds = np.minimum(_LEVELS[design.levels] * (1 + setup.link_snr), np.finfo(float).max)
    first_slot = search.plan(1, 0.1 * setup.options.effort)
    if search.miss_ratio(design, first_slot[:, 0]) > _TRUSTED_GAIN:
        whole = search.plan(setup.slots, setup.options.effort)
        if setup.slots > 1 or search.miss_ratio(design, whole[:, 0]) >= 1:
            return np.zeros_like(design.groups), thresholds, whole
    patterns = design.patterns[:, None]
    if setup.slots > 1:
        later = search.plan(setup.slots - 1, setup.options.effort)
        patterns = np.hstack([patterns, later])
        patterns[~patterns.any(axis=1), 0] = 1
    return design.groups, thresholds, patterns


class _Search:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.channels = min(setup.channels, _MOST_CHANNELS)
        self.groups = min(setup.channels, _MOST_GROUPS)
        self.rng = generator(setup.seed, "arbitration")
        self.traffic = Traffic(setup.site, new_streams(1, setup.seed, "arbitration alarms"))
        trial = self.traffic.alarms(0, 500)
        self.drawn = trial.size
        self.mean_woken = len(trial.woken) / trial.size

    def plan(self, slots: int, effort: float) -> Ints:
        setup = self.setup
        return plan_site(
            setup.site,
            setup.channels,
            slots,
            multi_channel=setup.options.multi_channel,
            packet_loss=setup.packet_loss,
            seed=setup.seed,
            effort=effort,
        )

    def optimise(self) -> Design:
        setup = self.setup
        # The strongest pilots are the surest to be heard, so they start in the highest group.
        rank = np.argsort(np.argsort(-setup.link_snr, kind="stable"))
        design = Design(
            rank * self.groups // setup.devices,
            np.full(setup.devices, 2),
            1 << self.rng.integers(self.channels, size=setup.devices),
            setup.link_snr,
        )
        widths = np.bitwise_count(np.arange(1 << self.channels))
        widest = _MOST_CHANNELS_AT_ONCE if setup.options.multi_channel else 1
        choices = np.argsort(widths, kind="stable")[: np.count_nonzero(widths <= widest)]
        sweeps = max(3, round(_SWEEPS * setup.options.effort))
        wakings = np.geomspace(_FEWEST_WAKINGS, _MOST_WAKINGS, sweeps)
        for size, loss in zip(wakings, np.geomspace(_FIRST_LOSS, _LAST_LOSS, sweeps), strict=True):
            sample = self.sample(size)
            costs = max(loss, setup.packet_loss) ** widths.astype(float)
            calls = math.ceil(len(sample.woken) * self.mean_woken / _PAIRS_A_CALL)
            for devices in np.array_split(self.rng.permutation(setup.devices), calls):
                checkpoint()
                _improve(design, sample, devices, choices, costs)
        return design

    def miss_ratio(self, design: Design, plan: Ints) -> float:
        """The design's misses over a plain one-slot plan's, on fresh alarms."""
        sample = self.sample(2 * _MOST_WAKINGS)
        plain = design._replace(groups=np.zeros_like(design.groups), patterns=plan.copy())
        ours, theirs = (_misses(one, sample, self.setup.packet_loss) for one in (design, plain))
        return (ours + 1) / (theirs + 1)

    def sample(self, wakings_each: float) -> _Sample:
        devices = self.setup.devices
        wanted = min(
            wakings_each * devices,
            _MOST_PAIRS * wakings_each / _MOST_WAKINGS / (self.mean_woken + 15),
        )
        blocks, left = [], max(100, round(wanted / self.mean_woken))
        while left:
            checkpoint()
            blocks.append(self.traffic.alarms(self.drawn, left))
            self.drawn += blocks[-1].size
            left -= blocks[-1].size
        woken = np.concatenate([block.woken for block in blocks])
        counts = np.concatenate([np.diff(block.starts) for block in blocks])
        # NumPy sorts narrow integers by radix, many times faster.
        order = np.argsort(woken.astype(np.min_scalar_type(devices)), kind="stable")
        return _Sample(
            np.append(0, np.cumsum(counts)),
            woken,
            self.rng.standard_exponential((len(counts), self.groups - 1), np.float32),
            self.rng.standard_exponential((len(woken), self.groups - 1), np.float32),
            np.repeat(np.arange(len(counts)), counts)[order],
            np.append(0, np.cumsum(np.bincount(woken, minlength=devices))),
        )


@jitable
def _pilot_power(design: Design, sample: _Sample, alarm: int, absent: int, power: Floats) -> None:
    """Fill `power` with each channel's |s|^2 when device `absent` sends no pilot."""
    power.fill(0.0)
    for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
        device = sample.woken[waking]
        power[design.groups[device]] += design.link_snr[device] * (device != absent)
    total = 1.0
    for channel in range(len(power) - 1):
        total += power[channel]
        power[channel] = total * sample.uplink[alarm, channel]


@jitable
def _energy(sample: _Sample, waking: int, channel: int, snr: float, power: Floats) -> float:
    energy: float = sample.downlink[waking, channel] * (1 + snr * power[channel])
    return energy


@jitable
def _headroom(design: Design, sample: _Sample, waking: int, power: Floats) -> float:
    """How much more energy a woken device can hear before it yields."""
    device = sample.woken[waking]
    snr = design.link_snr[device]
    headroom: float = _LEVELS[design.levels[device]] * (1 + snr)
    for channel in range(design.groups[device]):
        headroom -= _energy(sample, waking, channel, snr, power)
    return headroom


@kernel
def _misses(design: Design, sample: _Sample, packet_loss: float) -> float:
    power = np.zeros(sample.uplink.shape[1] + 1)
    misses = 0.0
    for alarm in range(len(sample.uplink)):
        _pilot_power(design, sample, alarm, -1, power)
        used = crowded = 0
        for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
            if _headroom(design, sample, waking, power) >= 0:
                crowded |= used & design.patterns[sample.woken[waking]]
                used |= design.patterns[sample.woken[waking]]
        misses += packet_loss ** count_channels(used & ~crowded)
    return misses


@kernel
def _improve(design: Design, sample: _Sample, devices: Ints, choices: Ints, costs: Floats) -> None:
    """Move each device in turn to its best group, level and pattern among `choices`.

    `costs[mask]` is the chance of a miss when the channels in `mask` each have one sender.
    """
    groups, levels, masks = sample.uplink.shape[1] + 1, len(_LEVELS), len(costs)
    # Alarms by the device's group, the first level that it would not pass, and what the others do.
    tally = np.zeros(groups * levels * masks * masks, np.int32)
    seen = np.empty(len(tally), np.int64)
    extra = np.empty((groups, levels, len(choices)))
    totals, scratch, marks = np.empty(groups), np.empty(groups), np.empty((2, groups), np.int64)
    for device in devices:
        count = 0
        for index in range(sample.device_starts[device], sample.device_starts[device + 1]):
            alarm = sample.alarms_by_device[index]
            own = _others(design, sample, alarm, device, scratch, marks)
            snr, energy, level = design.link_snr[device], 0.0, 0
            for group in range(groups):
                key = ((group * levels + level) * masks + marks[0, group]) * masks + marks[1, group]
                seen[count] = key
                count += tally[key] == 0
                tally[key] += 1
                if group < groups - 1:
                    energy += _energy(sample, own, group, snr, scratch)
                    level = 0
                    for lower in range(levels - 1):
                        level += energy > _LEVELS[lower] * (1 + snr)

        totals.fill(0.0)
        extra.fill(0.0)
        for key in seen[:count]:
            rest, crowded = divmod(key, masks)
            rest, used = divmod(rest, masks)
            group, level = divmod(rest, levels)
            silent = costs[used & ~crowded]
            totals[group] += tally[key] * silent
            for choice, pattern in enumerate(choices):
                sending = costs[(used ^ pattern) & ~crowded]
                extra[group, level, choice] += tally[key] * (sending - silent)
            tally[key] = 0
        if count:
            _take_best(design, device, totals, extra, choices)


@jitable
def _others(
    design: Design, sample: _Sample, alarm: int, device: int, power: Floats, marks: Ints
) -> int:
    """For each group that `device` might join, the channels that the others use and crowd.

    Fills `marks`, (2, groups), and `power`; returns the device's own waking.
    """
    _pilot_power(design, sample, alarm, device, power)
    marks.fill(0)
    own = 0
    for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
        other = sample.woken[waking]
        if other == device:
            own = waking
            continue
        headroom = _headroom(design, sample, waking, power)
        both = design.link_snr[device] * design.link_snr[other]
        group = len(power) - 1
        while group >= 0:  # the higher the device's group, the more of its pilot the other hears
            if group < design.groups[other]:
                headroom -= both * sample.uplink[alarm, group] * sample.downlink[waking, group]
            if headroom < 0:
                break
            marks[1, group] |= marks[0, group] & design.patterns[other]
            marks[0, group] |= design.patterns[other]
            group -= 1
    return own


@jitable
def _take_best(design: Design, device: int, totals: Floats, extra: Floats, choices: Ints) -> None:
    """A device sends at the alarms of its own level and below, so their `extra` costs add up."""
    least = np.inf
    for group in range(len(totals)):
        for choice in range(len(choices)):
            cost = totals[group]
            for level in range(len(_LEVELS)):
                cost += extra[group, level, choice]
                if cost < least:
                    least = cost
                    design.groups[device], design.levels[device] = group, level
                    design.patterns[device] = choices[choice]
