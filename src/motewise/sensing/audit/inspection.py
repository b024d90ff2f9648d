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

_CROWD, _LEAST_CROWD = 0.25, 6
"""If this share of the sensors drift, and this many, the places have more likely changed."""

_SAME_TIME = 0.05


@dataclass(frozen=True)
class Inspection:
    """What was found in one quantity. Arrays are (sensors, rounds)."""

    record: Record
    faults: list[Fault]
    doubtful: set[Fault]
    """Drifts and steps that other sensors share, so that the place may have changed."""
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
    doubtful = _common([f for f in shifts if f.kind == "drift"], len(values)) | _shared(
        shifts, values
    )
    set_aside(fault for fault in shifts if fault.kind == "drift" and fault not in doubtful)
    faults += [fault for fault in shifts if fault.kind != "drift" or fault in doubtful]
    return Inspection(record, faults, doubtful, expected, values)


def _codes(record: Record) -> Iterable[Fault]:
    sent = record.sent.to_numpy(float).T
    for sensor in np.flatnonzero(record.codes.any(axis=1)).tolist():
        for start, stop in zip(*runs(record.codes[sensor]), strict=True):
            yield Fault(sensor, "error_code", start, stop, sent[sensor, start])


def _as_silence(fault: Fault, held: Bools) -> Fault:
    if held[fault.sensor, fault.start + 1 : fault.stop].all():
        return Fault(fault.sensor, "silence", fault.start + 1, fault.stop, np.nan)
    return fault


def _shared(shifts: list[Fault], values: Floats) -> set[Fault]:
    """Changes that the most alike sensor made too, at about the same time."""
    if len(shifts) < 2:
        return set()
    moves = np.diff(interpolate(values))
    moves /= np.linalg.norm(moves, axis=1, keepdims=True) + TINY
    by_sensor, shared = {fault.sensor: fault for fault in shifts}, set()
    for fault in shifts:
        likeness = moves @ moves[fault.sensor] - 2 * (np.arange(len(moves)) == fault.sensor)
        twin = by_sensor.get(int(likeness.argmax()))
        near = twin and abs(twin.start - fault.start) < _SAME_TIME * values.shape[1]
        if twin and near and 0.5 < twin.size / fault.size < 2:
            shared.add(fault)
    return shared


def _common(shifts: list[Fault], sensors: int) -> set[Fault]:
    """Changes that are no larger than a crowd of others."""
    if len(shifts) < max(_CROWD * sensors, _LEAST_CROWD):
        return set()
    usual = np.median([abs(fault.size) for fault in shifts])
    return {fault for fault in shifts if abs(fault.size) < 3 * usual}
