"""Who sends in one slot, annealed on sampled alarms under the built-in receiver.

For speed, an alarm keeps only the sum and the two strongest of the frames on each channel at each
of a few gateways. A frame that would be lost anyway has a negative power: it still interferes.
"""

from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Array, Bools, Floats, Ints, Streams
from motewise._runtime.compiling import jitable, kernel
from motewise.alarm.plan.search.annealing import draw_choice
from motewise.network.receiver import survives

_SUM, _STRONGEST, _SECOND = range(3)
_TIE_BREAK = 1e-9  # so that devices with nothing to choose by do not all take one channel
_ROUNDING = 1e-12


class Contest(NamedTuple):
    """One slot. Entries are in order of device."""

    starts: Ints  # (devices + 1,)
    alarms: Array  # (entries,)
    powers: Array  # (entries, channels, gateways), float32 mW
    weights: Floats  # (alarms,), of each message that does not arrive
    miss_weight: float  # of each alarm of which none does
    toll: float  # a try must save this share of its device's cost
    air: Floats  # (alarms, channels, gateways, 3)
    ratio: float
    sensitivity: float
    allowed: Ints  # (devices,), a mask of the channels that each may take
    chosen: Ints  # (devices,), a channel, or -1 for silence


@kernel(allocates=False)
def sweep(
    contest: Contest, order: Ints, heats: Floats, costs: Floats, streams: Streams, heard: Bools
) -> None:
    """Let the devices in `order` choose anew at each heat, then mark the entries that arrive."""
    channels, chosen = contest.powers.shape[1], contest.chosen
    for device in range(len(chosen)):
        _shift(contest, device, 1.0)
    for heat in heats:
        for device in order:
            _shift(contest, device, -1.0)
            _price(contest, device, costs)
            choice = draw_choice(costs, channels + 1, heat, streams)
            chosen[device] = choice - 1
            _shift(contest, device, 1.0)
    for device in range(len(chosen)):
        channel = chosen[device]
        for entry in range(contest.starts[device], contest.starts[device + 1] * (channel >= 0)):
            for gateway in range(contest.powers.shape[2]):
                power, alarm = contest.powers[entry, channel, gateway], contest.alarms[entry]
                if power == contest.air[alarm, channel, gateway, _STRONGEST]:
                    total = contest.air[alarm, channel, gateway, _SUM]
                    heard[entry] |= _arrives(contest, power, total)


@jitable
def _arrives(contest: Contest, strongest: float, total: float) -> bool:
    others = total * (1 - _ROUNDING) - strongest
    return (strongest > 0) & survives(strongest, others, contest.ratio, contest.sensitivity)


@kernel(allocates=False)
def _price(contest: Contest, device: int, costs: Floats) -> None:
    """The cost of a device's alarms if it stays silent, then if it takes each channel."""
    _, channels, gateways = contest.powers.shape
    for choice in range(channels + 1):
        costs[choice] = 0.0
    for entry in range(contest.starts[device], contest.starts[device + 1]):
        alarm = contest.alarms[entry]
        before = after = 0
        for channel in range(channels):
            for gateway in range(gateways):
                total = contest.air[alarm, channel, gateway, _SUM]
                strongest = contest.air[alarm, channel, gateway, _STRONGEST]
                power = contest.powers[entry, channel, gateway]
                winner = power if abs(power) > abs(strongest) else strongest
                before |= _arrives(contest, strongest, total) << channel
                after |= _arrives(contest, winner, total + abs(power)) << channel
        weight = contest.weights[alarm]
        costs[0] += weight + contest.miss_weight * (before == 0)
        for channel in range(channels):
            bit = 1 << channel
            gain = (after >> channel & 1) - (before >> channel & 1)
            missed = before & ~bit | after & bit == 0
            costs[channel + 1] += weight * (1 - gain) + contest.miss_weight * missed
    for channel in range(channels):
        barred = not contest.allowed[device] >> channel & 1
        toll = contest.toll + _TIE_BREAK * ((channel + device) % channels)
        costs[channel + 1] = np.inf if barred else costs[channel + 1] * (1 + toll)


@kernel(allocates=False)
def _shift(contest: Contest, device: int, sign: float) -> None:
    """Add a device's frames to the air (sign 1) or take them out (sign -1)."""
    channel, air = contest.chosen[device], contest.air
    for entry in range(contest.starts[device], contest.starts[device + 1] * (channel >= 0)):
        alarm = contest.alarms[entry]
        for gateway in range(contest.powers.shape[2]):
            power = float(contest.powers[entry, channel, gateway])
            total = air[alarm, channel, gateway, _SUM] + sign * abs(power)
            first = air[alarm, channel, gateway, _STRONGEST]
            second = air[alarm, channel, gateway, _SECOND]
            if sign > 0:
                if abs(power) > abs(first):
                    first, second = power, first
                elif abs(power) > abs(second):
                    second = power
            elif total <= _ROUNDING * abs(power):
                total = first = second = 0.0
            elif abs(power) >= abs(second):  # the new second is a guess, right if no third is left
                first = second if abs(power) >= abs(first) else first
                second = min(abs(second), total - abs(first))
            air[alarm, channel, gateway, _SUM] = total
            air[alarm, channel, gateway, _STRONGEST] = first
            air[alarm, channel, gateway, _SECOND] = second
