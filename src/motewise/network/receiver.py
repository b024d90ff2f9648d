"""Who is heard. This is the one rule; the planner's closed forms are held to it by tests."""

from functools import lru_cache
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import expose_methods, jitable
from motewise.network.settings import BANDS, RadioSettings
from motewise.streams import next_below, next_uniform

Mask = TypeVar("Mask", int, np.uint64)
_FADING_STEPS = 2**14


class Receiver(Protocol):
    """What one gateway makes of the frames that overlap on one channel.

    A `NamedTuple` of arrays and numbers is compiled; any other object runs as plain Python.

    >>> import numpy as np
    >>> receiver = Capture.create(RadioSettings(model="802.15.4", capture_db=3))
    >>> decoded = np.zeros(2, bool)
    >>> receiver.decode(np.array([1e-6, 4e-6]), decoded)
    >>> decoded.tolist()
    [False, True]
    """

    @classmethod
    def create(cls, radio: RadioSettings) -> Self:
        """The receiver for these settings."""

    def decode(self, powers: Floats, decoded: Bools) -> None:
        """Mark in `decoded`, all False at first, the frames that survive. `powers` are in mW."""


expose_methods(Receiver)


class Capture(NamedTuple):
    """A frame survives if power >= sensitivity + ratio * (the sum of the other frames' powers).

    With an infinite ratio and no sensitivity, that is the papers' rule: it must be alone.
    """

    ratio: float
    sensitivity: float  # mW

    @classmethod
    def create(cls, radio: RadioSettings) -> "Capture":
        return cls(10 ** (radio.phy.capture_db / 10), radio.sensitivity_mw)

    def decode(self, powers: Floats, decoded: Bools) -> None:
        strongest, others = 0, 0.0
        for frame in range(1, len(powers)):
            others += min(powers[frame], powers[strongest])
            strongest = frame if powers[frame] > powers[strongest] else strongest
        decoded[strongest] = survives(powers[strongest], others, self.ratio, self.sensitivity)


@jitable
def survives(power: float, others: float, ratio: float, sensitivity: float) -> bool:
    """`Capture`'s rule for one frame, amid `others` mW."""
    return (power - sensitivity) / ratio >= others


class Medium(NamedTuple):
    """The links to the gateways in one run, and room for one slot's work."""

    receiver: Receiver
    powers: Array  # (devices, gateways, BANDS), float32: mean mW; 0 where there is no link
    arrivals: Array  # the same shape: the chance that a frame which survives is not lost anyway
    bands: Ints  # (channels,): where each of the network's channels is, counted from channel 11
    listening: Ints  # (gateways,): a mask of the network's channels that each one receives
    jammed: int  # a mask of bands
    hopping: bool
    fading: Array  # from `fading_factors`
    ranks: Ints  # (devices,), scratch
    faded: Floats  # (devices,), scratch
    decoded: Bools  # (devices,), scratch

    def unshared(self) -> "Medium":
        """The same links, with room of its own for another thread."""
        return self._replace(
            ranks=self.ranks.copy(), faded=self.faded.copy(), decoded=self.decoded.copy()
        )


@lru_cache
def fading_factors(radio: RadioSettings) -> Array:
    """Equally likely factors on a frame's power, float32. Without fading there is just 1.

    They reach four standard deviations. Picking one is several times faster than a draw.
    """
    if not radio.phy.fading_db:
        return np.ones(1, np.float32)
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(_FADING_STEPS) + 0.5) / _FADING_STEPS).astype(np.float32)
    return 10 ** (quantiles * (radio.phy.fading_db / 10))


@jitable
def faded_power(
    medium: Medium, device: int, gateway: int, band: int, streams: Streams, stream: int
) -> float:
    """The mW at which one frame reaches a gateway."""
    power = float(medium.powers[device, gateway, band])
    if len(medium.fading) > 1:
        power *= float(medium.fading[next_below(streams, stream, len(medium.fading))])
    return power


@jitable
def arrives(
    medium: Medium, device: int, gateway: int, band: int, streams: Streams, stream: int
) -> bool:
    """Whether a frame that survived the others escapes its link's own losses too."""
    chance: float = medium.arrivals[device, gateway, band]
    return chance >= 1 or next_uniform(streams, stream) < chance


@jitable
def receive(
    medium: Medium, senders: Ints, patterns: Ints, streams: Streams, stream: int, heard: Ints
) -> None:
    """One slot, in which device `senders[k]` sends on the channels in the mask `patterns[k]`.

    Sets `heard[k]` to the channels on which some gateway got its frame.
    """
    used, hop = 0, next_below(streams, stream, BANDS) if medium.hopping else 0
    for rank in range(len(senders)):
        heard[rank] = 0
        used |= patterns[rank]
    for channel in range(len(medium.bands)):
        band, bit = (medium.bands[channel] + hop) % BANDS, 1 << channel
        if not used & bit or medium.jammed >> band & 1:
            continue
        for gateway in range(len(medium.listening)):
            count = 0
            for rank in range(len(senders) if medium.listening[gateway] & bit else 0):
                medium.ranks[count], power = rank, medium.powers[senders[rank], gateway, band]
                count += (patterns[rank] >> channel) & (power > 0)
            for frame in range(count):
                device, medium.decoded[frame] = senders[medium.ranks[frame]], False
                medium.faded[frame] = faded_power(medium, device, gateway, band, streams, stream)
            if count:
                medium.receiver.decode(medium.faded[:count], medium.decoded[:count])
            for frame in range(count):
                rank = medium.ranks[frame]
                if medium.decoded[frame] and arrives(
                    medium, senders[rank], gateway, band, streams, stream
                ):
                    heard[rank] |= bit


@jitable
def add_sender(used: Mask, crowded: Mask, pattern: Mask) -> tuple[Mask, Mask]:
    """A shortcut for the papers' channel (equation 7), on masks: one more sender joins the air.

    It returns the channels with a sender, and those with several. A frame arrives where
    `used & ~crowded`.
    """
    return used | pattern, crowded | used & pattern


@jitable
def lone_channels(patterns: Ints, count: int) -> int:
    """The channels that exactly one of the first `count` patterns uses."""
    used = crowded = 0
    for rank in range(count):
        used, crowded = add_sender(used, crowded, patterns[rank])
    return used & ~crowded
