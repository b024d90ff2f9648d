"""The event loop. It is compiled once for each scheme, or runs as it stands for a Python one."""

from motewise._runtime.arrays import Bools, Ints
from motewise._runtime.compiling import jitable, spliced
from motewise._runtime.errors import InputError
from motewise.alarm.contract import Scheme, observe
from motewise.alarm.simulate.air import (
    Air,
    begin_alarm,
    count_channels,
    exchange_pilots,
    resolve_slot,
)
from motewise.alarm.simulate.traffic import Alarms
from motewise.network.receiver import Medium

OUTCOMES = (
    *("delivered", "data_slots", "transmissions", "pilot_phases", "pilot_symbols"),
    *("woken", "arrived"),
)


def run_alarms(
    scheme: Scheme,
    air: Air,
    alarms: Alarms,
    slots: int,
    outcomes: Ints,
    medium: Medium | None = None,
) -> None:
    """Play each alarm for up to `slots` slots, and fill `outcomes`, (OUTCOMES, alarms)."""
    for alarm in range(len(alarms.undetected)):
        start, stop = alarms.starts[alarm], alarms.starts[alarm + 1]
        woken = alarms.woken[start:stop]
        begin_alarm(air, alarms.first + alarm, len(woken))
        symbols = send_pilots(scheme, air, woken)
        delivered = False
        data_slots = transmissions = arrived = 0
        for slot in range(slots):
            transmissions += choose_patterns(scheme, air, woken, slot)
            data_slots += not delivered
            received = resolve_slot(air, medium, woken, len(woken))
            delivered |= received != 0
            if len(alarms.events):
                delivered = all_reported(alarms.events[start:stop], air.arrived)
            if hear_ack(scheme, air, woken, slot, received) == 0:
                break
        for rank in range(len(woken)):
            arrived += int(air.arrived[rank])
        sent = int(delivered), data_slots, transmissions, int(symbols > 0), symbols
        for row, outcome in enumerate((*sent, len(woken), arrived)):
            outcomes[row, alarm] = outcome


@jitable
def all_reported(events: Ints, arrived: Bools) -> bool:
    """Whether, for each of the events of one alarm, some device that sensed it has been heard."""
    sensed = reported = 0
    for rank in range(len(events)):
        sensed |= events[rank]
        reported |= events[rank] if arrived[rank] else 0
    return reported == sensed


@spliced
def send_pilots(scheme: Scheme, air: Air, woken: Ints) -> int:
    """Give the woken devices their contexts; return the number of pilot symbols sent."""
    symbols = 0
    for rank in range(len(woken)):
        air.pilots[rank] = _within_channels(scheme.pilot(woken[rank]), air.channels)
        symbols += count_channels(air.pilots[rank])
    if symbols:
        exchange_pilots(air, woken)
    elif air.uplink[0] != 0:  # an earlier alarm left its contexts behind
        air.uplink[0] = 0
        air.contexts.fill(0)
    return symbols


@spliced
def choose_patterns(scheme: Scheme, air: Air, woken: Ints, slot: int) -> int:
    """Fill `air.patterns` for the devices that still wait; return the number of transmissions."""
    transmissions = 0
    for rank in range(len(woken)):
        air.patterns[rank] = 0
        if air.waiting[rank] and slot >= air.delays[rank]:
            pattern = scheme.act(woken[rank], slot - air.delays[rank], air.contexts[rank])
            air.patterns[rank] = _within_channels(pattern, air.channels)
            transmissions += count_channels(air.patterns[rank])
    return transmissions


@spliced
def hear_ack(scheme: Scheme, air: Air, woken: Ints, slot: int, received: int) -> int:
    """Let the waiting devices learn from `air.acked`; return how many still wait."""
    waiting = used = 0
    for pattern in air.patterns[: len(woken)]:
        used |= pattern
    for rank in range(len(woken)):
        if air.waiting[rank]:
            device, own_slot, ack = woken[rank], slot - air.delays[rank], False
            if own_slot >= 0:
                ack = air.acked[rank]
                observe(scheme, device, own_slot, received, used & ~received)
                scheme.learn(device, own_slot, air.contexts[rank], air.patterns[rank], ack)
            air.waiting[rank] = not ack
            waiting += not ack
    return waiting


@jitable
def _within_channels(mask: int, channels: int) -> int:
    if mask >> channels:
        raise InputError("a scheme's pilot or pattern must be a bit mask from 0 to 2^channels - 1")
    return mask
