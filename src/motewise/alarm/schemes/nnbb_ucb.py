"""NNBB that explores by upper confidence bounds: UCB1, with the buffer as a sliding window."""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.neural.learner import Learner, train
from motewise.alarm.schemes.neural.network import best_pattern, evaluate
from motewise.alarm.schemes.nnbb import NnbbSettings, all_channels, learner_bytes, new_learner
from motewise.streams import next_uniform

_UNTRIED = 1e200


class NnbbUcb(NamedTuple):
    learner: Learner
    bonus: float

    @staticmethod
    def device_bytes(channels: int, slots: int, options: NnbbSettings) -> int:
        return learner_bytes(channels, options)

    @classmethod
    def create(cls, setup: Setup) -> "NnbbUcb":
        return cls(new_learner(setup), setup.options.ucb_bonus)

    def pilot(self, device: int) -> int:
        return all_channels(self.learner)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.learner.network, device, context)
        values, replay = self.learner.network.values, self.learner.replay
        confidence = math.log(max(1, min(replay.seen[device], replay.outcomes.shape[1])))
        for pattern in range(len(values)):
            tries = replay.tries[device, pattern]
            if tries > 0:
                bonus = self.bonus * math.sqrt(confidence / tries)
            else:  # first, and in random order: devices that tried them in step would collide
                bonus = _UNTRIED * (1 + next_uniform(self.learner.streams, device))
            values[pattern] += bonus
        return best_pattern(values)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        train(self.learner, device, context, pattern, ack)
