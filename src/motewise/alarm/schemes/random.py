"""The paper's random selection."""

from typing import NamedTuple

from motewise._runtime.arrays import Complexes, Streams
from motewise.alarm.contract import Setup
from motewise.streams import next_below


class Random(NamedTuple):
    """Each woken device sends any of the 2^M patterns, silence included, with equal chance.

    Parameters: none.

    Reference: the "random selection" benchmark of arXiv:2407.16877.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="random", devices=1, channels=1, runs=1)
    >>> round(float(result.summary["success"][0]), 1)
    0.5
    """

    streams: Streams
    patterns: int

    @classmethod
    def create(cls, setup: Setup) -> "Random":
        return cls(setup.streams, 2**setup.channels)

    def pilot(self, device: int) -> int:
        return 0

    def act(self, device: int, slot: int, context: Complexes) -> int:
        return next_below(self.streams, device, self.patterns)

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""
