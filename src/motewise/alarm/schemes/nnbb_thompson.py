"""NNBB that explores by Thompson sampling: a Gaussian draw about each of the network's values.

The variance falls with the samples of that pattern in the buffer, as the output bias's would.
"""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.neural.learner import Learner, train
from motewise.alarm.schemes.neural.network import best_pattern, evaluate
from motewise.alarm.schemes.nnbb import NnbbSettings, all_channels, learner_bytes, new_learner
from motewise.streams import next_complex_normal


class NnbbThompson(NamedTuple):
    learner: Learner
    spread: float

    @staticmethod
    def device_bytes(channels: int, slots: int, options: NnbbSettings) -> int:
        return learner_bytes(channels, options)

    @classmethod
    def create(cls, setup: Setup) -> "NnbbThompson":
        return cls(new_learner(setup), setup.options.thompson_spread)

    def pilot(self, device: int) -> int:
        return all_channels(self.learner)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.learner.network, device, context)
        values, tries = self.learner.network.values, self.learner.replay.tries[device]
        for pattern in range(0, len(values), 2):
            pair = self.spread * next_complex_normal(self.learner.streams, device)
            values[pattern] += pair.real * math.sqrt(2 / (1 + tries[pattern]))
            values[pattern + 1] += pair.imag * math.sqrt(2 / (1 + tries[pattern + 1]))
        return best_pattern(values)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        train(self.learner, device, context, pattern, ack)
