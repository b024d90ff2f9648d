"""Priority by pilots: a device that hears a higher group's pilot leaves the first slot to it."""

import math
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Complexes, Floats, Ints
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.planned import PlannedSettings

_FLOOR = 7.0
"""The energy, in units of its noise, that the gateway takes for a pilot.

Noise alone passes it once in 1,100 times.
"""


class ArbitratedSettings(PlannedSettings):
    """The design that `arbitrated` follows."""

    multi_channel: bool = True
    """Let a device send on several channels at once; its pilot needs such a radio anyway."""


class Arbitrated(NamedTuple):
    """Devices in priority groups, designed offline from the layout.

    Group g, from 0, sends its pilot on channels g and up. The gateway answers at one fixed power
    on each channel where it hears a pilot. A device listens on the channels below g, which only
    higher groups use, and yields if the energy there passes its threshold. Later slots follow a
    plain plan. The broadcast has a device's power, unless `broadcast_db` gives another.

    Parameters: the `arbitrated` settings (`ArbitratedSettings`).

    Reference: it uses the pilot and broadcast phases of arXiv:2407.16877, equations 10 and 11.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="arbitrated", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["miss"][0] < 0.02)
    True
    """

    groups: Ints  # (devices,): 0 is the highest, and never yields
    thresholds: Floats  # (devices,): energy, in units of the receiver's noise
    patterns: Ints  # (devices, slots)
    yielded_patterns: Ints  # (devices, slots): used instead after hearing a higher group
    channels: int
    # The gateway's part. The defaults are the paper's, which repeats what it hears.
    broadcast_floor: float = 0.0
    broadcast_gain: float = 1.0
    broadcast_limit: float = math.inf

    @classmethod
    def create(cls, setup: Setup) -> "Arbitrated":
        from motewise.alarm.schemes.arbitration import design_arbitration

        power = setup.broadcast_limit if math.isfinite(setup.broadcast_limit) else 1.0
        groups, thresholds, patterns = design_arbitration(setup, _FLOOR, power)
        yielded = np.where(np.arange(setup.slots) == 0, 0, patterns)
        if setup.slots > 1:  # noise alone must never silence the only device that woke
            yielded[:, -1] = np.where(yielded.any(axis=1), yielded[:, -1], patterns[:, 0])
        gain = math.sqrt(power / _FLOOR)  # all that passes the floor reaches the limit
        return cls(groups, thresholds, patterns, yielded, setup.channels, _FLOOR, gain, power)

    def pilot(self, device: int) -> int:
        mask: int = (1 << self.channels) - (1 << self.groups[device])
        return mask

    def act(self, device: int, slot: int, context: Complexes) -> int:
        energy = 0.0
        for channel in range(self.groups[device]):
            heard = context[channel]
            energy += heard.real * heard.real + heard.imag * heard.imag
        table = self.yielded_patterns if energy > self.thresholds[device] else self.patterns
        pattern: int = table[device, slot]
        return pattern

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""
