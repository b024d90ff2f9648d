"""Who sends in one slot, annealed on sampled alarms.

Any receiver can be asked about each alarm, and `sweep_any` does so. The built-in one needs only the
sum and the two strongest of the frames on each channel at each gateway, which makes `sweep` many
times faster. A frame that would be lost anyway has a negative power: it still interferes.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.plan.search.annealing import draw_choice
from motewise.network.receiver import Capture, Receiver, survives

_SUM, _STRONGEST, _SECOND = range(3)
_TIE_BREAK = 1e-9  # so that devices with nothing to choose by do not all take one channel
_ROUNDING = 1e-12


class Contest(NamedTuple):
    """One slot. An entry is one woken device in one alarm, and entries are in order of device."""

    starts: Ints  # (devices + 1,)
    alarms: Array  # (entries,), uint32
    powers: Array  # (entries, channels, gateways), float32 mW
    weights: Floats  # (alarms,), of each message that does not arrive
    miss_weight: float  # of each alarm of which none does
    toll: float  # a try must save this share of its device's cost
    order: Ints  # the devices that choose anew,
    heats: Floats  # once at each of these
    allowed: Ints  # (devices,), a mask of the channels that each may take
    chosen: Ints  # (devices,), a channel, or -1 for silence
    costs: Floats  # (1 + channels,), of one device's silence and of each channel
    streams: Streams
    heard: Bools  # (entries,), those that arrive in the end


class Woken(NamedTuple):
    """A contest's entries by alarm, and room for one receiver's work."""

    starts: Ints  # (alarms + 1,)
    devices: Array  # (entries,)
    entries: Array  # (entries,)
    frames: Ints  # (devices,), the entries on the air
    powers: Floats  # (devices,)
    decoded: Bools  # (devices,)


@kernel(allocates=False)
def sweep(contest: Contest, receiver: Capture, air: Floats) -> None:
    """Play a contest. `air` is zeros, (alarms, channels, gateways, 3)."""
    chosen = contest.chosen
    for turn in range(len(contest.heats) + 1):
        if turn:  # a frame that was taken out left a guess behind
            air.fill(0.0)
        for device in range(len(chosen)):
            _shift(contest, air, device, chosen[device], 1.0)
        for device in contest.order[: len(contest.order) * (turn < len(contest.heats))]:
            _price(contest, receiver, air, device)
            channel = _choose(contest, device, contest.heats[turn])
            if channel != chosen[device]:
                _shift(contest, air, device, chosen[device], -1.0)
                _shift(contest, air, device, channel, 1.0)
                chosen[device] = channel
    for device in range(len(chosen)):
        channel = chosen[device]
        for entry in range(contest.starts[device], contest.starts[device + 1] * (channel >= 0)):
            for gateway in range(contest.powers.shape[2]):
                power, alarm = contest.powers[entry, channel, gateway], contest.alarms[entry]
                strongest = power == air[alarm, channel, gateway, _STRONGEST]
                total = air[alarm, channel, gateway, _SUM]
                contest.heard[entry] |= strongest & _arrives(receiver, power, total)


def sweep_any(contest: Contest, receiver: Receiver, woken: Woken) -> None:
    """`sweep`, for any receiver."""
    costs, chosen = contest.costs, contest.chosen
    for heat in contest.heats:
        for device in contest.order:
            costs.fill(0.0)
            for alarm in contest.alarms[contest.starts[device] : contest.starts[device + 1]]:
                silent = 0
                for choice in range(len(costs)):
                    chosen[device] = choice - 1
                    arrived = _play_alarm(contest, receiver, woken, alarm)
                    silent = silent if choice else arrived
                    costs[choice] += contest.weights[alarm] * (1 + silent - arrived)
                    costs[choice] += contest.miss_weight * (arrived == 0)
            chosen[device] = _choose(contest, device, heat)
    for alarm in range(len(woken.starts) - 1):
        _play_alarm(contest, receiver, woken, alarm)


@jitable
def _choose(contest: Contest, device: int, heat: float) -> int:
    """A channel by its cost, or -1."""
    costs, channels = contest.costs, len(contest.costs) - 1
    for channel in range(channels):
        barred = not contest.allowed[device] >> channel & 1
        toll = contest.toll + _TIE_BREAK * ((channel + device) % channels)
        costs[channel + 1] = np.inf if barred else costs[channel + 1] * (1 + toll)
    return draw_choice(costs, channels + 1, heat, contest.streams) - 1


@jitable
def _play_alarm(contest: Contest, receiver: Receiver, woken: Woken, alarm: int) -> int:
    """Mark the alarm's entries that arrive, and count them."""
    first, last, arrived = woken.starts[alarm], woken.starts[alarm + 1], 0
    for entry in woken.entries[first:last]:
        contest.heard[entry] = False
    for channel in range(contest.powers.shape[1]):
        for gateway in range(contest.powers.shape[2]):
            count = 0
            for at in range(first, last):
                entry = woken.frames[count] = woken.entries[at]
                woken.powers[count] = abs(contest.powers[entry, channel, gateway])
                woken.decoded[count] = False
                count += contest.chosen[woken.devices[at]] == channel and woken.powers[count] > 0
            if count:
                receiver.decode(woken.powers[:count], woken.decoded[:count])
            for frame in range(count):
                entry = woken.frames[frame]
                if woken.decoded[frame] and contest.powers[entry, channel, gateway] > 0:
                    arrived += not contest.heard[entry]
                    contest.heard[entry] = True
    return arrived


