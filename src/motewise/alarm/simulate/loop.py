"""The event loop. It is compiled once for each scheme, or runs as it stands for a Python one."""

from motewise._runtime.arrays import Ints
from motewise._runtime.compiling import jitable
from motewise._runtime.errors import InputError
from motewise.alarm.contract import Scheme
from motewise.alarm.simulate.air import (
    Air,
    begin_alarm,
    count_channels,
    exchange_pilots,
    resolve_slot,
)
from motewise.alarm.simulate.traffic import Alarms

OUTCOMES = ("delivered", "data_slots", "transmissions", "pilot_phases", "pilot_symbols")
_DELIVERED, _DATA_SLOTS, _TRANSMISSIONS, _PILOT_PHASES, _PILOT_SYMBOLS = range(len(OUTCOMES))


def run_alarms(scheme: Scheme, air: Air, alarms: Alarms, slots: int, outcomes: Ints) -> None:
    """Play each alarm for up to `slots` slots, and fill `outcomes`, (OUTCOMES, alarms)."""
    for alarm in range(len(alarms.undetected)):
        woken = alarms.woken[alarms.starts[alarm] : alarms.starts[alarm + 1]]
        begin_alarm(air, alarms.first + alarm, len(woken))
        symbols = send_pilots(scheme, air, woken)
        delivered = False
        data_slots = transmissions = 0
        for slot in range(slots):
            transmissions += choose_patterns(scheme, air, woken, slot)
            data_slots += not delivered
            delivered |= resolve_slot(air, len(woken), 0) != 0
            if hear_ack(scheme, air, woken, slot) == 0:
                break
        outcomes[_DELIVERED, alarm] = delivered
        outcomes[_DATA_SLOTS, alarm] = data_slots
        outcomes[_TRANSMISSIONS, alarm] = transmissions
        outcomes[_PILOT_PHASES, alarm] = symbols > 0
        outcomes[_PILOT_SYMBOLS, alarm] = symbols


@jitable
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


@jitable
def choose_patterns(scheme: Scheme, air: Air, woken: Ints, slot: int) -> int:
    """Fill `air.patterns` for the devices that still wait; return the number of transmissions."""
    transmissions = 0
    for rank in range(len(woken)):
        air.patterns[rank] = 0
        if air.waiting[rank]:
            pattern = scheme.act(woken[rank], slot, air.contexts[rank])
            air.patterns[rank] = _within_channels(pattern, air.channels)
            transmissions += count_channels(air.patterns[rank])
    return transmissions


@jitable
def hear_ack(scheme: Scheme, air: Air, woken: Ints, slot: int) -> int:
    """Let the waiting devices learn from `air.acked`; return how many still wait."""
    waiting = 0
    for rank in range(len(woken)):
        if air.waiting[rank]:
            ack = air.acked[rank]
            scheme.learn(woken[rank], slot, air.contexts[rank], air.patterns[rank], ack)
            air.waiting[rank] = not ack
            waiting += not ack
    return waiting


@jitable
def _within_channels(mask: int, channels: int) -> int:
    if mask >> channels:
        raise InputError("a scheme's pilot or pattern must be a bit mask from 0 to 2^channels - 1")
    return mask
