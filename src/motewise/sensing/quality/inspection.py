"""Every rule on one quantity's values, in an order in which one fault cannot pass for another."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from motewise._runtime.arrays import Floats, Ints
from motewise.sensing.quality.drift import find_drifts, with_doubts
from motewise.sensing.quality.fault import Fault, moves_of, quantile
from motewise.sensing.quality.noise import find_noise
from motewise.sensing.quality.offset import find_offsets
from motewise.sensing.quality.spike import find_spikes
from motewise.sensing.quality.step import find_steps
from motewise.sensing.quality.stuck import find_stuck
from motewise.sensing.series import similar_groups

_SMALL_MOVE = 0.05
"""The quantile of a sensor's moves that shows its resolution, or its deadband."""


class Inspection(NamedTuple):
    """What was found in one quantity. Arrays are (sensors, rounds)."""

    faults: list[Fault]
    expected: Floats
    """What the other sensors imply."""
    cleaned: Floats
    """The readings without those that are surely wrong."""


def inspect(readings: Floats, zones: Ints) -> Inspection:
    """Apply the rules, each to the readings that those before it left.

    `zones` numbers each sensor's zone, with -1 for none.
    """
    values, faults = readings.copy(), []
    moves = np.abs(moves_of(values))
    steps = np.nan_to_num(quantile(np.where(moves > 0, moves, np.nan), _SMALL_MOVE))
    resolution = np.minimum(steps, np.median(steps))

    def set_aside(found: Iterable[Fault]) -> None:
        for fault in list(found):
            faults.append(fault)
            if fault.kind != "step" and not fault.doubtful:
                values[fault.sensor, fault.start : fault.stop] = np.nan

    set_aside(find_stuck(values, steps))
    offsets = list(find_offsets(values, zones))
    set_aside(find_noise(values, resolution))
    set_aside(find_spikes(values, resolution))
    changes, steady = list(find_steps(values)), values.copy()
    for fault in changes:
        steady[fault.sensor, fault.start : fault.stop] -= fault.size
    expected = np.tile(quantile(values.T), (len(values), 1))
    for group in similar_groups([steady]):
        changes += find_drifts(steady, group, expected)
    moved = {fault.sensor: abs(fault.size) for fault in changes}
    faults += [fault for fault in offsets if abs(fault.size) > 2 * moved.get(fault.sensor, 0)]
    set_aside(with_doubts(changes, values))
    return Inspection(faults, expected, values)