@jitable
def _arrives(receiver: Capture, strongest: float, total: float) -> bool:
    others = total * (1 - _ROUNDING) - strongest
    return (strongest > 0) & survives(strongest, others, receiver.ratio, receiver.sensitivity)


@jitable
def _price(contest: Contest, receiver: Capture, air: Floats, device: int) -> None:
    """The cost of a device's alarms if it stays silent, then if it takes each channel."""
    _, channels, gateways = contest.powers.shape
    costs, own, silent = contest.costs, contest.chosen[device], 0.0
    for channel in range(channels):
        costs[channel + 1] = 0.0
    for entry in range(np.uint64(contest.starts[device]), np.uint64(contest.starts[device + 1])):
        alarm = contest.alarms[entry]
        before = after = 0
        for channel in range(channels):
            for gateway in range(gateways):
                power = contest.powers[entry, channel, gateway]
                total = air[alarm, channel, gateway, _SUM] - abs(power) * (channel == own)
                is_ours = (channel == own) & (power == air[alarm, channel, gateway, _STRONGEST])
                strongest = air[alarm, channel, gateway, np.uint64(_STRONGEST + is_ours)]
                winner = power if abs(power) > abs(strongest) else strongest
                before |= _arrives(receiver, strongest, total) << channel
                after |= _arrives(receiver, winner, total + abs(power)) << channel
        weight = contest.weights[alarm]
        silent += weight + contest.miss_weight * (before == 0)
        for channel in range(channels):
            bit = 1 << channel
            gain = (after >> channel & 1) - (before >> channel & 1)
            missed = before & ~bit | after & bit == 0
            costs[channel + 1] += weight * (1 - gain) + contest.miss_weight * missed
    costs[0] = silent


@kernel(allocates=False, forceinline=False)
def _shift(contest: Contest, air: Floats, device: int, channel: int, sign: float) -> None:
    """Add a device's frames to a channel (sign 1) or take them out (sign -1)."""
    for entry in range(contest.starts[device], contest.starts[device + 1] * (channel >= 0)):
        alarm = contest.alarms[entry]
        for gateway in range(contest.powers.shape[2]):
            power = float(contest.powers[entry, channel, gateway])
            total = air[alarm, channel, gateway, _SUM] + sign * abs(power)
            first = air[alarm, channel, gateway, _STRONGEST]
            second = air[alarm, channel, gateway, _SECOND]
            if sign > 0:
                weaker = first if abs(power) > abs(first) else power
                first = power if abs(power) > abs(first) else first
                second = weaker if abs(weaker) > abs(second) else second
            elif total <= _ROUNDING * abs(power):
                total = first = second = 0.0
            elif abs(power) >= abs(second):  # the new second is a guess, right if no third is left
                first = second if abs(power) >= abs(first) else first
                second = min(abs(second), total - abs(first))
            air[alarm, channel, gateway, _SUM] = total
            air[alarm, channel, gateway, _STRONGEST] = first
            air[alarm, channel, gateway, _SECOND] = second
