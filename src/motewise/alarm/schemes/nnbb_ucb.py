"""NNBB that explores by upper confidence bounds."""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.neural.learner import Learner
from motewise.alarm.schemes.neural.network import best_pattern, evaluate
from motewise.alarm.schemes.nnbb import NnbbBase, new_learner
from motewise.streams import next_uniform

_UNTRIED = 1e200


class _State(NamedTuple):
    learner: Learner
    bonus: float


class NnbbUcb(_State, NnbbBase):
    """NNBB that explores by UCB1, with the buffer as a sliding window. It sends the pattern that

        maximises  value + bonus sqrt(ln(samples) / the pattern's samples).

    Parameters: those of `Nnbb` without epsilon, and `nnbb.ucb_bonus`.

    Reference: named as future work in arXiv:2407.16877.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="nnbb-ucb", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    @classmethod
    def create(cls, setup: Setup) -> "NnbbUcb":
        return cls(new_learner(setup), setup.options.ucb_bonus)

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
