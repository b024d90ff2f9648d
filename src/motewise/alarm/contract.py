"""What an access scheme is given, and what it must do."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from motewise._runtime.arrays import Complexes, Floats, Streams
from motewise._runtime.compiling import expose_methods
from motewise.network.site import Site


@dataclass(frozen=True)
class Setup:
    """What is known when a network is commissioned, before its first alarm."""

    devices: int
    channels: int
    slots: int
    streams: Streams
    """(devices,): each device's own generator, for `next_uniform` and `next_below`."""
    seed: int
    """For work done offline, such as drawing first weights or planning."""
    site: Site
    """The floor plan. A scheme that learns from the ACK alone must leave it unread."""
    link_snr: Floats
    """(devices,): mean signal-to-noise ratio of each link to the base station, as a factor."""
    packet_loss: float
    options: Any
    """The scheme's own settings; for a user's scheme, the `custom` settings as a dictionary."""


class Scheme(Protocol):
    """The state of all devices, and the rule that each follows on its own part of it.

    A `NamedTuple` of arrays and numbers is compiled; any other object runs as plain Python.
    Pilots and patterns are bit masks: bit m stands for channel m + 1, and 0 is silence.
    """

    @classmethod
    def create(cls, setup: Setup) -> Self:
        """The state before the first alarm."""

    def pilot(self, device: int) -> int:
        """The channels on which a woken device sends a unit pilot symbol; 0 for no pilot."""

    def act(self, device: int, slot: int, context: Complexes) -> int:
        """The pattern for `slot`, from 0. `context` is (channels,), and zero without pilots."""

    def learn(self, device: int, slot: int, context: Complexes, pattern: int, ack: bool) -> None:
        """Take in whether the device heard an ACK after it used `pattern`."""


expose_methods("pilot", "act", "learn")
