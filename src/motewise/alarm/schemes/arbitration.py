"""The offline design of `arbitrated`: each device's group, threshold and pattern.

Devices take turns to choose their best triple against simulated alarms. Each sweep meets a fresh
and larger sample, so the noise anneals the search, and nothing is fitted to one sample. A device
also remembers part of what the earlier samples showed, which lets them be smaller. At each
alarm a link is as expected, or `LINK_ERROR_DB` stronger or weaker, so no choice relies on it.
"""

import math

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.threads import checkpoint
from motewise.alarm.contract import Setup
from motewise.alarm.plan.appraisal import require_detection
from motewise.alarm.plan.search.drawing import draw_messages, mean_woken
from motewise.alarm.plan.search.exact_scenes import detection
from motewise.alarm.plan.search.planner import plan_site, planning_scenes
from motewise.alarm.plan.search.scenes import by_device
from motewise.alarm.schemes.arbitration_sweep import (
    MOST_GROUPS,
    THRESHOLDS,
    Design,
    Sample,
    count_misses,
    enter,
    improve,
    new_tables,
)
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
        detected = float(scenes.weights @ detection(scenes))
        require_detection(detected, setup.site)
        self.mean_woken = float(scenes.weights @ mean_woken(scenes)) / detected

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

    def miss_ratio(self, design: Design, plan: Ints) -> float:
        """The design's misses over a plain one-slot plan's, on fresh alarms."""
        sample = self.sample(2 * _MOST_WAKINGS)
        plain = design._replace(groups=np.zeros_like(design.groups), patterns=plan.copy())
        widths = np.bitwise_count(np.arange(1 << self.setup.channels)).astype(float)
        misses = []
        for one in (design, plain):
            enter(one, sample)
            misses.append(1 + count_misses(sample, self.setup.packet_loss**widths))
        return misses[0] / misses[1]

    def sample(self, wakings_each: float) -> Sample:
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
        return Sample(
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
