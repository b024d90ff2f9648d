"""NNBB that explores by Thompson sampling."""

import math
from typing import NamedTuple

from motewise._runtime.arrays import Complexes
from motewise.alarm.contract import Setup
from motewise.alarm.schemes.neural.learner import Learner
from motewise.alarm.schemes.neural.network import best_pattern, evaluate
from motewise.alarm.schemes.nnbb import NnbbBase, new_learner
from motewise.streams import next_complex_normal


class _State(NamedTuple):
    learner: Learner
    spread: float


class NnbbThompson(_State, NnbbBase):
    """NNBB that explores by Thompson sampling: it sends the pattern with the highest draw of

        N(value, spread^2 / (1 + the pattern's samples in the buffer)).

    Parameters: those of `Nnbb` without epsilon, and `nnbb.thompson_spread`.

    Reference: named as future work in arXiv:2407.16877.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="nnbb-thompson", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    @classmethod
    def create(cls, setup: Setup) -> "NnbbThompson":
        return cls(new_learner(setup), setup.options.thompson_spread)

    def act(self, device: int, slot: int, context: Complexes) -> int:
        evaluate(self.learner.network, device, context)
        values, tries = self.learner.network.values, self.learner.replay.tries[device]
        for pattern in range(0, len(values), 2):
            pair = self.spread * next_complex_normal(self.learner.streams, device)
            values[pattern] += pair.real * math.sqrt(2 / (1 + tries[pattern]))
            values[pattern + 1] += pair.imag * math.sqrt(2 / (1 + tries[pattern + 1]))
        return best_pattern(values)
