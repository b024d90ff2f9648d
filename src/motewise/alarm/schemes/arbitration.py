"""The offline design of `arbitrated`: each device's group, threshold and pattern.

Devices take turns to choose their best triple against simulated alarms. Each sweep meets a fresh
and larger sample, so the noise anneals the search, and nothing is fitted to one sample. A device
also remembers part of what the earlier samples showed, which lets them be smaller. At each
alarm a link is as expected, or `LINK_ERROR_DB` stronger or weaker, so no choice relies on it.

The sample needs no complex numbers. On a channel where a device sends no pilot, with E and E'
independent unit exponentials, and energies in units of the noise:

    the gateway hears     |s|^2 = E (1 + the sum of the senders' SNRs)
    it broadcasts         |x|^2 = power if |s|^2 > floor, and else 0
    the device hears    |s_v|^2 = E' (1 + SNR_v |x|^2)
"""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Floats, Ints
from motewise._runtime.compiling import jitable, kernel
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Setup
from motewise.alarm.plan.search.planner import plan_site
from motewise.alarm.plan.search.scenes import (
    by_device,
    draw_messages,
    planning_scenes,
)
from motewise.network.receiver import add_sender
from motewise.streams import generator

LINK_ERROR_DB = 10.0
_MOST_CHANNELS, _MOST_CHANNELS_AT_ONCE = 8, 3
_SURE_SNR = 1e9  # a stronger pilot is heard no better, and would swamp the sums
_SWEEPS = 30
_FEWEST_WAKINGS, _MOST_WAKINGS = 300, 3000  # of a mean device, in the first and the last sample
_MOST_PAIRS = 2.4e7  # of devices woken together, in a sample
_PAIRS_A_CALL = 4e6
# A pretended packet loss prefers two clear channels to one, which steadies the early sweeps.
_FIRST_LOSS, _LAST_LOSS = 0.1, 0.01
_REMEMBERED = 0.6  # of the costs that the earlier sweeps found
_TRUSTED_GAIN = 0.6


THRESHOLDS = np.array([4.0, 6.0, 8.0, 11.0, 15.0, 24.0, 64.0, np.finfo(float).max])
"""The energies, in units of the noise, above which a device may yield. The last is never."""
_LEVELS = len(THRESHOLDS)
MOST_GROUPS = 6  # so that there are 32 broadcasts
_REPEATS = (2**32 - 1) // (2**2 ** np.arange(MOST_GROUPS) - 1)


class Arbitration(NamedTuple):
    """The first slot of every device, each array (devices,)."""

    groups: Ints
    levels: Ints  # places in `THRESHOLDS`
    patterns: Ints


class ArbitrationSample(NamedTuple):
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


