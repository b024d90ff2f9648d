"""Slotted ALOHA: in each slot, with probability p, send on one random channel."""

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
    streams: Streams
    channels: int
    send_probability: float

    @classmethod
    def create(cls, setup: Setup) -> "Aloha":
        from motewise.alarm.plan.search.aloha import best_send_probability

        chance = setup.options.send_probability or best_send_probability(
            setup.site, setup.channels, setup.slots, setup.packet_loss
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
