"""Every rule on one quantity's values, in an order in which one fault cannot pass for another."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.readings.kinds import to_levels
from motewise.readings.quantities import Kind, Quantity
from motewise.readings.rounds import usual_step
from motewise.readings.times import DAY
from motewise.sensing.quality.counter import find_blocked, find_held, find_resets
from motewise.sensing.quality.daily import find_daily
from motewise.sensing.quality.drift import LEAST_BLOCKS, find_drifts, with_doubts
from motewise.sensing.quality.dropout import find_dropouts
from motewise.sensing.quality.fault import LEAST_READINGS, Fault, moves_of, resolution_of
from motewise.sensing.quality.noise import find_noise
from motewise.sensing.quality.offset import find_offsets
from motewise.sensing.quality.outage import find_frozen
from motewise.sensing.quality.peers import find_peers
from motewise.sensing.quality.spike import find_spikes
from motewise.sensing.quality.step import find_steps
from motewise.sensing.quality.stuck import find_stuck
from motewise.sensing.series import similar_groups

_REAL = ("step", "event", "reset")
"""The kinds of fault whose readings may well be true."""


class Inspection(NamedTuple):
    """What was found in one quantity. Arrays are (sensors, rounds)."""

    faults: list[Fault]
    expected: Floats
    """What its peers imply for each sensor; NaN if it has none."""
    cleaned: Floats
    """The readings without those that are surely wrong."""


def inspect(
    readings: Floats, times: Floats, zones: Ints, quantity: Quantity, grains: Floats | float = 0.0
) -> Inspection:
    """Apply the rules that suit the quantity's kind, each to the readings that those before left.

    `times` are in seconds, and `zones` numbers each sensor's zone, with -1 for none. `grains` are
    the sensors' resolutions, if averaging has hidden them. A state may rest or change at any time,
    so no rule applies to it.
    """
    values, kind = readings.copy(), quantity.kind
    faults: list[Fault] = []
    expected = np.full(values.shape, np.nan)

    def set_aside(found: Iterable[Fault]) -> None:
        for fault in list(found):
            faults.append(fault)
            if fault.kind not in _REAL and not fault.doubtful:
                values[fault.sensor, fault.start : fault.stop] = np.nan

    if kind == Kind.COUNTER:
        set_aside(find_resets(values, times))
        set_aside(find_held(values))
        set_aside(find_blocked(moves_of(values).clip(0)))
    elif kind == Kind.TOTAL:
        set_aside(find_blocked(values))
    if kind not in (Kind.LEVEL, Kind.ANGLE):
        return Inspection(faults, expected, values)

    if kind == Kind.LEVEL:
        set_aside(find_dropouts(values))
    steps = np.maximum(resolution_of(moves := moves_of(values)), grains)
    # A few moves may all be faults, and say nothing of the sensor's resolution.
    shown = ((np.abs(moves) > 0).sum(axis=1) >= LEAST_READINGS) | (steps == 1)
    resolution = np.where(shown, steps, np.minimum(steps, np.median(steps)))
    set_aside(find_frozen(values))
    set_aside(find_stuck(values, steps, zones, quantity.range))
    values = to_levels(values.T, kind).T
    set_aside(find_noise(values, resolution))
    spiky = values.copy()
    set_aside(find_spikes(values, resolution, times))

    changes, steady = list(find_steps(values, resolution)), values.copy()
    for fault in changes:
        steady[fault.sensor, fault.start : fault.stop] -= fault.size
    offsets: list[Fault] = []
    has_peers = np.zeros(len(values), bool)
    for sensors, core in similar_groups([steady]):
        peers = find_peers(steady[sensors])
        found = _of(sensors, find_offsets(values[sensors], zones[sensors], peers, kind))
        offsets += [fault for fault in found if fault.sensor in sensors[:core]]
        has_peers[sensors[:core]] = peers[:core].any(axis=1)
        members = sensors[peers.sum(axis=1) >= 2]
        if len(members) >= 3 and len(times) >= LEAST_BLOCKS:
            drifts, implied = find_drifts(
                steady[members], resolution[members], DAY / usual_step(times)
            )
            own = np.isin(members, sensors[:core])
            expected[members[own]] = implied[own]
            changes += _of(members, (fault for fault in drifts if own[fault.sensor]))

    moved = {fault.sensor: abs(fault.size) for fault in changes}
    faults += [fault for fault in offsets if abs(fault.size) > 2 * moved.get(fault.sensor, 0)]
    # What cannot be negative, as light and CO2 cannot, has daily peaks of its own in each place.
    if quantity.low and kind == Kind.LEVEL:
        spiky[list(moved)] = np.nan
        daily = list(find_daily(spiky, expected, times))
        lit = {fault.sensor for fault in daily}
        faults[:] = (one for one in faults if one.kind != "spike" or one.sensor not in lit)
        set_aside(daily)
    if changes:
        set_aside(with_doubts(changes, values, has_peers))
    return Inspection(faults, expected, np.where(np.isnan(values), np.nan, readings))


def _of(sensors: Ints, faults: Iterable[Fault]) -> list[Fault]:
    """Faults that were found among some `sensors`, with those sensors' own numbers."""
    return [fault._replace(sensor=sensors[fault.sensor]) for fault in faults]
