"""The paper's multi-armed bandit."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from motewise._runtime.arrays import Complexes, Floats, Ints, Streams
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.exploration import Exploration, ExplorationSettings, explores
from motewise.streams import next_below


class MabSettings(ExplorationSettings):
    """The multi-armed bandit."""

    schedule: Literal["geometric", "harmonic"] = "geometric"
    """How tau falls over a device's n alarms: (1 - decay)^n, or the slower 1 / (1 + decay n)."""
    learning_rate: float = Field(1.0, gt=0, le=1)
    """The first tau."""
    decay: float = Field(0.015, ge=0, lt=1)
    """How fast tau falls."""


class Mab(NamedTuple):
    """Each device keeps a value Q for each pattern, and sends the best, or with chance epsilon any.

    After each slot, Q[pattern] <- (1 - tau) Q[pattern] + tau ack. Both tau and epsilon fall with
    the device's own alarms.

    Parameters: the `mab` settings (`MabSettings`), such as `schedule` and `epsilon_floor`.

    Reference: the MAB benchmark of arXiv:2407.16877, equation 15.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="mab", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    streams: Streams
    values: Floats  # (devices, slots, patterns)
    best: Ints  # (devices, slots): the lowest pattern of the highest value
    rates: Floats  # (devices, slots): tau
    decisions: Ints  # (devices, slots)
    exploration: Exploration
    learning_rate: float
    decay: float
    geometric: bool

    @staticmethod
    def device_bytes(channels: int, slots: int, options: MabSettings) -> int:
        return 8 * slots << channels

    @classmethod
    def create(cls, setup: Setup) -> "Mab":
        options: MabSettings = setup.options
        shape = setup.devices, setup.slots
        return cls(
            setup.streams,
            np.zeros((*shape, 2**setup.channels)),
            np.zeros(shape, np.int64),
            np.full(shape, options.learning_rate),
            np.zeros(shape, np.int64),
            options.exploration(),
            options.learning_rate,
            options.decay,
            options.schedule == "geometric",
        )

    def pilot(self, device: int) -> int:
        return 0

    def act(self, device: int, slot: int, context: Complexes) -> int:
        exploring = explores(self.exploration, self.decisions[device, slot], self.streams, device)
        any_pattern = next_below(self.streams, device, self.values.shape[2])
        best: int = self.best[device, slot]
        return any_pattern if exploring else best

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        values, rate = self.values[device, slot], self.rates[device, slot]
        best = self.best[device, slot]
        highest = values[best]
        values[pattern] = value = (1 - rate) * values[pattern] + rate * ack
        overtakes = (value > highest) | ((value == highest) & (pattern < best))
        best = pattern if overtakes else best
        if (pattern == best) & (value < highest):  # only a fall of the best needs a search
            highest = -1.0
            for other in range(len(values)):
                best = other if values[other] > highest else best
                highest = max(highest, values[other])
        self.best[device, slot] = best

        self.decisions[device, slot] += 1
        if self.geometric:
            # Subnormal numbers are very slow, and a rate that small changes no ranking.
            self.rates[device, slot] = rate * (1 - self.decay) if rate > 1e-290 else 0.0
        else:
            slowing = 1 + self.decay * self.decisions[device, slot]
            self.rates[device, slot] = self.learning_rate / slowing
