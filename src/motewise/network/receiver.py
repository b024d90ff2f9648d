"""Who is heard. This is the one rule; the planner's closed forms are held to it by tests."""

import math
from typing import NamedTuple, Protocol, Self

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import expose_methods, jitable
from motewise.network.settings import BANDS, RadioSettings
from motewise.streams import next_below, next_complex_normal, next_uniform

_NEPERS_A_DB = math.log(10) / 10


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
        if not radio.is_physical:
            return cls(math.inf, 0.0)
        return cls(10 ** (radio.capture_db / 10), 10 ** (radio.sensitivity_dbm / 10))

    def decode(self, powers: Floats, decoded: Bools) -> None:
        strongest, others = 0, 0.0
        for frame in range(1, len(powers)):
            others += min(powers[frame], powers[strongest])
            if powers[frame] > powers[strongest]:
                strongest = frame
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
    fading_db: float
    ranks: Ints  # (devices,), scratch
    faded: Floats  # (devices,), scratch
    decoded: Bools  # (devices,), scratch

    def unshared(self) -> "Medium":
        """The same links, with room of its own for another thread."""
        ranks, faded, decoded = self.ranks.copy(), self.faded.copy(), self.decoded.copy()
        return self._replace(ranks=ranks, faded=faded, decoded=decoded)


@jitable
def faded_power(
    medium: Medium, device: int, gateway: int, band: int, streams: Streams, stream: int
) -> float:
    """The mW at which one frame reaches a gateway."""
    power = float(medium.powers[device, gateway, band])
    if medium.fading_db > 0 and power > 0:
        normal = math.sqrt(2) * next_complex_normal(streams, stream).real
        power *= math.exp(_NEPERS_A_DB * medium.fading_db * normal)
    return power


@jitable
def receive(
    medium: Medium,
    senders: Ints,
    patterns: Ints,
    hop: int,
    streams: Streams,
    stream: int,
    heard: Ints,
) -> int:
    """One slot, in which device `senders[k]` sends on the channels in the mask `patterns[k]`.

    Sets `heard[k]` to the channels on which some gateway got its frame, and returns their union.
    Every channel is `hop` bands above its place. A medium that hops draws that itself.
    """
    used = received = 0
    if medium.hopping:
        hop = next_below(streams, stream, BANDS)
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
                if patterns[rank] & bit and medium.powers[senders[rank], gateway, band] > 0:
                    power = faded_power(medium, senders[rank], gateway, band, streams, stream)
                    medium.ranks[count], medium.faded[count] = rank, power
                    medium.decoded[count] = False
                    count += 1
            if count:
                medium.receiver.decode(medium.faded[:count], medium.decoded[:count])
            for frame in range(count):
                if medium.decoded[frame]:
                    rank = medium.ranks[frame]
                    arrival = medium.arrivals[senders[rank], gateway, band]
                    if arrival >= 1 or next_uniform(streams, stream) < arrival:
                        heard[rank] |= bit
                        received |= bit
    return received


@jitable
def lone_channels(patterns: Ints, count: int, busy: int) -> int:
    """A shortcut for the papers' channel (equation 7): the channels with exactly one sender.

    It reads the first `count` patterns. Other traffic spoils the channels in the mask `busy`.
    """
    used = crowded = busy
    for rank in range(count):
        crowded |= used & patterns[rank]
        used |= patterns[rank]
    return used & ~crowded