def design_arbitration(setup: Setup, floor: float, power: float) -> tuple[Ints, Floats, Ints]:
    """Groups and thresholds (devices,), and patterns (devices, slots).

    The gateway broadcasts at `power` where it hears more than `floor`. Where that tells too
    little, as at a low SNR, this is a plain plan and nobody yields.
    """
    search = _Search(setup, floor, power)
    design = search.optimise()
    thresholds = THRESHOLDS[design.levels]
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
    def __init__(self, setup: Setup, floor: float, power: float) -> None:
        self.setup, self.floor, self.power = setup, floor, power
        self.channels = min(setup.channels, _MOST_CHANNELS)
        self.groups = min(setup.channels, MOST_GROUPS)
        self.rng = generator(setup.seed, "arbitration")
        scenes = self.scenes = planning_scenes(setup.site)
        self.mean_woken = scenes.woken / scenes.detected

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

    def optimise(self) -> Arbitration:
        setup = self.setup
        # The strongest pilots are the surest to be heard, so they start in the highest group.
        rank = np.argsort(np.argsort(-setup.link_snr, kind="stable"))
        design = Arbitration(
            rank * self.groups // setup.devices,
            np.full(setup.devices, len(THRESHOLDS) // 2),
            1 << self.rng.integers(self.channels, size=setup.devices),
        )
        widths = np.bitwise_count(np.arange(1 << self.channels))
        widest = _MOST_CHANNELS_AT_ONCE if setup.options.multi_channel else 1
        choices = np.argsort(widths, kind="stable")[: np.count_nonzero(widths <= widest)]
        tables = new_tables(setup.devices, self.groups, len(widths), len(choices))
        sweeps = max(3, round(_SWEEPS * setup.options.effort))
        wakings = np.geomspace(_FEWEST_WAKINGS, _MOST_WAKINGS, sweeps)
        for size, loss in zip(wakings, np.geomspace(_FIRST_LOSS, _LAST_LOSS, sweeps), strict=True):
            sample = self.sample(size)
            enter(design, sample)
            tables.extra[...] *= _REMEMBERED
            costs = max(loss, setup.packet_loss) ** widths.astype(float)
            calls = math.ceil(len(sample.woken) * self.mean_woken / _PAIRS_A_CALL)
            for devices in np.array_split(self.rng.permutation(setup.devices), calls):
                checkpoint()
                improve(design, sample, devices, choices, costs, tables)
        return design

    def miss_ratio(self, design: Arbitration, plan: Ints) -> float:
        """The design's misses over a plain one-slot plan's, on fresh alarms."""
        sample = self.sample(2 * _MOST_WAKINGS)
        plain = design._replace(groups=np.zeros_like(design.groups), patterns=plan.copy())
        widths = np.bitwise_count(np.arange(1 << self.setup.channels)).astype(float)
        misses = []
        for one in (design, plain):
            enter(one, sample)
            misses.append(1 + count_misses(sample, self.setup.packet_loss**widths))
        return misses[0] / misses[1]

    def sample(self, wakings_each: float) -> ArbitrationSample:
        devices = self.setup.devices
        wanted = min(
            wakings_each * devices,
            _MOST_PAIRS * wakings_each / _MOST_WAKINGS / (self.mean_woken + 15),
        )
        checkpoint()
        starts, woken, _ = draw_messages(self.scenes, max(wanted, 100 * self.mean_woken), self.rng)
        alarms, wakings, channels = len(starts) - 1, len(woken), self.groups - 1
        errors = 10 ** (np.array([-1, 0, 1]) * LINK_ERROR_DB / 10)
        links = np.minimum(np.outer(self.setup.link_snr, errors), _SURE_SNR)
        return ArbitrationSample(
            starts,
            woken,
            links[woken, self.rng.integers(len(errors), size=wakings)],
            self.rng.standard_exponential((alarms, channels), np.float32),
            self.rng.standard_exponential((wakings, channels), np.float32),
            *by_device(starts, woken.astype(np.int32), devices),
            self.floor,
            self.power,
            np.empty((alarms, self.groups)),
            np.empty(wakings, np.uint32),
            np.empty(wakings, np.uint16),
        )


def new_tables(devices: int, groups: int, masks: int, choices: int) -> Tables:
    size = groups * _LEVELS * masks * masks
    extra = np.zeros((devices, groups, _LEVELS + 1, choices), np.float32)
    return Tables(np.zeros(size, np.int32), np.zeros(size + 1, np.int64), extra)


@kernel(allocates=False)
def enter(design: Arbitration, sample: ArbitrationSample) -> None:
    """Let a sample's devices follow a design."""
    sample.pilots.fill(0.0)
    for alarm in range(len(sample.uplink)):
        for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
            _follow(design, sample, alarm, waking)


@jitable
def _follow(design: Arbitration, sample: ArbitrationSample, alarm: int, waking: int) -> None:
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
def _energy(sample: ArbitrationSample, waking: int, channel: int, broadcast: int) -> float:
    heard = sample.snr[waking] * sample.power * (broadcast >> channel & 1)
    return float(sample.downlink[waking, channel] * (1 + heard))


@jitable
def _broadcasts(sample: ArbitrationSample, alarm: int, group: int, snr: float) -> tuple[int, int]:
    """The broadcast without one device of this group and SNR, and with it in the highest group."""
    total, without, highest = 1.0, 0, 0
    for channel in range(sample.uplink.shape[1]):
        total += sample.pilots[alarm, channel] - snr * (channel == group)
        without |= int(total * sample.uplink[alarm, channel] > sample.floor) << channel
        highest |= int((total + snr) * sample.uplink[alarm, channel] > sample.floor) << channel
    return without, highest


@jitable
def _others(sample: ArbitrationSample, alarm: int, own: int, broadcast: int) -> tuple[int, int]:
    """The channels that all wakings but one use and crowd, after a broadcast."""
    used = crowded = 0
    for waking in range(sample.starts[alarm], sample.starts[alarm + 1]):
        sends = int(np.int64(sample.sends[waking])) >> broadcast & (waking != own)
        used, crowded = add_sender(used, crowded, int(np.int64(sample.patterns[waking])) * sends)
    return used, crowded


@kernel(allocates=False)
def count_misses(sample: ArbitrationSample, costs: Floats) -> float:
    """The expected misses. `costs[mask]` is their chance if the channels in `mask` are clear."""
    misses = 0.0
    for alarm in range(len(sample.uplink)):
        used, crowded = _others(sample, alarm, -1, _broadcasts(sample, alarm, 0, 0.0)[0])
        misses += costs[used & ~crowded]
    return misses


@kernel(allocates=False)
def improve(
    design: Arbitration,
    sample: ArbitrationSample,
    devices: Ints,
    choices: Ints,
    costs: Floats,
    tables: Tables,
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
def _take_best(design: Arbitration, device: int, extra: Array, choices: Ints) -> None:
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
