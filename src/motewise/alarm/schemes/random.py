"""The paper's random selection: any of the 2^M patterns, with equal chance."""

from typing import NamedTuple

from motewise._runtime.arrays import Complexes, Streams
from motewise.alarm.contract import Setup
from motewise.streams import next_below


class Random(NamedTuple):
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
