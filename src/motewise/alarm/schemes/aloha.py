"""Slotted ALOHA, tuned for the network."""

from typing import NamedTuple

from pydantic import Field

from motewise._runtime.arrays import Complexes, Streams
from motewise._runtime.settings import Settings
from motewise.alarm.contract import Setup
from motewise.streams import next_uniform


class AlohaSettings(Settings):
    """Slotted ALOHA."""

    send_probability: float | None = Field(None, gt=0, le=1)
    """Chance of sending in a slot; by default the best one for the network."""


class Aloha(NamedTuple):
    """In each slot, with chance p, a waiting device sends on one random channel.

    Parameters: `aloha.send_probability`, which by default is the best p for the network.

    Reference: L. G. Roberts, "ALOHA packet system with and without slots and capture", 1975.

    >>> from motewise import compare_alarms
    >>> result = compare_alarms(schemes="aloha", devices=10, alarms=3000, runs=1)
    >>> bool(result.summary["success"][0] > 0.8)
    True
    """

    streams: Streams
    channels: int
    send_probability: float

    @classmethod
    def create(cls, setup: Setup) -> "Aloha":
        from motewise.alarm.plan.search.trial import best_send_probability

        chance = setup.options.send_probability or best_send_probability(
            setup.site, setup.channels, setup.slots, setup.packet_loss, setup.network
        )
        return cls(setup.streams, setup.channels, float(chance))

    def pilot(self, device: int) -> int:
        return 0

    def act(self, device: int, slot: int, context: Complexes) -> int:
        # One draw settles both: a channel past the last one stands for silence.
        channel = next_uniform(self.streams, device) * self.channels / self.send_probability
        return 1 << int(min(channel, self.channels)) & (1 << self.channels) - 1

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Nothing is learnt."""
