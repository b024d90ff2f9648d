"""Who sends in one slot, priced on sampled alarms.

A device's choices are silence, then each channel. One that may use several channels drops a random
one, and then may switch any one on or off. A frame that would be lost anyway
has a negative power: it still interferes.
"""

from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.plan.search.exact import count_bits
from motewise.alarm.plan.search.scenes import span
from motewise.network.receiver import survives
from motewise.streams import next_below

_SUM, _STRONGEST, _SECOND = range(3)
_ROUNDING = 1e-12


class Aim(NamedTuple):
    """What counts in a slot, beside the messages that are left waiting."""

    miss_weight: float = 0.0  # of each alarm of which no message arrives
    inertia: float = 0.0  # the cost of any change
    multi_channel: bool = False


class Slot(NamedTuple):
    """A `Landscape` for the built-in receiver, `Capture`.

    That needs only the sum and the two strongest of the frames on each channel at each gateway,
    which makes it many times faster than `AnySlot`. An entry is one woken device in one alarm, and
    entries are in order of device.
    """

    starts: Ints  # (devices + 1,)
    alarms: Array  # (entries,), uint32
    powers: Array  # (entries, channels, gateways), float32 mW
    weights: Floats  # (alarms,), of each message that does not arrive
    aim: Aim
    masks: Ints  # (devices,), of the channels on which each sends
    offered: Ints  # (1 + channels,), the masks that the choices stand for
    streams: Streams
    heard: Bools  # (entries,), those that arrive in the end
    receiver: Any
    air: Any  # (alarms, channels, gateways, 3)

    def price(self, device: int, costs: Floats) -> None:
        _, channels, gateways = self.powers.shape
        _offer(self, device, costs)
        for entry in span(self.starts, device):
            alarm = self.alarms[entry]
            without = joined = 0  # the channels that deliver without this device, and with it
            for channel in range(channels):
                is_on = self.masks[device] >> channel & 1
                for gateway in range(gateways):
                    power = self.powers[entry, channel, gateway]
                    air = self.air[alarm, channel, gateway]
                    total = air[_SUM] - abs(power) * is_on
                    rival = air[_STRONGEST + (is_on & (power == air[_STRONGEST]))]
                    winner = power if abs(power) > abs(rival) else rival
                    without |= _arrives(self, rival, total) << channel
                    joined |= _arrives(self, winner, total + abs(power)) << channel
            for choice, mask in enumerate(self.offered):
                arrived = count_bits(np.uint64(without & ~mask | joined & mask))
                costs[choice] += _loss(self, alarm, arrived, count_bits(np.uint64(without)))

    def move(self, device: int, choice: int) -> None:
        own, mask = self.masks[device], self.offered[choice]
        _shift(self, device, own & ~mask, -1)
        _shift(self, device, mask & ~own, 1)
        self.masks[device] = mask

    def settle(self, last: bool) -> None:
        self.air.fill(0.0)  # a frame that was taken out left a guess behind
        for device, mask in enumerate(self.masks):
            _shift(self, device, mask, 1)
        for device, mask in enumerate(self.masks):
            if last:
                _shift(self, device, mask, 0)


class AnySlot(Slot):
    """The same for any receiver, which is asked about each alarm.

    Its `air` holds the entries by alarm, as `by_device` gives them. Then come three arrays
    (devices,) for the frames on one channel: their entries, their powers, and which are decoded.
    """

    def price(self, device: int, costs: Floats) -> None:
        _offer(self, device, costs)
        for entry in span(self.starts, device):
            alarm, without = self.alarms[entry], 0
            for choice, mask in enumerate(self.offered):
                self.masks[device] = mask
                arrived = _play_alarm(self, alarm)
                without = without if choice else arrived
                costs[choice] += _loss(self, alarm, arrived, without)

    def move(self, device: int, choice: int) -> None:
        self.masks[device] = self.offered[choice]

    def settle(self, last: bool) -> None:
        for alarm in range(len(self.weights) * last):
            _play_alarm(self, alarm)


@jitable
def _offer(slot: Slot, device: int, costs: Floats) -> None:
    own, dropped = slot.masks[device], 1 << next_below(slot.streams, 0, len(costs) - 1)
    for choice in range(len(costs)):
        mask = slot.offered[choice] = own * slot.aim.multi_channel & ~dropped ^ 1 << choice >> 1
        costs[choice] = slot.aim.inertia * (mask != own)


@jitable
def _loss(slot: Slot, alarm: int, arrived: int, without: int) -> float:
    """If so many of an alarm's messages arrive, and so many `without` the device."""
    return float(
        slot.weights[alarm] * (1 + without - arrived) + slot.aim.miss_weight * (arrived == 0)
    )


@jitable
def _arrives(slot: Slot, strongest: float, total: float) -> bool:
    others, (ratio, sensitivity) = total * (1 - _ROUNDING) - strongest, slot.receiver
    return (strongest > 0) & survives(strongest, others, ratio, sensitivity)


@kernel(allocates=False, forceinline=False)
def _shift(slot: Slot, device: int, mask: int, sign: int) -> None:
    """Add a device's frames to some channels (1), take them out (-1), or mark those heard (0)."""
    _, channels, gateways = slot.powers.shape
    for channel in range(channels):
        for entry in span(slot.starts, device) if mask >> channel & 1 else range(0):
            for gateway in range(gateways):
                power = float(slot.powers[entry, channel, gateway])
                air = slot.air[slot.alarms[entry], channel, gateway]
                total, first, second = air[_SUM] + sign * abs(power), air[_STRONGEST], air[_SECOND]
                if sign > 0:
                    first, weaker = (power, first) if abs(power) > abs(first) else (first, power)
                    second = weaker if abs(weaker) > abs(second) else second
                elif not sign:
                    slot.heard[entry] |= (power == first) & _arrives(slot, power, total)
                elif total <= _ROUNDING * abs(power):
                    total = first = second = 0.0
                elif abs(power) >= abs(second):  # the new second is a guess, right if none is left
                    first = second if abs(power) >= abs(first) else first
                    second = min(abs(second), total - abs(first))
                air[_SUM], air[_STRONGEST], air[_SECOND] = total, first, second


@jitable
def _play_alarm(slot: Slot, alarm: int) -> int:
    """Mark the alarm's entries that arrive, and count them."""
    starts, devices, entries, frames, powers, decoded = slot.air
    _, channels, gateways = slot.powers.shape
    arrived = 0
    for at in span(starts, alarm):
        slot.heard[entries[at]] = False
    for channel in range(channels):
        for gateway in range(gateways):
            count = 0
            for at in span(starts, alarm):
                entry = frames[count] = entries[at]
                powers[count], decoded[count] = abs(slot.powers[entry, channel, gateway]), False
                count += slot.masks[devices[at]] >> channel & (powers[count] > 0)
            if count:
                slot.receiver.decode(powers[:count], decoded[:count])
            for frame, entry in enumerate(frames[:count]):
                if decoded[frame] and slot.powers[entry, channel, gateway] > 0:
                    arrived += not slot.heard[entry]
                    slot.heard[entry] = True
    return arrived
