"""Every check on one quantity, in an order in which one fault cannot pass for another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise.sensing.audit import checks
from motewise.sensing.audit.fault import Fault, quantile, runs
from motewise.sensing.audit.shifts import find_shifts
from motewise.sensing.records import Record
from motewise.sensing.series import TINY, alike_groups, interpolate

_CROWD, _LEAST_CROWD, _ABOVE_CROWD = 0.15, 5, 3
"""If this share of the sensors drift, and this many, the places have more likely changed. A drift
then stands out at so many times the crowd's."""

_SAME_TIME = 0.05


@dataclass(frozen=True)
class Inspection:
    """What was found in one quantity. Arrays are (sensors, rounds)."""

    record: Record
    faults: list[Fault]
    expected: Floats
    """What the other sensors imply."""
    cleaned: Floats
    """The readings without those that are surely wrong."""


def inspect(record: Record, alive: Bools, zones: Ints) -> Inspection:
    """Run the checks, each on the readings that those before it left.

    `alive` says when each device sent any quantity. Only silences of this quantity alone are found.
    """
    values, resolution = record.values.copy(), record.least_steps()
    # A sensor that never sent this quantity does not measure it.
    heard = record.heard | ~alive | ~record.heard.any(axis=1, keepdims=True)
    faults = [*_codes(record), *checks.find_silences(heard)]

    def set_aside(found: Iterable[Fault]) -> None:
        for fault in list(found):
            faults.append(fault)
            values[fault.sensor, fault.start : fault.stop] = np.nan

    stuck = checks.find_stuck(values, resolution)
    if record.held.any():  # a sensor that reports on change is not stuck, but silent
        stuck = (_as_silence(fault, record.held) for fault in stuck)
    set_aside(stuck)
    offsets = list(checks.find_offsets(values, zones))
    set_aside(checks.find_noise(values, resolution))
    set_aside(checks.find_spikes(values, resolution))
    shifts, steady = list(checks.find_jumps(values)), values.copy()
    for fault in shifts:
        steady[fault.sensor, fault.start : fault.stop] -= fault.size
    expected = np.broadcast_to(quantile(values.T), values.shape).copy()
    shifts += [f for group in alike_groups([steady]) for f in find_shifts(steady, group, expected)]
    shifted = {fault.sensor: abs(fault.size) for fault in shifts}
    faults += [fault for fault in offsets if abs(fault.size) > 2 * shifted.get(fault.sensor, 0)]
    for fault in _with_doubts(shifts, values):
        if fault.kind == "drift" and not fault.doubtful:
            set_aside([fault])
        else:
            faults.append(fault)
    return Inspection(record, faults, expected, values)


def _codes(record: Record) -> Iterable[Fault]:
    sent = record.sent.to_numpy(float).T
    for sensor in np.flatnonzero(record.codes.any(axis=1)).tolist():
        for start, stop in zip(*runs(record.codes[sensor]), strict=True):
            yield Fault(sensor, "error_code", start, stop, sent[sensor, start])


def _as_silence(fault: Fault, held: Bools) -> Fault:
    if held[fault.sensor, fault.start + 1 : fault.stop].all():
        return Fault(fault.sensor, "silence", fault.start + 1, fault.stop, np.nan)
    return fault


def _with_doubts(shifts: list[Fault], values: Floats) -> Iterable[Fault]:
    """Doubt a change that the most alike sensor made too, and a drift that is one of a crowd."""
    moves = np.diff(interpolate(values))
    moves /= np.linalg.norm(moves, axis=1, keepdims=True) + TINY
    by_sensor = {fault.sensor: fault for fault in shifts}
    drifts = [abs(fault.size) for fault in shifts if fault.kind == "drift"]
    crowded = len(drifts) >= max(_CROWD * len(values), _LEAST_CROWD)
    usual = _ABOVE_CROWD * np.median(drifts) if crowded else 0
    for fault in shifts:
        likeness = moves @ moves[fault.sensor]
        likeness[fault.sensor] = -np.inf
        twin = by_sensor.get(int(likeness.argmax()), fault)
        shared = twin is not fault and 0.5 < twin.size / fault.size < 2
        shared &= abs(twin.start - fault.start) < _SAME_TIME * values.shape[1]
        common = fault.kind == "drift" and abs(fault.size) < usual
        yield fault._replace(doubtful=bool(fault.doubtful or shared or common))
